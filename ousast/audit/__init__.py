"""Plans an audit and starts its Tasks.

Start at `audit`, which runs the Tasks that `plan` chose. They are in `runner_tasks` and `review_tasks`, and share a
`context`. At the end, `examining` works out what was left unexamined.
"""
