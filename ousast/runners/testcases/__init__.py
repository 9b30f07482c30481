"""Runs testcases on trees in other languages than C and C++."""
