"""The runner for Go. `language` builds the code and runs testcases, and `fuzzer` drives Go's built-in fuzzer."""
