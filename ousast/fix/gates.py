"""Puts patches through the free gates. What the old tree does is measured once, for all of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from ousast.errors import CannotRun
from ousast.findings.crashes import FiledCrash
from ousast.fix import builds, patch, scope, variants
from ousast.fix.behaviour import Behaviour
from ousast.fix.checks import Check, CheckResult, Gate, Refuted, Unchecked
from ousast.fix.finding import Finding
from ousast.fix.patch import FileChanges
from ousast.fix.suite import Suite
from ousast.runners.corpus import Corpus
from ousast.runners.crash import TREE
from ousast.runners.native.build.manifest import native
from ousast.runners.native.runner import NativeRunner
from ousast.runners.opening import open_runner
from ousast.runners.registry import language_of_file, main_runner
from ousast.runners.runner import COMMAND, NATIVE, Harness, Origin, Runner, Trial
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
def open_gates(target: Target, finding: Finding, sandbox: Sandbox, say: Say) -> Iterator["Gates"]:
    sandbox.check()
    sandbox.sweep()
    with ExitStack() as held:
        yield Gates(target, finding, sandbox, say, held)


class Gates:
    def __init__(self, target: Target, finding: Finding, sandbox: Sandbox, say: Say, held: ExitStack) -> None:
        self.target = target
        self.finding = finding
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
        self.unbuilt = ""
        try:
            self.before = held.enter_context(open_runner(name, target, settings, sandbox, say))
        except CannotRun as error:
            if finding.reproducer is not None:
                raise
            self.unbuilt = f"The tree does not build even without the patch: {error}"
        self.harness = self._harness()
        self.behaviour = None
        if isinstance(self.before, NativeRunner):
            self.before = builds.observable(self.before, self.scratch())
            first = [native(self.harness)] if self.harness else []
            self.behaviour = Behaviour(self.before, Corpus(target.folder / "corpus"), first)

    def scratch(self) -> Path:
        return self.held.enter_context(self.sandbox.scratch_folder())

    def _runner_name(self, settings: TargetSettings) -> str:
        item = self.finding.item
        if isinstance(item, FiledCrash):
            return item.runner
        if item.file.endswith(tree.C_FAMILY):
            return NATIVE
        main = main_runner(self.target, settings)
        return main if main == COMMAND else language_of_file(item.file) or main

    def _harness(self) -> Harness | None:
        """A clean run after the patch means something only if the run before it crashes."""
        before, finding = self.before, self.finding
        if not before or finding.reproducer is None:
            return next(iter(before.trusted), None) if before else None
        own = [harness for harness in before.harnesses if harness.name == finding.harness]
        for trial in chain(*before.run([finding.reproducer] * finding.tries, own or before.trusted)):
            if crash := variants.fault(trial, before):
                self.finding = finding._replace(signature=crash.signature)
                return trial.harness
        raise CannotRun(f"{finding.item.id} does not reproduce on the tree as it is now. Is it patched already?")


class PatchUnderTest:
    """One patch on its way through the gates."""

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
        """A model's patch, less the edits that the gates left out."""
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

    def attack(self, inputs: Sequence[bytes]) -> list[Trial]:
        gates = self._gates
        assert gates.before
        assert gates.harness
        assert self._after
        return variants.attack(gates.finding, gates.before, self._after, gates.harness, inputs)

    def _apply(self) -> str:
        gates = self._gates
        changes = patch.changes_of(self.text, gates.source, gates.sandbox)
        harnesses = gates.before.harnesses if gates.before else []
        drivers = {one.file.removeprefix(TREE) for one in harnesses if one.origin is Origin.TREE}
        self._changes = scope.without_tests(changes, drivers, gates.finding.item.file)
        scope.check_mends_code(self._changes)
        copy_tree(gates.source, self._copy.source)
        patch.write(self._changes, self._copy.source)
        left_out = ", ".join(sorted(changes.keys() - self._changes.keys()))
        return f"It changes {', '.join(self._changes)}." + f" Its edits of {left_out} are not used." * bool(left_out)

    def _compile(self) -> str:
        before = self._gates.before
        if not before:
            raise Unchecked(self._gates.unbuilt)
        if isinstance(before, NativeRunner):
            self._after = builds.rebuilt(before, self._changes, self._folder / "build")
            item = self._gates.finding.item
            if not isinstance(item, FiledCrash) and not item.file.endswith(tree.C_FAMILY):
                raise Unchecked(f"The C and C++ build, but nothing builds or parses {item.file}.")
            return "With the drivers and flags of the old build."
        assert isinstance(before, TestcaseRunner)
        self._after = after = builds.restaged(before, self._copy, self._gates.held)
        builds.check_syntax(after, self._changes)
        return f"For the {before.name} runner."

    def _reproduce(self) -> str:
        reproducer, harness = self._gates.finding.reproducer, self._gates.harness
        if reproducer is None or not (self._after and harness):
            raise Unchecked(_NO_REPRODUCER)
        trials = [trial for (trial,) in self._after.run([reproducer] * self._gates.finding.tries, [harness])]
        trial = min(trials, key=lambda one: one.is_clean)
        if crash := variants.fault(trial, self._after):
            raise Refuted(f"The reproducer ends in {variants.describe(crash)}.")
        if trial.crash and variants.is_no_refusal(trial.crash):
            raise Refuted(f"The reproducer ends in {variants.describe(trial.crash)}: {trial.detail}")
        if trial.error:
            raise Refuted(f"The reproducer does not run to its end: {trial.error}.")
        return f"It is turned away: {trial.detail or trial.crash.kind}" if trial.crash else "It runs clean."

    def _compare(self) -> str:
        if not (self._gates.behaviour and isinstance(self._after, NativeRunner)):
            raise Unchecked("Only a sanitizer build of C or C++ has a corpus of old inputs.")
        return self._gates.behaviour.compare(self._after, self._changes)

    def _fuzz(self) -> str:
        gates, after = self._gates, self._after
        if gates.finding.reproducer is None:
            raise Unchecked("There is no reproducer to start from.")
        if not (isinstance(gates.before, NativeRunner) and isinstance(after, NativeRunner) and gates.harness):
            raise Unchecked("A runner's testcase is a program, which cannot be mutated.")
        words = Index(gates.target).literals()
        try:
            return variants.search(gates.finding, gates.before, after, gates.harness, words, self._folder / "corpus")
        except CannotRun as error:
            raise Unchecked(str(error)) from error
