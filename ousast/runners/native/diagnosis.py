"""Turns a sanitizer's report into a crash: its kind, the statement at fault, and whether it is worth filing."""

import json
from collections.abc import Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from ousast.runners import sanitizer_reports
from ousast.runners.crash import (
    Crash,
    Frame,
    blame_signature,
    head_and_tail,
    is_suppressed,
    limit_passed,
    low_value,
    recursing,
    signature_of,
)
from ousast.runners.harness import Origin
from ousast.runners.native.build.manifest import Build, NativeHarness
from ousast.runners.native.execution import Execution, ProcessEnd
from ousast.runners.native.symbols import SCHEMA, symbolize
from ousast.sandbox.job import KillReason
from ousast.sandbox.local import Sandbox
from ousast.source.facts import last_component
from ousast.source.tree import is_test
from ousast.storage import Database, digest
from ousast.text import harmless
from ousast.weaknesses import PROPERTY_PREFIX, PROPERTY_VIOLATION, RejectReason, is_out_of_bounds

_STATEMENTS = "CREATE TABLE statements (frame TEXT PRIMARY KEY, key TEXT, blames_caller TEXT)"


class Diagnosis:
    def __init__(self, build: Build, suppress: tuple[str, ...], sandbox: Sandbox) -> None:
        self._build = build
        self._suppress = suppress
        self._sandbox = sandbox
        self.cache = Database(build.folder / "symbols.db", [f"{SCHEMA}; {_STATEMENTS}"])

    def crash(self, execution: Execution, binary: Path) -> Crash | None:
        """Return the crash in one run of an input, or None if no sanitizer reported and no limit was exceeded."""
        report = sanitizer_reports.read_report(execution.log)
        if not report and execution.ending in (ProcessEnd.EXITED, ProcessEnd.KILLED):
            return None
        log = head_and_tail(execution.log)
        stacks = [report.stack, report.freed_at, report.allocated_at] if report else []
        if execution.ending is ProcessEnd.HUNG and not report:
            stacks = sanitizer_reports.stacks(log)
        wanted = [*sanitizer_reports.addresses(log), *(address for stack in stacks for address in stack)]
        places = symbolize(binary, wanted, self.cache, self._sandbox)
        resolved = [[frame for address in stack for frame in places[address]] for stack in stacks]
        harness = execution.harness
        crash = self._from_report(report, harness, *resolved) if report else _from_limit(execution, resolved)
        return self._excused(crash, harness)._replace(log=_symbolized(log, places))

    def _from_report(
        self,
        report: sanitizer_reports.SanitizerReport,
        harness: NativeHarness,
        stack: list[Frame],
        *history: list[Frame],
    ) -> Crash:
        if violation := _violation(report, harness, stack):
            return violation
        frames = tuple(frame for frame in stack if frame.in_target)
        reason = low_value(report)
        site, statement = self._at_fault(frames, report.access or "")
        if reason is RejectReason.ASSERTION and statement.partition(" ")[2].startswith("throw"):
            # Wherever it was thrown, the flaw is that the outermost caller lets it pass.
            reason, site, statement = RejectReason.EXCEPTION, frames[-1], ""
        if reason is RejectReason.RECURSION:
            site, statement = recursing(frames), ""
        if is_drivers_fault(FaultStacks(report.kind, stack, *history), harness, self._build):
            reason = RejectReason.DRIVER
        family = reason or ("out-of-bounds" if is_out_of_bounds(report.kind) else report.kind)
        signature = signature_of(family, site, statement)
        owners = tuple(frame for stack in history for frame in stack if frame.in_target)
        return Crash(report.kind, report.access, frames, site, signature, reason, "", owners)

    def _at_fault(self, frames: Sequence[Frame], access: str) -> tuple[Frame | None, str]:
        """Return the stack frame to blame for a crash, and a key that identifies its statement.

        It is the innermost frame, unless that frame only used a pointer or a size as its caller passed it. The blame
        then moves out to the caller.
        """
        for frame in frames:
            key, blames_caller = self._statement(frame)
            if access not in blames_caller or frame is frames[-1]:
                return frame, key
        return None, ""

    def _statement(self, frame: Frame) -> tuple[str, list[str]]:
        row = self.cache.row("SELECT key, blames_caller FROM statements WHERE frame = ?", json.dumps(frame))
        if not row:
            from ousast.runners.native.statements import statement_at  # A known crash needs no parser.

            statement = statement_at(self._build.tree, frame.file, frame.line, frame.column)
            row = (statement.key, json.dumps(statement.blames_caller))
            self.cache.rows("INSERT OR REPLACE INTO statements VALUES (?, ?, ?)", json.dumps(frame), *row)
        return row[0], json.loads(row[1])

    def _excused(self, crash: Crash, harness: NativeHarness) -> Crash:
        """Mark a crash as rejected if the `suppress` setting matches it or the driver is to blame.

        Such a crash gets a different signature, so that a real crash at the same statement is not taken for its
        duplicate.
        """
        if is_suppressed(crash.site, self._suppress):
            return crash._replace(reason=RejectReason.SUPPRESSED, signature=digest(crash.signature, "suppressed")[:12])
        if harness.caveat or crash.reason is RejectReason.DRIVER:
            reason = RejectReason.UNSAFE_API if harness.caveat else RejectReason.DRIVER
            return crash._replace(reason=reason, signature=blame_signature(harness.name, reason))
        if harness.origin is Origin.MODEL and crash.reason:
            return crash._replace(signature=digest(crash.signature, Origin.MODEL)[:12])
        return crash


def _violation(
    report: sanitizer_reports.SanitizerReport, harness: NativeHarness, stack: Sequence[Frame]
) -> Crash | None:
    """Return a crash if an added driver aborted in one of its own checks of a property, or else None.

    All failures of the same check for the same entry point count as one finding.
    """
    site = next((frame for frame in stack if frame.in_target or frame.in_driver), None)
    if not (site and site.in_driver and report.kind == "ABRT" and harness.origin is Origin.MODEL):
        return None
    name = last_component(site.function)
    signature = digest(PROPERTY_VIOLATION, name, harness.entry)[:12]
    crash = Crash(PROPERTY_VIOLATION, None, (site,), site, signature, None, "")
    return crash if name.startswith(PROPERTY_PREFIX) else None


def _from_limit(execution: Execution, samples: list[list[Frame]]) -> Crash:
    kind, reason = limit_passed(KillReason.TIME if execution.ending is ProcessEnd.HUNG else execution.stopped)
    outermost_first = [[frame for frame in reversed(sample) if frame.in_target] for sample in samples] or [[]]
    levels = zip(*outermost_first, strict=False)
    shared = takewhile(lambda level: len({frame.function for frame in level}) == 1, levels)
    frames = tuple(reversed([level[0] for level in shared]))
    site = frames[0] if frames else None
    return Crash(
        kind, None, frames, site, signature_of(reason, site, "" if site else execution.harness.binary), reason, ""
    )


def _symbolized(log: str, places: dict[int, list[Frame]]) -> str:
    lines = []
    for line in log.splitlines():
        if (match := sanitizer_reports.FRAME.match(line)) and (address := sanitizer_reports.addresses(line)):
            for frame in places[address[0]]:
                place = f" {frame.file}:{frame.line}:{frame.column}" if frame.line else ""
                lines.append(f"    #{match[1]} {frame.function}{place}")
        else:
            lines.append(line)
    return "".join(f"{harmless(line)}\n" for line in lines)


class FaultStacks(NamedTuple):
    """A memory error's kind and its three stacks: of the fault, of the free and of the allocation.

    Each stack lists its innermost frame first, and is empty if the sanitizer's report does not have it.
    """

    kind: str
    stack: Sequence[Frame]
    freed_at: Sequence[Frame]
    allocated_at: Sequence[Frame]


def is_drivers_fault(fault: FaultStacks, harness: NativeHarness, build: Build) -> bool:
    used = _in_target(fault.stack)
    if not used:
        return True
    if harness.origin is Origin.TREE:
        is_scaffolding = is_test(harness.unit.file) and bool(build.manifest.library)
        return is_scaffolding and all(frame.path == harness.unit.file for frame in fault.stack if frame.in_target)
    if harness.origin is Origin.MODEL and _is_careless(fault, harness):
        return True
    return _is_about_its_memory(fault, harness) or _used_what_it_released(fault, harness)


def _in_target(stack: Sequence[Frame]) -> list[str]:
    return [frame.function for frame in stack if frame.in_target]


def _is_about_its_memory(fault: FaultStacks, harness: NativeHarness) -> bool:
    """Return whether the fault comes from how the driver handled its own memory.

    That is so if the driver guessed the size of an output buffer, or passed memory that the library then freed.
    """
    allocators = {frame.function for frame in fault.allocated_at}
    took_a_buffer = "ousast_block" in allocators and bool(_in_target(fault.freed_at))
    took_a_local = fault.kind == "bad-free" and not allocators and _in_target(fault.stack)[-1] in harness.destructors
    return "ousast_guessed_output" in allocators or took_a_buffer or took_a_local


def _used_what_it_released(fault: FaultStacks, harness: NativeHarness) -> bool:
    used, releasing = _in_target(fault.stack), _in_target(fault.freed_at)
    if not releasing or releasing[-1] == used[-1]:
        return False
    # A function that it took for harmless ran the destructor, so the destructor's first touch faults.
    was_destroyed_for_it = len(used) == 1 and used[0] in harness.destructors and used[0] in releasing
    return releasing[-1] in harness.destructors or was_destroyed_for_it


def _is_careless(fault: FaultStacks, harness: NativeHarness) -> bool:
    """Return whether an added driver faulted in its own code, or used an object that it had already released.

    Generated drivers make neither mistake.
    """
    stacks = (fault.stack, fault.freed_at)
    used, freed = ([frame for frame in stack if frame.in_target or frame.in_driver] for stack in stacks)
    if used[0].in_driver or (freed and all(frame.in_driver for frame in freed)):
        return True
    releasing = next((callee.function for callee, caller in pairwise(freed) if caller.in_driver), "")
    same_call = [frame for frame in used if frame.in_driver] == [frame for frame in freed if frame.in_driver]
    return (releasing in harness.destructors or "::~" in releasing) and not same_call
