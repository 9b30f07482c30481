"""`ousast probe`, and the probe service that other commands open too."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

from ousast.cards.cards import Card
from ousast.cards.closing import Closings, probe_for_card
from ousast.cards.manual_claims import at_work, runner_of_held_card
from ousast.cli.options import (
    DEFAULT_AGENT,
    AgentOption,
    JsonOption,
    SandboxOption,
    SettingsOption,
    TargetOption,
    WorkspaceOption,
)
from ousast.cli.output import print_json, print_lines, warn
from ousast.cli.targets import sandbox_for, target_to_run
from ousast.errors import CannotRun, UsageError
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeRequest, ProbeService, open_probes
from ousast.findings.verdict import Verdict, VerdictKind
from ousast.intake import TESTCASE, read_bytes
from ousast.runners import registry
from ousast.runners.harness import NATIVE
from ousast.workspace import Target

_SHOWN_FRAMES = 6
_FILES_AT_ONCE = 32
_MINIMISING_SECONDS = 1.5


def probe(
    *testcases: Annotated[Path, "Files to give to the target as input."],
    target: TargetOption = None,
    settings: SettingsOption = None,
    harness: Annotated[
        str | None, "The harness to run, or a language such as python. Default: every harness that fits."
    ] = None,
    want: Annotated[str | None, "Say whether the input reaches this function or FILE:LINE."] = None,
    confirm: Annotated[bool, "Run a crash five more times, then minimise and file it, and close its card."] = False,
    agent: AgentOption = DEFAULT_AGENT,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Run inputs against the target, and report what each one did.

    C and C++ run under sanitizers. The exit status is 1 if a testcase crashes.
    """
    for path in testcases:
        if not path.exists() or path.is_dir():
            raise UsageError(f"The testcase {path} is not a file.")
    outcomes: set[VerdictKind] = set()
    chosen = target_to_run(target, workspace, settings)
    language = None if harness else registry.language_of_testcases(testcases)
    if harness:
        runner: str | None = registry.runner_for_harness(chosen, harness)
    elif language and registry.takes_its_own_scripts(chosen, language):
        runner = language
    else:
        runner = runner_of_held_card(chosen, agent)
    with probes_for(chosen, sandbox, runner=runner) as probes, at_work(probes, agent) as card:
        if language and probes.runner.name == NATIVE and language in registry.languages_in(chosen.source):
            warn(f"These testcases go to the C and C++ as data. To run them as programs, add --harness {language}.")
        request = ProbeRequest(Finder("probe", minimising_seconds=_MINIMISING_SECONDS), harness, want, confirm)
        for start in range(0, len(testcases), _FILES_AT_ONCE):
            outcomes |= _probe_files(probes, testcases[start : start + _FILES_AT_ONCE], request, card, agent, json)
    if VerdictKind.CRASH in outcomes:
        return 1
    return CannotRun.exit_status if VerdictKind.ERROR in outcomes else 0


def probes_for(
    target: Target, sandbox: str, *, runner: str | None = None, needs_harness: bool = True
) -> AbstractContextManager[ProbeService]:
    """Open the target's probe service in the sandbox that `--sandbox` names."""
    return open_probes(target, sandbox_for(target, sandbox), warn, runner=runner, needs_harness=needs_harness)


def _probe_files(
    probes: ProbeService, paths: Sequence[Path], request: ProbeRequest, card: Card | None, agent: str, json: bool
) -> set[VerdictKind]:
    known = probes.crashes.finding_ids()
    verdicts = probe_for_card(probes, [read_bytes(path, TESTCASE) for path in paths], request, card)
    for path, verdict in zip(paths, verdicts, strict=True):
        if json:
            print_json({"testcase": path, **verdict._asdict()})
        else:
            print_lines(_lines(path, verdict, is_known=verdict.signature in known))
        if request.confirm and verdict.verdict is VerdictKind.CRASH:
            closed = Closings(probes.board).credit(agent, probes.crashes.get(str(verdict.signature)), verdict.frames)
            if closed and not json:
                print_lines([f"  closes card {closed.id}"])
    return {verdict.verdict for verdict in verdicts}


def _lines(path: Path, verdict: Verdict, *, is_known: bool) -> Iterator[str]:
    yield f"{path}: {verdict.describe(_SHOWN_FRAMES)}" + (f" [harness {verdict.harness}]" if verdict.kind else "")
    if verdict.new_edges is not None:
        yield f"  new edges: {verdict.new_edges} (that no earlier input had reached)"
    if verdict.bundle:
        yield f"  already filed in {verdict.bundle}" if is_known else f"  filed in {verdict.bundle}"
    elif verdict.verdict is VerdictKind.CRASH:
        yield "  not filed yet: add --confirm"
