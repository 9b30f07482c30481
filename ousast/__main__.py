"""Where the `ousast` command starts."""

import sys


def main() -> int:
    words = sys.argv[1:]
    # The hook runs before every read, so it has no time for the front end, whose status 2 would also block the read.
    if words[:2] == ["tokens", "guard"] and not {"--help", "-h"} & set(words):
        from ousast.cli.guard import guard

        return guard()
    from ousast.cli import main as front_end

    return front_end.main()


if __name__ == "__main__":
    raise SystemExit(main())
