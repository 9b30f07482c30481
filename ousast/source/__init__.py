"""The audited tree as text: its files, facts about them and capped reading.

All content comes through `access`, and all questions go to `index`. C and C++ are read by `masking`, `outline` and
`parsing`, and the other languages by `polyglot`. `reading` and `searching` serve the tools, and `ranking` and `leads`
say where to look first.
"""
