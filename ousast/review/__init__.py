"""Decides which leads are bugs, where no sanitizer can tell.

`gathering` lists the current leads, and `proving` tries to prove them by running them. Start at `funnel`, which handles
the rest. In `triage`, a cheap model drops the plainly safe ones. In `hunt`, a model votes on each of the others, two or
three times.
"""
