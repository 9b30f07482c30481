"""How much of the C and C++ that a change has edited ran."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ousast.coverage.figures import Counts, FunctionCoverage, by_function, total
from ousast.coverage.obstacles import ADD_A_DRIVER, Obstacle, some_of
from ousast.coverage.product import ProductFile
from ousast.probe.measured import FileLines

if TYPE_CHECKING:
    from ousast.source.changes import Change


class ChangedCode:
    def __init__(self, change: "Change", built: Iterable[tuple[ProductFile, FileLines]]) -> None:
        """`built` has the files in the build. Any other file has an obstacle of its own."""
        paths = {function.file for function in change.affected}
        known = {one.function: one for file, lines in built if file.path in paths for one in by_function(file, lines)}
        self._edited = [known[function] for function in sorted(change.edited) if function in known]
        self._macro_users = {
            macro: [known[user] for user in sorted(users) if user in known]
            for macro, users in change.macro_users.items()
        }
        self.counts = total(Counts(one.lines, one.lines_reached, 1, min(1, one.lines_reached)) for one in self._edited)

    def obstacles(self) -> Iterator[Obstacle]:
        if missed := sorted((one for one in self._edited if not one.lines_reached), key=lambda one: -one.lines):
            yield _gap(f"Changed, and never ran: {some_of(_patterns(missed))}.", missed)
        for macro, users in self._macro_users.items():
            if users and not any(user.lines_reached for user in users):
                yield _gap(f"The macro {macro} changed, and none of the functions that use it ran.", users)


def _gap(what: str, functions: Sequence[FunctionCoverage]) -> Obstacle:
    return Obstacle(what, ADD_A_DRIVER, sum(one.lines for one in functions), _patterns(functions), is_gap=True)


def _patterns(functions: Iterable[FunctionCoverage]) -> list[str]:
    return list(dict.fromkeys(f"{one.function.file}:{one.function.name}" for one in functions))
