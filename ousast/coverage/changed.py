"""How much of the C and C++ that a change has edited ran."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ousast.coverage.figures import Counts, FunctionCoverage, by_function, total
from ousast.coverage.obstacles import ADD_A_DRIVER, Obstacle, some_of
from ousast.coverage.product import ProductFile
from ousast.runners.measured import FileLines

if TYPE_CHECKING:
    from ousast.source.changes import Change


class ChangedCode:
    def __init__(self, change: "Change", files: Iterable[tuple[ProductFile, FileLines]], built: Container[str]) -> None:
        """A file that is not `built` counts towards the share, but has an obstacle of its own."""
        paths = {*change.lines, *(function.file for function in change.affected)}
        files = [(file, lines) for file, lines in files if file.path in paths]
        known = {one.function: one for file, lines in files for one in by_function(file, lines)}
        edited = [known[function] for function in sorted(change.edited) if function in known]
        self.counts = total(Counts(one.lines, one.lines_reached, 1, min(1, one.lines_reached)) for one in edited)
        self._edited = [one for one in edited if one.function.file in built]
        self._users = {
            name: [known[user] for user in sorted(users) if user in known and user.file in built]
            for name, users in sorted(change.users.items())
        }
        self._dropped = [
            f"{file.path}:{min(dropped)}"
            for file, lines in files
            if (dropped := set(file.lines).intersection(change.lines.get(file.path, ())) - lines.code)
        ]

    def obstacles(self) -> Iterator[Obstacle]:
        if missed := sorted((one for one in self._edited if not one.lines_reached), key=lambda one: -one.lines):
            yield _gap(f"Changed, and never ran: {some_of(_patterns(missed))}.", missed)
        for name, users in self._users.items():
            if users and not any(user.lines_reached for user in users) and not set(users) <= set(missed):
                yield _gap(f"{name} changed, and nothing that uses it ran: {some_of(_patterns(users))}.", users)
        if self._dropped:
            what = f"Changed, in a branch of #if that this build drops: {some_of(self._dropped)}."
            yield Obstacle(what, 'If it can be built here, switch it on with `flags = ["-DNAME"]`.')


def _gap(what: str, functions: Sequence[FunctionCoverage]) -> Obstacle:
    return Obstacle(what, ADD_A_DRIVER, sum(one.lines for one in functions), _patterns(functions), is_gap=True)


def _patterns(functions: Iterable[FunctionCoverage]) -> list[str]:
    return list(dict.fromkeys(f"{one.function.file}:{one.function.name}" for one in functions))
