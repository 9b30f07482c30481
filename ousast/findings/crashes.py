"""The table of filed crashes, rejected ones included. Each bug has one row, and a folder that holds its input."""

import json
from enum import StrEnum
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from ousast.runners.harness import Origin, runner_name
from ousast.runners.rate import Rate
from ousast.storage import Database, digest
from ousast.weaknesses import DENIAL_OF_SERVICE, RejectReason, Severity, weakness_of
from ousast.workspace import Target

UNREACHED = "Its input no longer reaches it, but nothing shows that the faulty code was mended."


class FindingStatus(StrEnum):
    CONFIRMED = "confirmed"
    UNVERIFIED = "unverified"
    REJECTED = "rejected"
    FIXED = "fixed"


_OPEN = (FindingStatus.CONFIRMED, FindingStatus.UNVERIFIED)


class DriverVerdict(StrEnum):
    """A second model's opinion on whether a model-written driver, which showed a crash, uses the API correctly."""

    SOUND = "sound"
    MISUSE = "misuse"
    UNCLEAR = "unclear"


class FiledCrash(NamedTuple):
    """A row of the `crashes` table. Reports use a `Finding`, which wraps it."""

    id: str
    status: FindingStatus
    reason: RejectReason | None
    kind: str
    access: str | None
    function: str | None
    file: str | None
    line: int | None
    frames: list[str]
    harness: str
    origin: Origin
    review: DriverVerdict | None
    review_why: str | None
    found_by: str
    run: str | None
    sanitizers: str
    epoch: str
    signature: str = ""
    """The hash by which crashes of one bug are recognised. It equals `id` until the function or file is renamed."""
    crashed_runs: int | None = None
    runs: int | None = None
    """The input crashed in `crashed_runs` of `runs` tries. Both are None for an input that crashes every time."""
    unreached: bool = False
    """Whether the input has stopped showing the fault, although the faulty code was not mended."""

    @property
    def runner(self) -> str:
        return runner_name(self.origin, self.harness)

    @property
    def rate(self) -> Rate | None:
        return Rate(self.crashed_runs, self.runs) if self.crashed_runs and self.runs else None

    @property
    def caveat(self) -> str | None:
        """A sentence that says why running the input may show nothing."""
        if self.unreached:
            return UNREACHED
        return f"It shows in only some runs: {self.rate}." if self.rate else None

    @property
    def cwe(self) -> str:
        return f"CWE-{weakness_of(self.kind, self.access).cwe}"

    @property
    def severity(self) -> Severity:
        return weakness_of(self.kind, self.access).severity

    @property
    def is_finding(self) -> bool:
        return self.status in _OPEN

    @property
    def denial_of_service(self) -> bool:
        return (
            self.status is FindingStatus.REJECTED
            and self.reason in DENIAL_OF_SERVICE
            and self.origin is not Origin.MODEL
        )

    @property
    def place(self) -> str:
        return f"{self.function} ({self.file}:{self.line})" if self.function else f"harness {self.harness}"

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.kind, self.access, "in", self.place)))

    def folder_in(self, target: Target) -> Path:
        return target.folder / ("rejected" if self.reason else "findings") / self.id


class Crashes:
    def __init__(self, target: Target, board: Database) -> None:
        self._target = target
        self._board = board
        self.pending = target.folder / "filing"

    def get(self, wanted: str) -> FiledCrash | None:
        return next(iter(self._select("WHERE id = ?", wanted)), None)

    def with_signature(self, signature: str) -> FiledCrash | None:
        return next(iter(self._select("WHERE signature = ?", signature)), None)

    def id_for(self, signature: str) -> str:
        """Return the id that the crash with this signature has, or would get if it were filed.

        A new id is the signature itself, unless a finding whose function was renamed still has that as its id.
        """
        if crash := self.with_signature(signature):
            return crash.id
        names = chain([signature], (digest(signature, str(rank))[:12] for rank in count()))
        return next(name for name in names if not self.get(name))

    def all(self) -> list[FiledCrash]:
        """Return every crash, the most severe first."""
        return sorted(self._select("ORDER BY rowid"), key=lambda crash: crash.severity.rank)

    def count(self) -> int:
        return int(self._board.row("SELECT count(*) FROM crashes")[0])

    def finding_ids(self) -> set[str]:
        rows = self._board.rows("SELECT id FROM crashes WHERE status IN (?, ?)", *_OPEN)
        return {crash_id for (crash_id,) in rows}

    def latest(self, *statuses: FindingStatus, count: int) -> list[FiledCrash]:
        among = "WHERE status IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC LIMIT ?"
        return self._select(among, json.dumps(statuses), count)

    def unchecked_in(self, epoch: str) -> list[FiledCrash]:
        return self._select("WHERE epoch != ?", epoch)

    def unreached(self) -> list[FiledCrash]:
        return self._select("WHERE unreached")

    def unsteady(self) -> list[FiledCrash]:
        """Return the findings that show in only some runs."""
        return [crash for crash in self._select("WHERE runs") if crash.is_finding]

    def footprint(self, crash: FiledCrash) -> bytes | None:
        row = self._board.row("SELECT content FROM footprints WHERE crash = ?", crash.id)
        return row[0] if row else None

    def save_footprint(self, crash: FiledCrash, content: bytes | None) -> None:
        self._board.rows("INSERT OR REPLACE INTO footprints VALUES (?, ?)", crash.id, content)

    def save(self, crash: FiledCrash) -> None:
        row = crash._asdict() | {"frames": json.dumps(crash.frames), "signature": crash.signature or crash.id}
        row["unreached"] = bool(crash.unreached)
        self._board.rows(f"INSERT OR REPLACE INTO crashes VALUES ({', '.join('?' * len(row))})", *row.values())

    def delete(self, crash: FiledCrash) -> None:
        self._board.rows("DELETE FROM crashes WHERE id = ?", crash.id)

    def folder(self, crash: FiledCrash) -> Path:
        return crash.folder_in(self._target)

    def stray_folders(self, name: str) -> list[Path]:
        """Return the folders named for this crash id that no row points to. An interrupted filing may leave one."""
        crash = self.get(name)
        folders = (self._target.folder / parent / name for parent in ("findings", "rejected"))
        return [folder for folder in folders if not crash or folder != self.folder(crash)]

    def _select(self, clause: str, *values: object) -> list[FiledCrash]:
        stored = map(FiledCrash._make, self._board.rows(f"SELECT * FROM crashes {clause}", *values))
        return [
            row._replace(
                status=FindingStatus(row.status),
                reason=RejectReason(row.reason) if row.reason else None,
                origin=Origin(row.origin),
                review=DriverVerdict(row.review) if row.review else None,
                frames=json.loads(str(row.frames)),
                unreached=bool(row.unreached),
            )
            for row in stored
        ]
