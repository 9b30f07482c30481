"""What is to be fixed, read once from the board."""

from contextlib import closing
from typing import NamedTuple

from ousast.board import open_board
from ousast.errors import CannotRun, UsageError
from ousast.findings.crashes import FiledCrash, FindingStatus
from ousast.findings.leads import Standing
from ousast.findings.results import Item, Results
from ousast.runners.rate import tries_for
from ousast.workspace import Target


class Finding(NamedTuple):
    item: Item
    reproducer: bytes | None
    """A lead has none."""
    known: frozenset[str]
    """The signatures of the target's crashes."""
    signature: str
    """Of the reproducer's crash. It differs from the filed one once the faulty statement has been edited."""

    @classmethod
    def load(cls, target: Target, wanted: str) -> "Finding":
        with closing(open_board(target)) as board:
            results = Results(target, board)
            item = results.find(wanted)
            if not isinstance(item, FiledCrash) and item.standing is Standing.PROVEN:
                item = results.find(item.why)
            known = frozenset(
                entry.signature for entry in results.crashes.all() if entry.status is not FindingStatus.FIXED
            )
        if not isinstance(item, FiledCrash):
            return cls(item, None, known, item.id)
        if item.status is FindingStatus.FIXED:
            raise UsageError(f"{item.id} is fixed already.")
        if not (stored := results.crashes.folder(item) / "input").is_file():
            raise CannotRun(f"The reproducer {stored} is gone. Run the audit again.")
        return cls(item, stored.read_bytes(), known, item.signature)

    @property
    def tries(self) -> int:
        """How often the reproducer has to run for its fault to show."""
        return tries_for(self.item.rate) if isinstance(self.item, FiledCrash) else 1

    @property
    def harness(self) -> str | None:
        return self.item.harness if isinstance(self.item, FiledCrash) else None
