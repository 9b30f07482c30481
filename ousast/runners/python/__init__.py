"""The runner for Python. `language` runs testcases, `oracle` detects injections, and `fuzzer` drives Atheris."""
