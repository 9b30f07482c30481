"""Decides which leads are bugs, where no sanitizer can tell.

`gathering` lists today's leads, and `proving` tries to prove them by running them. Start at `funnel`, which takes the
rest through a cheap model's `triage` and then through two or three passes of `hunt`, whose votes decide.
"""
