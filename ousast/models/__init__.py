"""Asks models, and accounts for what they cost.

Start at `client`, through which every model is asked. `config` turns a name into a `Model`, and `routing` gives a model
to each job. `api_source` sizes a request with `conversation_size`, reserves its worst case in `budget`, has one of the
`apis` write it, sends it with `transport` and books it in `ledger`. `pacing` retries failures, `responses` keeps the
replies, and `replay` answers from them.
"""
