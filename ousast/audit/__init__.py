"""Plans an audit and starts its Tasks.

Start at `audit`, which runs the Tasks that `plan` chose for the tree's `languages`. The Tasks are in `runner_tasks`
and `review_tasks`, and share a `context`. At the end, `examining` works out what was left unexamined.
"""
