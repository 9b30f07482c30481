"""Works out, once an audit's Tasks have ended, what was examined and what keeps the audit from passing `--fail-on`."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ousast.audit.context import AuditContext
from ousast.audit.plan import BUILD, CANDIDATES, FUZZ
from ousast.coverage import obstacles
from ousast.coverage.figures import Coverage
from ousast.coverage.native_survey import NativeSurvey
from ousast.coverage.obstacles import ChangedCode, Obstacle, exclusion, some_of
from ousast.coverage.product import NATIVE, TESTS, Product, ProductFile
from ousast.findings.results import Results
from ousast.models.jobs import PASSES, ModelJob
from ousast.models.ledger import LaunchBill
from ousast.report.examination import ENTERED_PERCENT, Examination
from ousast.runners.measured import FileLines, LeadOutcome, LeadRun, Measured

_NEXT_TO_NOTHING_PERCENT = 5
_MARGIN = 0.8
"""The `min_coverage` that ousast suggests is this fraction of the measured coverage, which varies between runs."""
_MOST_PATTERNS = 6
_ELSEWHERE = "code for other platforms or configurations"


def examine(
    context: AuditContext, results: Results, native: NativeSurvey | None, unbuilt: Obstacle | None
) -> Examination:
    """Return what the audit examined. `native` is None if no C or C++ was built, and `unbuilt` then says why."""
    if not context.product:
        return Examination(failure="Nothing was examined: the run ended before the source had been read.")
    return _Examiner(context, context.product, native, unbuilt).examination(results)


class _Examiner:
    def __init__(
        self, context: AuditContext, product: Product, native: NativeSurvey | None, unbuilt: Obstacle | None
    ) -> None:
        self._context = context
        self._product = product
        self._native = native
        self._unbuilt = unbuilt
        self._min_coverage = context.settings.min_coverage
        self._set_aside = {TESTS: native.drivers, _ELSEWHERE: native.elsewhere} if native else {}
        measured = _united([native.measured if native else {}, *(measure() for measure in context.measurers)])
        counted = product.files.keys() - {path for paths in self._set_aside.values() for path in paths}
        lines = [(product.files[path], _lines_of(product.files[path], measured)) for path in sorted(counted)]
        self._coverage = Coverage.of(lines)
        self._c = self._coverage.counts(NATIVE)
        self._is_fuzzing_c = FUZZ in context.plan.tasks and bool(native or unbuilt) and self._c.lines > 0
        self._changed = None
        if context.change and native and self._is_fuzzing_c:
            in_c = [(file, own) for file, own in lines if file.language == NATIVE]
            self._changed = ChangedCode(context.change, in_c, native.measured.keys())
        # A change is held to the share of its own lines.
        self._judged = self._changed.counts if self._changed and self._changed.counts.lines else self._coverage.counts()
        self._is_accepted = self._min_coverage is not None and self._judged.percent >= self._min_coverage

    def examination(self, results: Results) -> Examination:
        found = sorted(
            [*self._obstacles(), *_leads_not_run(results, self._context)], key=lambda one: (-one.lines, not one.is_gap)
        )
        failure = self._why_next_to_nothing(f" {found[0]}" if found else "") or why_model_was_useless(self._context)
        found += self._too_small_a_share()
        return Examination(
            coverage=self._coverage,
            obstacles=found,
            uncounted=self._uncounted(),
            changed=self._changed.counts if self._changed else None,
            failure=failure,
            is_accepted=self._is_accepted,
            acceptance=f"To accept this, put {self._accepting_setting(found)} in {self._context.target.settings_file}.",
        )

    def _obstacles(self) -> Iterator[Obstacle]:
        if self._unbuilt:
            yield self._unbuilt._replace(lines=self._c.lines)
        yield from (Obstacle(sentence, is_gap=True) for sentence in self._context.runner_gaps)
        yield from self._c_passed_over()
        change, broken = self._context.change, self._context.broken_by_change
        for obstacle in (*obstacles.unread(self._product), *(self._native.obstacles if self._native else ())):
            if not change:
                yield obstacle
            elif touched := [path for path in obstacle.paths if path in broken or change.touches(path)]:
                yield obstacle._replace(paths=touched)
            else:
                yield obstacle._replace(is_gap=False)
        if self._changed:
            yield from self._changed.obstacles()

    def _c_passed_over(self) -> Iterator[Obstacle]:
        """Yield an obstacle if the C and C++ were not built because the settings name another runner."""
        context, runner = self._context, self._context.settings.runner
        if runner.is_given and BUILD in context.plan.tasks and self._c.lines and not (self._native or self._unbuilt):
            what = "The C and C++ code was not built, since [runner] names a `language` or a `command`."
            paths = [file.file for file in self._coverage.files if file.language == NATIVE]
            is_asked_about = not context.change or any(map(context.change.touches, paths))
            # A command of the user's own may well run the C.
            yield Obstacle(what, "Remove that setting.", self._c.lines, paths, is_asked_about and not runner.command)

    def _uncounted(self) -> dict[str, list[str]]:
        """Return the files that do not count as product code, grouped by the reason, such as being tests.

        With --since, only changed files are named.
        """
        change, by_role = self._context.change, defaultdict[str, list[str]](list)
        for role, paths in (*self._product.uncounted.items(), *self._set_aside.items()):
            by_role[role] += [path for path in paths if not change or (not path.endswith("/") and change.touches(path))]
        return {role: paths for role, paths in by_role.items() if paths}

    def _too_small_a_share(self) -> Iterator[Obstacle]:
        if self._context.change or self._is_accepted:
            return
        if self._min_coverage is not None:
            what = f"Too few lines ran: {self._judged.share}, where `min_coverage` asks for {self._min_coverage:g}%."
            yield Obstacle(what, is_gap=True)
        elif self._is_fuzzing_c and self._c.percent < ENTERED_PERCENT:
            what = f"Too few lines of C and C++ ran: {self._c.share}, where --fail-on asks for {ENTERED_PERCENT}%."
            yield Obstacle(what, is_gap=True)

    def _accepting_setting(self, found: Iterable[Obstacle]) -> str:
        gaps = [one for one in found if one.is_gap]
        patterns = list(dict.fromkeys(path for gap in gaps for path in gap.paths))
        if all(gap.paths for gap in gaps) and len(patterns) <= _MOST_PATTERNS:
            return exclusion(patterns)
        return f"`min_coverage = {math.floor(_MARGIN * self._judged.percent)}`"

    def _why_next_to_nothing(self, cause: str) -> str:
        """Return a sentence if the audit examined next to nothing, and otherwise an empty text."""
        context, c, lines = self._context, self._c, self._coverage.counts().lines
        is_mostly_c = 2 * c.lines >= lines
        if self._unbuilt and (is_mostly_c or not self._is_accepted):
            return f"{'Nothing was' if c.lines == lines else 'The C and C++ code was not'} examined. {self._unbuilt}"
        is_tiny = c.percent < _NEXT_TO_NOTHING_PERCENT and not (context.change or self._is_accepted)
        if self._is_fuzzing_c and is_mostly_c and (is_tiny or not c.lines_reached):
            return f"Next to nothing was examined: {c.share} of {c.lines:,} lines ran.{cause}"
        if CANDIDATES in context.plan.tasks and BUILD not in context.plan.tasks:
            if context.leads is None:
                return "Nothing was examined: the time ran out before the code was traced. Raise --wall."
            if not (self._product.files.keys() - self._product.unread.keys() or context.plan.sarif):
                cause = cause or " The summary says what each file was taken for."
                return f"Nothing was examined: no product code could be read.{cause}"
        return ""


def _united(parts: Iterable[Measured]) -> dict[str, FileLines]:
    united: dict[str, FileLines] = {}
    for path, lines in (item for part in parts for item in part.items()):
        known = united.get(path)
        united[path] = FileLines({*known.code, *lines.code}, {*known.reached, *lines.reached}) if known else lines
    return united


def _lines_of(file: ProductFile, measured: Measured) -> FileLines:
    if not (lines := measured.get(file.path)):
        return FileLines(set(file.lines), set())
    excluded = {at for one in file.excluded for at in range(one.first_line, one.last_line + 1)}
    return FileLines(lines.code - excluded, lines.reached - excluded) if excluded else lines


def _leads_not_run(results: Results, context: AuditContext) -> Iterator[Obstacle]:
    """Yield an obstacle for the leads whose lines never ran, one for each reason. Judged leads are left out."""
    groups: dict[LeadRun, list[str]] = defaultdict(list)
    change = context.change
    for lead in Results(context.target, context.board).unjudged:
        run = results.lead_runs.get(lead.id)
        if run and run.outcome is LeadOutcome.NEVER_RAN:
            is_asked_about = results.scope is None or lead.id in results.scope
            if is_asked_about or (change and run.is_unloadable and change.touches(lead.file)):
                groups[run].append(f"{lead.file}:{lead.function}")
    for run, places in sorted(groups.items(), key=lambda group: -len(group[1])):
        patterns = list(dict.fromkeys(places))
        subject = f"{len(places)} leads" if places[1:] else "The lead"
        yield Obstacle(f"{subject} in {some_of(patterns)} never ran: {run.why}.", run.advice, 0, patterns, is_gap=True)


_MAIN_JOBS = (ModelJob.AGENTS, *PASSES)
_STOPPED = ("budget", "interrupted", "wall")
_USABLE = ("judged", "crash", "closed", "stalled", "rolled_over", "built", "gave_up")
_CAUSES = {
    "error": "the provider failed",
    "interrupted": "no answer came before the time ran out",
    "wall": "the time ran out",
    "budget": "the budget allowed too little",
    "refused": "it refused",
    "cut_off": "its replies were cut off",
    "overflow": "its context is too small",
}
_ADVICE = "`ousast plane status latest --units` lists its launches."


def why_model_was_useless(context: AuditContext) -> str:
    """Return a sentence if the model was asked and never gave a usable answer, and otherwise an empty text."""
    if not context.model_plan or context.model_plan.replaying:
        return ""
    units = context.run.ledger.units(with_unsettled=False)
    # A cheap model's triage does not make up for a main model that never answers.
    main = [unit for unit in units if unit.task in _MAIN_JOBS and unit.record.outcome != "budget"]
    asked = main or [unit for unit in units if unit.task in (*_MAIN_JOBS, ModelJob.TRIAGE, ModelJob.RECIPE)]
    was_at_work = any(unit.record.outcome in _STOPPED and unit.record.turns for unit in units)
    if not asked or was_at_work or any(map(_is_usable, asked)):
        return ""
    outcome, _ = Counter(unit.record.outcome for unit in asked).most_common(1)[0]
    cause = _CAUSES.get(outcome, "its replies did not do what was asked")
    return f"The model {asked[0].model} never gave a usable answer: {cause}. {_ADVICE}"


def _is_usable(unit: LaunchBill) -> bool:
    record = unit.record
    # An agent's session has a second turn only after a tool was called.
    used_a_tool = unit.task == ModelJob.AGENTS and record.turns > 1
    return record.outcome in _USABLE or used_a_tool or record.probes > 0 or bool(record.findings)
