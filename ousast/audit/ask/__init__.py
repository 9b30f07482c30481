"""Answers a user's questions with a model that has no tools, for `ousast ask` and `ousast tokens bulk-read`.

`gate.py` picks the smallest mode that can serve a request. `deciding.py` is the smallest mode, which answers from
summaries of findings and code. `questions.py` puts questions to the model, and reads whole files with it.
"""
