"""Answers a user's questions with a model that has no tools, for `ousast ask` and `ousast tokens bulk-read`.

`gate.py` decides whether a request is a question, or asks for a patch or an audit. `deciding.py` answers a question
from summaries of findings and code. `questions.py` calls the model, and can have it read whole files.
"""
