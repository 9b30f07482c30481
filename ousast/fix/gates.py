"""Runs the checks of a patch that need no model: applies, compiles, reproducer, behaviour, tests and variants."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path

from ousast.errors import CannotRun
from ousast.fix import gate_compiles, gate_variants, patch
from ousast.fix.checks import Bug, Check, CheckResult, Gate, Refuted, Unchecked
from ousast.fix.gate_behaviour import Behaviour, expose_results
from ousast.fix.gate_tests import Suite
from ousast.fix.patch import FileChanges
from ousast.runners.corpus import Corpus
from ousast.runners.crash import TREE
from ousast.runners.harness import COMMAND, NATIVE, Harness, Origin
from ousast.runners.native.build.manifest import native
from ousast.runners.native.runner import NativeRunner
from ousast.runners.opening import open_runner
from ousast.runners.registry import language_of_file, main_runner
from ousast.runners.runner import Runner, Trial
from ousast.runners.testcases.language import language_named
from ousast.runners.testcases.runner import TestcaseRunner
from ousast.runners.testcases.staging import copy_tree
from ousast.sandbox.local import Sandbox
from ousast.settings.target import TargetSettings, load_settings
from ousast.source import tree
from ousast.source.index import Index
from ousast.text import Say
from ousast.workspace import Target, Workspace

_NO_REPRODUCER = "This lead was never reproduced, so nothing can show that the patch removes the flaw."


@contextmanager
def open_gates(target: Target, bug: Bug, sandbox: Sandbox, say: Say) -> Iterator["Gates"]:
    sandbox.check()
    sandbox.sweep()
    with ExitStack() as held:
        yield Gates(target, bug, sandbox, say, held)


class Gates:
    """What the checks of all the patches for one bug share: the unpatched tree, built and measured once."""

    def __init__(self, target: Target, bug: Bug, sandbox: Sandbox, say: Say, held: ExitStack) -> None:
        self.target = target
        self.bug = bug
        self.sandbox = sandbox
        self.say = say
        self.held = held
        self.source = self.scratch() / "source"
        copy_tree(target.source, self.source)
        settings = load_settings(target)
        name = self._runner_name(settings)
        self.suite = Suite(
            self.source, settings, None if name == NATIVE else language_named(name, target, settings), sandbox
        )
        self.before: Runner | None = None
        """The runner of the unpatched tree. It is None if that does not build, and `unbuilt` then says why."""
        self.unbuilt = ""
        try:
            self.before = held.enter_context(open_runner(name, target, settings, sandbox, say))
        except CannotRun as error:
            if bug.reproducer is not None:
                raise
            self.unbuilt = f"The tree does not build even without the patch: {error}"
        self.harness = self._harness()
        self.behaviour = None
        if isinstance(self.before, NativeRunner):
            self.before = gate_compiles.with_edited_drivers(self.before, expose_results, self.scratch())
            first = [native(self.harness)] if self.harness else []
            self.behaviour = Behaviour(self.before, Corpus(target.folder / "corpus"), first)

    def scratch(self) -> Path:
        return self.held.enter_context(self.sandbox.scratch_folder())

    def _runner_name(self, settings: TargetSettings) -> str:
        finding = self.bug.finding
        if finding.crash:
            return finding.crash.runner
        if finding.file.endswith(tree.C_FAMILY):
            return NATIVE
        main = main_runner(self.target, settings)
        return main if main == COMMAND else language_of_file(finding.file) or main

    def _harness(self) -> Harness | None:
        """Return the harness on which the reproducer crashes now.

        A clean run after a patch proves something only if the same run crashes before the patch.
        """
        before, bug = self.before, self.bug
        if not before or bug.reproducer is None:
            return next(iter(before.trusted), None) if before else None
        filed = bug.finding.crash
        own = [harness for harness in before.harnesses if filed and harness.name == filed.harness]
        for trial in chain(*before.run([bug.reproducer] * bug.tries, own or before.trusted)):
            if crash := gate_variants.fault(trial, before):
                self.bug = bug._replace(signature=crash.signature)
                return trial.harness
        raise CannotRun(f"{bug.finding.id} does not reproduce on the tree as it is now. Is it patched already?")


class PatchUnderTest:
    """One patch, with its own copy of the tree and the results of the checks that it has been through."""

    def __init__(self, gates: Gates, text: bytes) -> None:
        self.text = text
        self.checks: list[Check] = []
        self._gates = gates
        self._folder = gates.scratch()
        self._copy = Target(Workspace(self._folder), gates.target.name, self._folder / "source")
        self._changes: FileChanges = {}
        self._after: Runner | None = None

    @property
    def failure(self) -> Check | None:
        return next((check for check in self.checks if check.outcome is CheckResult.FAILED), None)

    @property
    def can_run(self) -> bool:
        return bool(self._after and self._gates.harness)

    def as_checked(self) -> bytes:
        """Return the patch without its edits of tests and drivers, since the checks ran without those."""
        return patch.as_patch(self._changes)

    def run_gates(self) -> None:
        steps = {
            Gate.APPLIES: self._apply,
            Gate.COMPILES: self._compile,
            Gate.REPRODUCER: self._reproduce,
            Gate.BEHAVIOUR: self._compare,
            Gate.TESTS: lambda: self._gates.suite.compare(self._copy.source, self._changes),
            Gate.VARIANTS: self._fuzz,
        }
        for gate, step in steps.items():
            self.check(gate, step)

    def check(self, gate: Gate, step: Callable[[], str]) -> None:
        """Run one gate and record its result. `step` returns why the patch passed, or raises Refuted or Unchecked."""
        if self.failure:
            self.checks.append(Check(gate, CheckResult.NOT_RUN, "An earlier gate failed."))
            return
        self._gates.say(f"Gate: {gate}")
        try:
            self.checks.append(Check(gate, CheckResult.PASSED, step()))
        except Refuted as why:
            self.checks.append(Check(gate, CheckResult.FAILED, str(why).strip()))
        except Unchecked as why:
            self.checks.append(Check(gate, CheckResult.NOT_RUN, str(why).strip()))

    def try_inputs(self, inputs: Sequence[bytes]) -> list[Trial]:
        gates = self._gates
        assert gates.before
        assert gates.harness
        assert self._after
        return gate_variants.try_inputs(gates.bug, gates.before, self._after, gates.harness, inputs)

    def _apply(self) -> str:
        gates = self._gates
        changes = patch.changes_of(self.text, gates.source, gates.sandbox)
        harnesses = gates.before.harnesses if gates.before else []
        drivers = {harness.file.removeprefix(TREE) for harness in harnesses if harness.origin is Origin.TREE}
        self._changes = patch.without_tests(changes, drivers, gates.bug.finding.file)
        patch.check_mends_code(self._changes)
        copy_tree(gates.source, self._copy.source)
        patch.write(self._changes, self._copy.source)
        summary = f"It changes {', '.join(self._changes)}."
        left_out = ", ".join(sorted(changes.keys() - self._changes.keys()))
        return f"{summary} Its edits of {left_out} are not used." if left_out else summary

    def _compile(self) -> str:
        before = self._gates.before
        if not before:
            raise Unchecked(self._gates.unbuilt)
        if isinstance(before, NativeRunner):
            self._after = gate_compiles.rebuilt(before, self._changes, self._folder / "build")
            finding = self._gates.bug.finding
            if finding.lead and not finding.file.endswith(tree.C_FAMILY):
                raise Unchecked(f"The C and C++ build, but nothing builds or parses {finding.file}.")
            return "With the drivers and flags of the old build."
        assert isinstance(before, TestcaseRunner)
        self._after = after = gate_compiles.restaged(before, self._copy, self._gates.held)
        gate_compiles.check_syntax(after, self._changes)
        return f"For the {before.name} runner."

    def _reproduce(self) -> str:
        reproducer, harness = self._gates.bug.reproducer, self._gates.harness
        if reproducer is None or not (self._after and harness):
            raise Unchecked(_NO_REPRODUCER)
        trials = [trial for (trial,) in self._after.run([reproducer] * self._gates.bug.tries, [harness])]
        trial = min(trials, key=lambda trial: trial.is_clean)
        if crash := gate_variants.fault(trial, self._after):
            raise Refuted(f"The reproducer ends in {gate_variants.describe(crash)}.")
        if trial.crash and gate_variants.is_never_deliberate(trial.crash):
            raise Refuted(f"The reproducer ends in {gate_variants.describe(trial.crash)}: {trial.detail}")
        if trial.error:
            raise Refuted(f"The reproducer does not run to its end: {trial.error}.")
        return f"It is turned away: {trial.detail or trial.crash.kind}" if trial.crash else "It runs clean."

    def _compare(self) -> str:
        if not (self._gates.behaviour and isinstance(self._after, NativeRunner)):
            raise Unchecked("Only a sanitizer build of C or C++ has a corpus of old inputs.")
        return self._gates.behaviour.compare(self._after, self._changes)

    def _fuzz(self) -> str:
        gates, after = self._gates, self._after
        if gates.bug.reproducer is None:
            raise Unchecked("There is no reproducer to start from.")
        if not (gates.before and isinstance(after, NativeRunner) and gates.harness):
            raise Unchecked("A runner's testcase is a program, which cannot be mutated.")
        with closing(Index(gates.target)) as index:
            words = index.c.literals()
        try:
            return gate_variants.search(gates.bug, gates.before, after, gates.harness, words, self._folder / "corpus")
        except CannotRun as error:
            raise Unchecked(str(error)) from error
