"""Reads the settings files that users edit.

Start at `target`, which loads target.toml. `table` reads any TOML strictly, and `named` restricts the file that
`--settings` names. `dismissals` reads the entries in which a user dismisses findings.
"""
