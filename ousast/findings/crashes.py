"""Findings and the rejected index: one row for each bug, with a folder that holds its input."""

import json
from enum import StrEnum
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from ousast.findings.grading import Severity, grade
from ousast.runners.rate import Rate
from ousast.runners.runner import Origin, runner_name
from ousast.storage import Database, digest
from ousast.weaknesses import DENIAL_OF_SERVICE, RejectReason
from ousast.workspace import Target

UNREACHED = "Its input no longer reaches it, but nothing shows that the faulty code was mended."


class FindingStatus(StrEnum):
    CONFIRMED = "confirmed"
    UNVERIFIED = "unverified"
    REJECTED = "rejected"
    FIXED = "fixed"


class DriverVerdict(StrEnum):
    """What an independent check made of the model's driver through which a crash came."""

    SOUND = "sound"
    MISUSE = "misuse"
    UNCLEAR = "unclear"


class FiledCrash(NamedTuple):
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
    """The signature that its crash has today. It is the id, until the function or the file is renamed."""
    crashed_runs: int | None = None
    runs: int | None = None
    """Both counts are None unless the fault shows in only some runs."""
    unreached: bool = False
    """Its input has stopped showing the fault, although the faulty code was not mended."""

    @property
    def runner(self) -> str:
        return runner_name(self.origin, self.harness)

    @property
    def rate(self) -> Rate | None:
        return Rate(self.crashed_runs, self.runs) if self.crashed_runs and self.runs else None

    @property
    def caveat(self) -> str | None:
        """Why running its input may show nothing."""
        if self.unreached:
            return UNREACHED
        return f"It shows in only some runs: {self.rate}." if self.rate else None

    @property
    def cwe(self) -> str:
        return grade(self.kind, self.access).cwe

    @property
    def severity(self) -> Severity:
        return grade(self.kind, self.access).severity

    @property
    def is_finding(self) -> bool:
        return self.status in (FindingStatus.CONFIRMED, FindingStatus.UNVERIFIED)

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
        """The id under which such a crash is or would be filed. A renamed finding may still hold the obvious one."""
        if entry := self.with_signature(signature):
            return entry.id
        names = chain([signature], (digest(signature, str(rank))[:12] for rank in count()))
        return next(name for name in names if not self.get(name))

    def all(self) -> list[FiledCrash]:
        """The most severe first."""
        order = list(Severity)
        return sorted(self._select("ORDER BY rowid"), key=lambda one: order.index(one.severity))

    def count(self) -> int:
        return int(self._board.row("SELECT count(*) FROM crashes")[0])

    def finding_ids(self) -> set[str]:
        query = "SELECT id FROM crashes WHERE status IN (?, ?)"
        return {
            signature for (signature,) in self._board.rows(query, FindingStatus.CONFIRMED, FindingStatus.UNVERIFIED)
        }

    def latest(self, *statuses: FindingStatus, count: int) -> list[FiledCrash]:
        among = "WHERE status IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC LIMIT ?"
        return self._select(among, json.dumps(statuses), count)

    def unchecked_in(self, epoch: str) -> list[FiledCrash]:
        return self._select("WHERE epoch != ?", epoch)

    def unreached(self) -> list[FiledCrash]:
        return self._select("WHERE unreached")

    def unsteady(self) -> list[FiledCrash]:
        """The findings that show in only some runs."""
        return [entry for entry in self._select("WHERE runs") if entry.is_finding]

    def footprint(self, entry: FiledCrash) -> bytes | None:
        row = self._board.row("SELECT content FROM footprints WHERE crash = ?", entry.id)
        return row[0] if row else None

    def save_footprint(self, entry: FiledCrash, content: bytes | None) -> None:
        self._board.rows("INSERT OR REPLACE INTO footprints VALUES (?, ?)", entry.id, content)

    def save(self, entry: FiledCrash) -> None:
        row = entry._asdict() | {"frames": json.dumps(entry.frames), "signature": entry.signature or entry.id}
        row["unreached"] = bool(entry.unreached)
        self._board.rows(f"INSERT OR REPLACE INTO crashes VALUES ({', '.join('?' * len(row))})", *row.values())

    def delete(self, entry: FiledCrash) -> None:
        self._board.rows("DELETE FROM crashes WHERE id = ?", entry.id)

    def folder(self, entry: FiledCrash) -> Path:
        return self._target.folder / ("rejected" if entry.reason else "findings") / entry.id

    def stray_folders(self, name: str) -> list[Path]:
        """Where a filing that was cut short may have left a bundle that no row points to."""
        entry = self.get(name)
        folders = (self._target.folder / shelf / name for shelf in ("findings", "rejected"))
        return [folder for folder in folders if not entry or folder != self.folder(entry)]

    def describe(self, entry: FiledCrash) -> dict[str, object]:
        """The entry as `--json` shows it."""
        fields = entry._asdict()
        del fields["epoch"], fields["sanitizers"]
        fields["rate"] = entry.rate and round(entry.rate.share, 3)
        fields["caveat"] = entry.caveat
        fields["input"] = str(self.folder(entry) / "input")
        if entry.reason:
            return fields | {"denial_of_service": entry.denial_of_service}
        del fields["reason"]
        return fields | grade(entry.kind, entry.access)._asdict() | {"bundle": str(self.folder(entry))}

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
