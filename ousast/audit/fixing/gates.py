"""Puts patches through the free gates. What the old tree does is measured once, for all of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from ousast.audit.fixing import builds, patch, scope, variants
from ousast.audit.fixing.behaviour import Behaviour
from ousast.audit.fixing.builds import Built
from ousast.audit.fixing.checks import Check, Gate, Outcome, Refuted, Unchecked
from ousast.audit.fixing.finding import Finding
from ousast.audit.fixing.patch import Changes
from ousast.audit.fixing.suite import Suite
from ousast.board.crashes import Entry
from ousast.errors import CannotRun
from ousast.probe.build.cache import Say
from ousast.probe.build.manifest import TREE, Harness, Origin
from ousast.probe.corpus import Corpus
from ousast.probe.prober import Prober, Trial
from ousast.probe.recipe import Language, load_recipe
from ousast.probe.replay import Ending
from ousast.probe.runners.detection import language_of_file
from ousast.probe.runners.prober import RunnerProber
from ousast.probe.runners.runner import Runner, runner_for
from ousast.probe.runners.staging import copy_tree
from ousast.sandbox.local import Sandbox
from ousast.source import tree
from ousast.source.index import Index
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
        recipe, runner = load_recipe(target), self._runner()
        self.suite = Suite(self.source, recipe, runner, sandbox)
        self.before: Built | None = None
        self.unbuilt = ""
        try:
            self.before = builds.built(target, recipe, runner, sandbox, say, held)
        except CannotRun as error:
            if finding.reproducer is not None:
                raise
            self.unbuilt = f"The tree does not build even without the patch: {error}"
        self.harness = self._harness()
        self.behaviour = None
        if isinstance(self.before, Prober):
            self.before = builds.observable(self.before, self.scratch())
            first = [self.harness] if self.harness else []
            self.behaviour = Behaviour(self.before, Corpus(target.folder / "corpus"), first)

    def scratch(self) -> Path:
        return self.held.enter_context(self.sandbox.scratch_folder())

    def _runner(self) -> Runner | None:
        item = self.finding.item
        if isinstance(item, Entry):
            return runner_for(self.target, item.harness) if item.origin is Origin.RUNNER else None
        if item.file.endswith(tree.C_FAMILY):
            return None
        own = runner_for(self.target)
        return own if own and own.language is Language.CUSTOM else runner_for(self.target, language_of_file(item.file))

    def _harness(self) -> Harness | None:
        """A clean run after the patch means something only if the run before it crashes."""
        before, finding = self.before, self.finding
        if not before or finding.reproducer is None:
            return next(iter(before.fair), None) if before else None
        own = [harness for harness in before.harnesses if harness.name == finding.harness]
        for trial in chain(*before.run([finding.reproducer] * finding.tries, own or before.fair)):
            if crash := variants.fault(trial, before):
                self.finding = finding._replace(signature=crash.signature)
                return trial.harness
        raise CannotRun(f"{finding.item.id} does not reproduce on the tree as it is now. Is it patched already?")


class Candidate:
    """One patch on its way through the gates."""

    def __init__(self, gates: Gates, text: bytes) -> None:
        self.text = text
        self.checks: list[Check] = []
        self._gates = gates
        self._folder = gates.scratch()
        self._copy = Target(Workspace(self._folder), gates.target.name, self._folder / "source")
        self._changes: Changes = {}
        self._after: Built | None = None

    @property
    def failure(self) -> Check | None:
        return next((check for check in self.checks if check.outcome is Outcome.FAILED), None)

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
            self.checks.append(Check(gate, Outcome.NOT_RUN, "An earlier gate failed."))
            return
        self._gates.say(f"Gate: {gate}")
        try:
            self.checks.append(Check(gate, Outcome.PASSED, step()))
        except Refuted as why:
            self.checks.append(Check(gate, Outcome.FAILED, str(why).strip()))
        except Unchecked as why:
            self.checks.append(Check(gate, Outcome.NOT_RUN, str(why).strip()))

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
        drivers = {one.unit.file.removeprefix(TREE) for one in harnesses if one.origin is Origin.TREE}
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
        if isinstance(before, Prober):
            self._after = builds.rebuilt(before, self._changes, self._folder / "build")
            item = self._gates.finding.item
            if not isinstance(item, Entry) and not item.file.endswith(tree.C_FAMILY):
                raise Unchecked(f"The C and C++ build, but nothing builds or parses {item.file}.")
            return "With the drivers and flags of the old build."
        self._after = builds.restaged(before, self._copy, self._gates.held)
        assert isinstance(self._after, RunnerProber)
        builds.check_syntax(self._after, self._changes)
        return f"For the {before.runner.language} runner."

    def _reproduce(self) -> str:
        reproducer, harness = self._gates.finding.reproducer, self._gates.harness
        if reproducer is None or not (self._after and harness):
            raise Unchecked(_NO_REPRODUCER)
        trials = [trial for (trial,) in self._after.run([reproducer] * self._gates.finding.tries, [harness])]
        trial = min(trials, key=lambda one: one.execution.clean)
        if crash := variants.fault(trial, self._after):
            raise Refuted(f"The reproducer ends in {variants.describe(crash)}.")
        if trial.crash and variants.is_no_refusal(trial.crash):
            raise Refuted(f"The reproducer ends in {variants.describe(trial.crash)}: {trial.detail}")
        if trial.execution.ending is not Ending.EXITED:
            raise Refuted(f"The reproducer does not run to its end: {trial.detail or 'a signal stops it'}.")
        return f"It is turned away: {trial.detail or trial.crash.kind}" if trial.crash else "It runs clean."

    def _compare(self) -> str:
        if not (self._gates.behaviour and isinstance(self._after, Prober)):
            raise Unchecked("Only a sanitizer build of C or C++ has a corpus of old inputs.")
        return self._gates.behaviour.compare(self._after, self._changes)

    def _fuzz(self) -> str:
        gates, after = self._gates, self._after
        if gates.finding.reproducer is None:
            raise Unchecked("There is no reproducer to start from.")
        if not (isinstance(gates.before, Prober) and isinstance(after, Prober) and gates.harness):
            raise Unchecked("A runner's testcase is a program, which cannot be mutated.")
        words = Index(gates.target).literals()
        try:
            return variants.search(gates.finding, gates.before, after, gates.harness, words, self._folder / "corpus")
        except CannotRun as error:
            raise Unchecked(str(error)) from error
