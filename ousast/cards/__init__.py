"""Work for agents. A card asks one agent to look for a bug in one function, and carries the code that it needs.

Start at `writer`, which turns the drafts of each file in `strategies` into cards. `cards` stores and leases them,
`closing` says when one is done, and `manual_claims` serves people who work on cards outside an audit.
"""
