"""Reads and writes the `[[dismissed]]` entries of a settings file, in which a user declares findings harmless."""

import re
from typing import NamedTuple

from ousast.settings.table import Table, toml_lines

KEY = "dismissed"
LONGEST_WHY = 1000


class Dismissal(NamedTuple):
    id: str
    why: str
    kind: str | None = None
    file: str | None = None
    code: str | None = None
    """A hash of the dismissed line and its function. The dismissal ends when they change, or never if this is None."""

    @property
    def as_toml(self) -> str:
        lines = [f"[[{KEY}]]", *toml_lines(self._asdict()), ""]
        return "\n".join(lines).encode(errors="replace").decode()


def dismissals_in(settings: Table) -> list[Dismissal]:
    return list(map(_dismissal, settings.tables(KEY)))


def _dismissal(entry: Table) -> Dismissal:
    entry.allow(Dismissal._fields)
    id, why = entry.require("id", str).strip().lower(), " ".join(entry.require("why", str).split())
    if not re.fullmatch("[0-9a-f]{12}", id):
        raise entry.error("id", "must be a whole id of 12 characters, as `ousast findings` lists it.")
    if not 0 < len(why) <= LONGEST_WHY:
        raise entry.error("why", f"must say what makes it harmless, in at most {LONGEST_WHY} characters.")
    return Dismissal(id, why, entry.get("kind", str), entry.get("file", str), entry.get("code", str))
