"""Fuzzes all the languages of a tree together. `campaign` keeps the cores busy, and `schedule` picks each harness."""
