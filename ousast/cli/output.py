"""What commands print for other programs to read."""

import os


def print_json(value: object) -> None:
    """One line, sent at once. Paths become text."""
    import json  # Not orjson, which takes longer to import than a short command takes to run.

    print(json.dumps(value, default=os.fspath), flush=True)
