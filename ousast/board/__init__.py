"""What is known about a target: cards, tried inputs, findings and the rejected index.

`schema` has the tables. An input comes in through `probes`, and `triage` files its crash in `crashes`. Work goes out
as `cards`, which `dealing` writes and `closing` ends. `results` joins the crashes, the `leads` and the user's
`decisions` for every listing and report.
"""
