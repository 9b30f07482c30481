"""Reaches models through agent CLIs. The CLI talks to the model, and every tool call comes back to ousast.

Start at `source`, which reserves the cost of each request in the budget. `session` takes a CLI through one
conversation, `process` runs it, and `stream` reads its output. `cli` has the base class of the modules that describe
one CLI each, and `selection` chooses among them.
"""
