"""Reads the settings files that users edit.

Start at `target`, which loads target.toml. `table` reads any TOML strictly, `named` guards the file of `--settings`,
and `dismissals` reads the `[[dismissed]]` entries.
"""
