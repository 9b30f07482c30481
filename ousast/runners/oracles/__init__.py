"""What the sink oracles of Python and Node share: their markers, their rules, and the reports that they write.

An oracle runs inside the testcase's process, and watches whether a marker changes the meaning of a dangerous call.
"""
