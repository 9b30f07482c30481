"""Tells which findings are new with a change, by running their inputs on the code as it was before."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cache, cached_property

from ousast.audit.context import AuditContext
from ousast.errors import CannotRun
from ousast.findings.crashes import FiledCrash
from ousast.findings.results import Results
from ousast.runners.crash import DRIVERS, TREE, Crash, Frame
from ousast.runners.harness import NATIVE, Harness, Origin
from ousast.runners.native.build.builder import Builder
from ousast.runners.native.build.manifest import Build, CompileUnit, Manifest, NativeHarness
from ousast.runners.native.build.manifest import native as as_native
from ousast.runners.native.runner import NativeRunner
from ousast.runners.rate import tries_for
from ousast.runners.runner import Runner, Trial
from ousast.runners.testcases.language import language_named
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.runners.testcases.staging import staged
from ousast.runs.units import Units
from ousast.sandbox.local import Sandbox
from ousast.source.diffs.changes import Change
from ousast.source.facts import bare_name
from ousast.source.tree import SOURCES
from ousast.storage import digest, write_atomically
from ousast.weaknesses import RejectReason
from ousast.workspace import Target, Workspace

_OLD, _NEW_WAYS = "shown on base", "reached anew"

Suspects = Mapping[Harness, Set[bytes]]
"""For each harness, the inputs that crashed while this Run was fuzzing, including those of known bugs."""


class Novelty:
    def __init__(self, context: AuditContext, change: Change, sandbox: Sandbox) -> None:
        self._context = context
        self._change = change
        self._sandbox = sandbox
        self._runner_base = cache(self._stage_base)
        self._units = Units.of(context.target)

    def counted(self, results: Results, native: NativeRunner | None, suspects: Suspects) -> set[str]:
        """Return the ids of the findings and denials of service that the code change is to blame for."""
        findings = [*results.open_findings, *results.denials_of_service]
        crashes = [finding.crash for finding in findings if finding.crash]
        new = {entry.id for entry in crashes if self._is_new(entry, results, native)}
        if native and (old := [entry for entry in crashes if entry.id not in new and not entry.reason]):
            new.update(self._reached_in_new_ways(old, results, native, suspects))
        return new | {finding.id for finding in findings if finding.lead and finding.id in (results.scope or ())}

    def newly_unbuilt(self, manifest: Manifest) -> set[str]:
        """Return the unchanged source files that built before the change and no longer do, as after a header's edit."""
        suspects = {path for path in (*manifest.failures, *manifest.guessed) if not self._change.touches(path)}
        if not suspects or all(path.endswith(SOURCES) for path in self._change.base.differing()):
            return set()
        if not self._library:
            return set()  # Nothing built before either.
        before = self._library[0].manifest
        return suspects - {*before.failures, *before.guessed}

    def _is_new(self, entry: FiledCrash, results: Results, native: NativeRunner | None) -> bool:
        edited, line = self._change.edited, entry.line or 0
        # An edit may widen an old bug, which the old bug's input would not show.
        if any(one.file == entry.file and one.first_line <= line <= one.last_line for one in edited):
            return True
        stored = results.crashes.folder(entry) / "input"
        harness = next((one for one in native.harnesses if one.name == entry.harness), None) if native else None
        if entry.unreached or not stored.exists() or not (harness or entry.runner != NATIVE):
            # Its input shows nothing on either side, so only its stack can tell.
            return not {bare_name(one.name) for one in edited}.isdisjoint(map(bare_name, entry.frames))
        return not self._shows_on_base(entry, stored.read_bytes(), native, harness)

    def _reached_in_new_ways(
        self, old: list[FiledCrash], results: Results, native: NativeRunner, suspects: Suspects
    ) -> Iterator[str]:
        """Yield the ids of old bugs that the change lets an input reach in a new way.

        That means a call stack whose inputs crash now, and do not show the bug on the code before the change.
        """
        remembered = self._units.results(_NEW_WAYS, self._maker(native.key))
        yield from (entry.id for entry in old if entry.id in remembered)
        waiting = {entry.signature: entry for entry in old if entry.id not in remembered}
        files = (results.crashes.folder(entry) / "input" for entry in waiting.values())
        filed = [file.read_bytes() for file in files if file.exists()]
        by_stack: dict[tuple[str, str | None, tuple[Frame, ...]], list[Trial]] = defaultdict(list)
        for harness, inputs in suspects.items():
            if not (waiting and harness in native.harnesses):
                continue
            for (trial,) in native.run([*filed, *sorted(inputs, key=len)], [harness]):
                if (crash := trial.crash) and crash.signature in waiting:
                    by_stack[crash.signature, crash.access, tuple(crash.frames)].append(trial)
        for (signature, access, _), trials in by_stack.items():
            entry = waiting[signature]._replace(access=access)
            if not any(self._shows_on_base(entry, trial.data, native, as_native(trial.harness)) for trial in trials):
                self._units.save(_NEW_WAYS, self._maker(native.key), {entry.id: True})
                yield entry.id

    def _maker(self, *more: str) -> str:
        settings = self._context.settings
        building = (settings.build, settings.run, settings.flags, settings.sanitizers, settings.runner)
        return digest(self._change.base.commit, repr(building), *more)

    def _shows_on_base(
        self, entry: FiledCrash, data: bytes, native: NativeRunner | None, harness: NativeHarness | None
    ) -> bool:
        driver = (native.build.folder / harness.unit.file).read_bytes() if native and harness else b""
        question = digest(entry.signature, str(entry.access), harness.name if harness else "", driver, data)
        if question in self._units.results(_OLD, self._maker()):
            return True
        runner: Runner
        harnesses: Sequence[Harness]
        try:
            if native and harness:
                runner, harnesses = self._native_base(native, harness)
            else:
                runner = self._runner_base(entry.harness)
                harnesses = runner.trusted
            trials = [trial for trials in runner.run([data] * tries_for(entry.rate), harnesses) for trial in trials]
        except CannotRun:
            return False  # The base does not build, or lacks a function that the driver calls.
        asserted = [trial for trial in trials if trial.crash and trial.crash.reason is RejectReason.ASSERTION]
        trials += map(runner.without_assertions, asserted[:1])
        if shows := any(trial.crash and self._is_same(trial.crash, entry) for trial in trials):
            self._units.save(_OLD, self._maker(), {question: True})
        return shows

    def _is_same(self, crash: Crash, entry: FiledCrash) -> bool:
        """Return whether a crash in the code before the change is the same bug as `entry`.

        If the crash's file has since been moved, the function and the kind of fault are compared instead of signatures.
        """
        site = crash.site
        if site and not os.path.lexists(self._context.target.source / site.file):
            return (site.function, crash.kind, crash.access) == (entry.function, entry.kind, entry.access)
        return (crash.signature, crash.access) == (entry.signature, entry.access)

    def _native_base(self, native: NativeRunner, harness: NativeHarness) -> tuple[NativeRunner, list[NativeHarness]]:
        """Return a runner for the code before the change, and this harness as it is there."""
        if not self._library:
            raise CannotRun("The base does not build.")
        build, units = self._library
        if harness.unit.file.startswith(TREE):
            same = [harness._replace(unit=unit) for unit in units if unit.file == harness.unit.file]
        else:
            shutil.copytree(native.build.folder / DRIVERS, build.folder / DRIVERS, dirs_exist_ok=True)
            # With this origin it gets a binary of its own, so another driver's need of a new function is no harm.
            same = [harness._replace(origin=Origin.TREE)]
        if not same:
            raise CannotRun("The base lacks this program.")
        return NativeRunner(self._base, build, self._context.settings, self._sandbox), same

    def _stage_base(self, name: str) -> Runner:
        context = self._context
        language = language_named(name, context.target, context.settings).on(self._base)
        return TestcaseRunner(
            language, context.held.enter_context(staged(language, self._sandbox, _quietly)), self._sandbox
        )

    @cached_property
    def _library(self) -> tuple[Build, list[CompileUnit]] | None:
        folder = self._base.workspace.root / "build"
        try:
            library = Builder(self._base, self._context.settings, self._sandbox, folder, _quietly).library()
        except CannotRun:
            return None
        return Build(folder, library.manifest), list(library.symbols)

    @cached_property
    def _base(self) -> Target:
        context = self._context
        context.say(f"Building {context.plan.since}, to tell old bugs from new ones")
        folder = context.held.enter_context(self._sandbox.scratch_folder())
        self._change.base.write(folder / "source", self._sandbox)
        base = Target(Workspace(folder), context.target.name, folder / "source")
        write_atomically(base.own_settings_file, context.target.settings_file.read_bytes())
        return base


def _quietly(_: str) -> None:
    """Discard a progress message from the old revision's build, which would be mistaken for the audit's own build."""
