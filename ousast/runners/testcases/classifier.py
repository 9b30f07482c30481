"""Turns a traceback into a crash: its kind, the statement at fault, and whether it is worth filing."""

import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from ousast.runners.crash import (
    DRIVERS,
    TREE,
    Crash,
    Frame,
    blame_signature,
    is_suppressed,
    low_value,
    recursing,
    signature_of,
)
from ousast.runners.harness import Delivery
from ousast.runners.oracles.markers import MARKER
from ousast.runners.sanitizer_reports import SanitizerReport
from ousast.runners.testcases.language import Language
from ousast.runners.testcases.tracebacks import RACE, Traceback
from ousast.source import access, tree
from ousast.storage import digest
from ousast.weaknesses import Fault, RejectReason

_PROMISES_SAFETY = r"\bsync\.(RW)?Mutex\b|\batomic\.|(?i:(?<!not )safe for concurrent|(?<!not )(thread|goroutine)-safe)"
_DEPENDENCY = r"(^|/)(vendor|dependencies)/"
_RUNTIME = r"^(<|ousast_launcher/)"
_COMMENT = ("//", "/*", "*", "#", "@")


class Places:
    def __init__(self, root: Path, language: Language) -> None:
        self._root = root
        self._testcase = language.scripts.testcase
        self._rules = language.rules
        self.lines = cache(lambda file: access.own_lines(root, file))

    def own(self, frame: Frame, job_folder: str) -> Frame | None:
        """Rewrite a stack frame's path to show whether it is in the target, the testcase or a dependency.

        Return None if it is in the language's runtime.
        """
        path = os.path.normpath(frame.path)
        for prefix, short in ((f"{self._root}/", TREE), (f"{job_folder}/", "")):
            path = short + path.removeprefix(prefix) if path.startswith(prefix) else path
        is_in_tree = path.startswith(TREE) or (self._root / path.lstrip("/")).is_file()
        if Path(path).stem == Path(self._testcase).stem and not is_in_tree:
            return frame._replace(path=DRIVERS + self._testcase)
        if re.search(self._rules.test_paths, path):
            return frame._replace(path=DRIVERS + path)
        if re.search(f"{_DEPENDENCY}|{self._rules.dependency_paths}", path.removeprefix(TREE)):
            return frame._replace(path=path.removeprefix(TREE))
        file = self._by_path_ending.get(path) if re.search(self._rules.partial_paths, path) else path.removeprefix(TREE)
        if file and not file.startswith(("/", "<")) and 0 < frame.line <= len(self.lines(file)):
            return frame._replace(path=TREE + file)
        return (
            None
            if re.search(f"{_RUNTIME}|{self._rules.runtime_paths}", path)
            else frame._replace(path=path.removeprefix(TREE))
        )

    def statement(self, frame: Frame) -> str:
        return " ".join("".join(self.lines(frame.file)[frame.line - 1 : frame.line]).split())

    def head(self, frame: Frame) -> str:
        """Return the line that defines the frame's function."""
        start = self._definition(frame)
        return "" if start is None else self.lines(frame.file)[start]

    def documentation(self, frame: Frame) -> str:
        """Return the comment above the frame's function, and its docstring."""
        lines, start = self.lines(frame.file), self._definition(frame)
        if start is None:
            return ""
        first = start
        while first and lines[first - 1].lstrip().startswith(_COMMENT):
            first -= 1
        docstring = re.search(r'(?s):\s*\n\s*r?"""(.*?)"""', "\n".join(lines[start : frame.line]))
        return "\n".join([*lines[first:start], docstring[1] if docstring else ""])

    def _definition(self, frame: Frame) -> int | None:
        name = re.escape(re.sub(r"(\.func\d+|\.\d+)+$", "", frame.function).rpartition(".")[2])
        keyword = r"\b(def|fn|function|func(\s*\(.*?\))?|(public|protected|private|static)\b[^=(]*)"
        pattern = re.compile(rf"{keyword}\s+{name}\b|^\s*(async )?{name}\(.*\{{\s*$")
        lines = self.lines(frame.file)[: frame.line]
        return next((at for at in reversed(range(len(lines))) if pattern.search(lines[at][:300])), None)

    @cached_property
    def _by_path_ending(self) -> dict[str, str]:
        """Maps each tail of a file's path, such as `b/C.java` for `a/b/C.java`, to the whole path.

        A Java stack frame names only a package and a file, so its path has to be looked up here.
        """
        files = [path.split("/") for path, _ in tree.walk(self._root) if re.search(self._rules.partial_paths, path)]
        return {"/".join(parts[start:]): "/".join(parts) for parts in files for start in range(len(parts))}


class FailureClassifier:
    def __init__(self, language: Language, places: Places) -> None:
        self._language = language
        self._places = places

    def failure(self, failure: Traceback, testcase: str, *, is_declared: bool) -> Crash:
        """Turn a traceback into a crash, and decide whether to reject it. `Places.own` must have rewritten its paths.

        `is_declared` means that the output matched one of the user's `crash` patterns in `target.toml`.
        """
        rules, message = failure.rules, failure.message
        fault = next((fault for pattern, fault in rules.faults.items() if re.search(pattern, message)), None)
        name = failure.name
        frames = [frame for frame in failure.stack if frame.in_target]
        if limit := next((reason for pattern, reason in rules.limits.items() if re.search(pattern, message)), None):
            return self.crash(name, frames, limit, recursing(frames))
        if message == RACE:
            return self._race(failure)
        reason = _foreign(failure.stack) or self._intended(failure, frames, name)
        if not (reason or is_declared):
            reason = self._provoked(failure, frames, fault, testcase) or (None if fault else RejectReason.EXCEPTION)
        # A testcase that carries the marker asks about a sink, and its text is nonsense to any parser on the way.
        if not (reason or is_declared) and MARKER in testcase:
            reason = RejectReason.EXCEPTION
        return self.crash(fault or (name if reason else Fault.DECLARED), frames, reason)

    def memory_error(self, report: SanitizerReport, frames: Sequence[Frame]) -> Crash:
        """Classify a sanitizer's report, which comes from a C extension or from the user's own command."""
        reason = low_value(report)
        if not (frames or self._language.delivery is not Delivery.SCRIPT):
            reason = RejectReason.TESTCASE
        return self.crash(report.kind, frames, reason)._replace(access=report.access)

    def declared(self, pattern: str, frames: Sequence[Frame]) -> Crash:
        """Return the crash for output that matched one of the user's `crash` patterns.

        Each pattern gives a distinct bug.
        """
        crash = self.crash(Fault.DECLARED, frames, None)
        return crash._replace(signature=digest(crash.signature, pattern)[:12])

    def crash(
        self, kind: str, frames: Sequence[Frame], reason: RejectReason | None, site: Frame | None = None
    ) -> Crash:
        """Make a Crash, and compute its signature, the hash by which duplicates are found.

        A rejected crash gets a different signature, so that a real crash at the same statement is not taken for its
        duplicate.
        """
        site = site or next(iter(frames), None)
        signature = signature_of(kind, site, self._places.statement(site) if site else self._language.name)
        if is_suppressed(site, self._language.settings.suppress):
            reason = RejectReason.SUPPRESSED
        if reason is RejectReason.TESTCASE:
            signature = blame_signature(self._language.name, reason)
        elif reason:
            signature = digest(signature, reason)[:12]
        return Crash(kind, None, tuple(frames), site, signature, reason, "")

    def _intended(self, failure: Traceback, frames: Sequence[Frame], name: str) -> RejectReason | None:
        rules = failure.rules
        documented = rules.documented.replace("{name}", re.escape(name))
        if re.search(rules.deliberate, self._places.statement(frames[0])):
            return RejectReason.DELIBERATE
        is_contract = re.search(documented, self._places.documentation(frames[-1]))
        return RejectReason.DELIBERATE if is_contract or re.match(r"(\w+\.)?Must[A-Z]", frames[-1].function) else None

    def _provoked(
        self, failure: Traceback, frames: Sequence[Frame], fault: Fault | None, testcase: str
    ) -> RejectReason | None:
        """Return a reason to reject the crash if the testcase misused the API, as by passing null or a wrong type.

        Only a testcase that is a program can do so. One that is plain data is never blamed.
        """
        rules, entry = failure.rules, frames[-1]
        if self._language.delivery is not Delivery.SCRIPT:
            return None
        # Node gives a timer's callback the name of its own private slot.
        is_private = re.match(r"_(?!_|onTimeout$|onImmediate$)", entry.function.rpartition(".")[2])
        indexes = re.findall(r"\[(\w+)\]", self._places.statement(frames[0])) if len(frames) == 1 else []
        parameters = re.findall(r"\w+", self._places.head(entry).partition("(")[2])
        is_at_fault = (
            is_private
            or re.search(rules.wrong_type, failure.message)
            or (fault is Fault.NULL and re.search(rules.null, testcase))
            or (fault is Fault.INDEX and any(index in parameters for index in indexes if not index.isdigit()))
        )
        return RejectReason.TESTCASE if is_at_fault else None

    def _race(self, failure: Traceback) -> Crash:
        """Turn a Go data race into a crash.

        It is rejected unless the target started one of the goroutines, or its source suggests that it is thread-safe.
        """
        stacks = [[frame for frame in stack if frame.in_target] for stack in (failure.stack, failure.rival)]
        # Either access may be the one that is seen second.
        frames = min(stacks, key=lambda stack: [(frame.path, frame.line) for frame in stack[:1]])
        reason = _foreign(failure.stack) or _foreign(failure.rival)
        if not (reason or any(frame.in_target for frame in failure.spawners)):
            is_promised = re.search(_PROMISES_SAFETY, "\n".join(self._places.lines(frames[0].file)))
            reason = None if is_promised else RejectReason.TESTCASE
        return self.crash(Fault.RACE, frames, reason)


def _foreign(stack: Sequence[Frame]) -> RejectReason | None:
    if not any(frame.in_target for frame in stack) or stack[0].in_driver:
        return RejectReason.TESTCASE
    return None if stack[0].in_target else RejectReason.DEPENDENCY
