"""What an audit examined and what it did not. The summary, the page and `--fail-on` all read this."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ousast.coverage.figures import Counts, Coverage
from ousast.coverage.obstacles import Obstacle, some_of
from ousast.coverage.product import NATIVE

ENTERED_PERCENT = 20
"""An audit with `--fail-on` cannot pass if less than this percentage of the C and C++ lines has run."""


class Examination(NamedTuple):
    coverage: Coverage = Coverage()
    obstacles: Sequence[Obstacle] = ()
    """What kept code from being examined, the most important first."""
    uncounted: Mapping[str, Sequence[str]] = {}
    """The files and folders that coverage leaves out, grouped by the reason, such as being tests."""
    changed: Counts | None = None
    """With --since, the coverage of the functions of C and C++ that were edited."""
    failure: str = ""
    """Why the audit did not do its job, if it did not."""
    is_accepted: bool = False
    """Whether coverage met `min_coverage` in the settings. If so, unexamined code does not fail the audit."""
    acceptance: str = ""
    """A sentence that tells the user which setting would let the audit pass despite its unexamined code."""

    @property
    def gaps(self) -> list[Obstacle]:
        return [] if self.is_accepted else [obstacle for obstacle in self.obstacles if obstacle.is_gap]

    @property
    def traced_only(self) -> list[str]:
        """The languages other than C and C++ in which no line ran. Their data flow was only traced in the source."""
        counts = self.coverage.by_language()
        return [language for language in counts if language != NATIVE and not counts[language].lines_reached]

    @property
    def headline(self) -> str:
        whole, languages = self.coverage.counts(), self.coverage.by_language()
        line = f"{whole.share} of the product's lines ran"
        if len(languages) > 1:
            line += f" ({', '.join(f'{language} {counts.share}' for language, counts in languages.items())})"
        line += f": {whole.lines_reached:,} of {whole.lines:,}"
        line += f", in {whole.functions_reached:,} of {whole.functions:,} functions"
        if traced := self.traced_only:
            line += f". The {' and '.join(traced)} code was traced, and not run"
        if NATIVE in languages and languages[NATIVE].percent < ENTERED_PERCENT:
            line += f". Most of the {'C and C++' if len(languages) > 1 else 'code'} was not examined"
        return f"{line}."

    def remarks(self) -> Iterator[str]:
        """Yield a sentence on the coverage of the changed code, and a sentence on each kind of uncounted code."""
        if self.changed and self.changed.functions:
            changed = self.changed
            yield (
                f"Changed C and C++ functions that ran: {changed.functions_reached:,} of {changed.functions:,},"
                f" with {changed.share} of their lines."
            )
        for role, paths in self.uncounted.items():
            yield f"Not counted, as {role}: {some_of(_briefly(paths))}."

    def notes(self) -> Iterator[str]:
        yield from (obstacle.what for obstacle in self.obstacles)
        yield from self.remarks()

    def as_json(self) -> dict[str, object]:
        changed = {"changed": self.changed._asdict()} if self.changed else {}
        return {
            "coverage": {**self.coverage.as_json(), **changed, "uncounted": self.uncounted},
            "obstacles": [obstacle._asdict() for obstacle in self.obstacles],
            "failure": self.failure or None,
        }

    @classmethod
    def restored(cls, fields: Any) -> "Examination":
        """Rebuild an examination from the plain list that JSON made of it."""
        stored = cls(*fields)
        return stored._replace(
            coverage=Coverage.restored(*stored.coverage),
            obstacles=[Obstacle(*obstacle) for obstacle in stored.obstacles],
            changed=stored.changed and Counts(*stored.changed),
        )


def _briefly(paths: Sequence[str]) -> list[str]:
    """Return the paths, with several files of one folder shortened to "3 files in folder/"."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        by_folder.setdefault(path.rpartition("/")[0] or path, []).append(path)
    groups = sorted(by_folder.items(), key=lambda group: -len(group[1]))
    return [f"{len(own)} files in {folder}/" if own[1:] else own[0] for folder, own in groups]
