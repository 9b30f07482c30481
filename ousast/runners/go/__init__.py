"""The runner for Go: its language, and its own fuzzer."""
