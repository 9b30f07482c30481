"""Models and money.

Start at `launch`, the interface of every client. `config` turns a name into a `Model`, and `routing` gives one to each
job. A call in `client` is sized by `gauge`, reserved in `budget`, spelled by one of the `apis`, sent by `transport`
and booked in `ledger`. `live` adds the retries and the cache of `responses`, from which `replay` answers.
"""
