"""One commit's patch, within the caps."""

from ousast.errors import UsageError
from ousast.sandbox.local import Sandbox
from ousast.source import history
from ousast.source.caps import READ, Page, clip
from ousast.workspace import Target

_CUT = "[cut; the rest has start={}]"


def show_patch(target: Target, sandbox: Sandbox, rev: str, path: str | None, start: str | None) -> str:
    lines = history.patch(target, sandbox, rev, path).split("\n")
    first = int(start) if start and start.isdecimal() and len(start) < 10 else 0 if start else 1
    if not 1 <= first <= len(lines):
        raise UsageError(f"`start` must be a line of the patch, from 1 to {len(lines)}.")
    page = Page(READ, _CUT.format(len(lines)))
    for number, line in enumerate(lines[first - 1 :], first):
        if not page.add(clip(line.rstrip("\r"), READ.width)):
            return page.text(_CUT.format(number))
    return page.text()
