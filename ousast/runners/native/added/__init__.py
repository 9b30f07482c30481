"""Handles the drivers that an agent or a user adds to a C or C++ target.

Start with `vetting`, which checks a driver against the library's public `interface`. `store` keeps the drivers.
"""
