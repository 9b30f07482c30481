"""Uses agent CLIs as backends. The CLI talks to the model, and every tool call comes back to ousast.

Start at `source`, which reserves each request. A `session` drives one `process` and reads its `stream`. `cli` is the
base of the modules that describe one CLI each, and `selection` chooses among them.
"""
