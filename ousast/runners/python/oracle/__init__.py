"""The Python oracle. It is copied into jobs and bundles, so it suits Python 3.8 and imports nothing of ousast.

A probe pays for every import, so the code that judges a call is loaded only once a call holds the marker.
"""

MARKER = "ousastmarker"
