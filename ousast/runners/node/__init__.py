"""The runner for Node. `language` runs testcases, and `oracle/` detects injections from inside their process."""
