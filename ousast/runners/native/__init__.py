"""The runner for C and C++."""
