"""Holds what the injection checks for Python and for Node share: test inputs, rules and the format of reports.

Such a check is called an oracle, and runs inside the testcase's process. It watches whether the marker, a harmless word
in the input, changes the meaning of a dangerous call, as by becoming a shell command.
"""
