"""How these languages' facts lie in facts.db."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ousast.source import access
from ousast.source.facts import last_component
from ousast.source.polyglot import files
from ousast.source.store import FileKind, State
from ousast.storage import Database, digest

if TYPE_CHECKING:
    from ousast.source.polyglot.model import Module


class Modules(FileKind["Module"]):
    table = "modules"
    may_stall = True

    def holds(self, path: str) -> bool:
        return files.language_of(path) is not None

    def skips(self, folder: os.DirEntry[str]) -> bool:
        return files.is_foreign(folder)

    def refusal(self, path: str, source: bytes) -> str:
        return files.why_not_parsed(path, source)

    def parser(self) -> Callable[[str, bytes], "Module"]:
        from ousast.source.polyglot.extraction import extract

        return extract

    def synchronise(self, database: Database, root: Path, checkpoint: Callable[[], None]) -> None:
        super().synchronise(database, root, checkpoint)
        if not self.is_whole(database):
            database.rows("REPLACE INTO rules VALUES (2, 'whole')")
        if database.row("SELECT key FROM rules WHERE id = 3") != (key := _roles_key(database, root),):
            from ousast.source.polyglot.roles import mark_tests  # An index that is up to date has no use for it.

            with database.transaction():
                mark_tests(database, root)
                database.rows("REPLACE INTO rules VALUES (3, ?)", key)

    def update(self, database: Database, root: Path, stamps: dict[str, str], checkpoint: Callable[[], None]) -> None:
        if database.row("SELECT key FROM rules WHERE id = 1") != (_rules_key(),):
            with database.transaction():
                database.rows("DELETE FROM modules")
                database.rows("DELETE FROM rules")
                database.rows("INSERT INTO rules VALUES (1, ?)", _rules_key())
        super().update(database, root, stamps, checkpoint)

    def is_whole(self, database: Database) -> bool:
        """Whether all of the tree has been parsed once, and not just the files that were asked about."""
        return bool(database.row("SELECT 1 FROM rules WHERE id = 2"))

    def insert(self, database: Database, path: str, state: State, facts: "Module") -> None:
        from ousast.source.polyglot.model import encode

        row = os.fsencode(path), *state, not files.is_product(path), facts.cut_short, facts.language, facts.lines
        [file] = database.row("INSERT INTO modules VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id", *row)
        database.rows("INSERT INTO flows VALUES (?, ?)", file, encode(facts))
        places = [(one.name, "function", one.first_line, one.last_line) for one in facts.routines]
        places += [(one.name, one.kind, one.first_line, one.last_line) for one in facts.declarations]
        database.many(
            "INSERT INTO definitions VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((file, number, last_component(place[0]), *place) for number, place in enumerate(places) if place[2]),
        )
        imported = {word for module, name in facts.imports.values() for word in (name, Path(module).stem)}
        database.many("INSERT INTO mentions VALUES (?, ?)", ((name, file) for name in imported.union(facts.called)))


def _roles_key(database: Database, root: Path) -> str:
    """Return a key for all that decides which modules are tests."""
    modules = database.rows("SELECT path, content || id FROM modules ORDER BY path")
    has_c = database.row("SELECT 1 FROM files WHERE NOT test")
    manifests = ("\n".join(access.own_lines(root, name)) for name in files.MANIFESTS if modules)
    return digest(str(has_c), *manifests, *(part for module in modules for part in module))


@cache
def _rules_key() -> str:
    """Facts depend on the rules and on the engine, and are parsed afresh when either changes."""
    sources = [*files.LANGUAGES.iterdir(), *files.LANGUAGES.parent.glob("*.py")]
    return digest(*(source.read_bytes() for source in sorted(sources)))
