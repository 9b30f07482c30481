"""The runner for Python: its language, its oracle, and Atheris as its fuzzer."""
