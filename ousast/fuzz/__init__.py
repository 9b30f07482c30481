"""Fuzzes all the runners of a tree together. `campaign` keeps the cores busy, and `schedule` decides who is next."""
