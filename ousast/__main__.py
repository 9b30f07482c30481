"""The entry point of the `ousast` command."""

import gc
import os
import sys


def main() -> int:
    words = sys.argv[1:]
    # This hook runs before each file that an agent reads. It skips the front end, which is too slow for that, and whose
    # exit status 2 would block the read.
    if words[:2] == ["tokens", "guard"] and not {"--help", "-h"} & set(words):
        from ousast.cli.guard import guard

        return guard()
    gc.disable()  # Imports make many objects and almost no garbage. The front end enables the collector again.
    from ousast.cli import main as front_end

    status = front_end.main()
    if words[:1] in (["peek"], ["search"], ["probe"]):
        # These have flushed and committed everything by now, and Python's own shutdown is up to a tenth of their time.
        os._exit(status)
    return status


if __name__ == "__main__":
    raise SystemExit(main())
