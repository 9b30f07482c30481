"""Keeps every core fuzzing, for all the runners of a tree, and has each input that seems to crash confirmed at once."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from ousast.errors import Cancelled, CannotRun
from ousast.findings.filing import FUZZER, Finder
from ousast.findings.probes import ProbeService
from ousast.fuzz.schedule import FuzzTurn, HarnessProgress, Schedule
from ousast.runners import registry
from ousast.runners.fuzzer import Fuzzer, FuzzOptions, Suspect
from ousast.runners.harness import NATIVE, Harness
from ousast.runners.runner import Runner, Trial
from ousast.sandbox.parallel import cores
from ousast.text import Say

_MOST_TURNS_AT_ONCE = 4096
_SIGHTINGS_AFTER_A_CHANGE = 16
_TURNS_TO_GET_GOING = 3
_MOST_SUSPECTS = 100
_IDLE_SECONDS = 0.2
_MINIMISING_SECONDS = (0.5, 10.0)
_SHARE_FOR_HANGS = 0.03

Opener = Callable[[], ProbeService | None]
"""A function that builds the target for one runner and returns its probe service, or None if the build fails."""


class Campaign:
    """The fuzzing of one audit.

    Fuzzers may run on a cluster, but crashes are always confirmed on this machine, so no finding depends on trusting a
    remote worker.
    """

    def __init__(self, run: str, options: FuzzOptions, lines_of: Callable[[Runner], int] = lambda _: 1) -> None:
        """`lines_of` counts a runner's lines of code. A runner with more code gets more of the fuzzing time."""
        self.notes: list[str] = []
        self.suspects: dict[Harness, set[bytes]] = defaultdict(set)
        """Each harness's crashing inputs, kept only when the audit is of a code change.

        Some of them may reach an old bug through the changed code.
        """
        self.has_ended = False
        self._options = options
        self._finder = Finder(FUZZER, run)
        self._schedule = Schedule()
        self._services: dict[Fuzzer, ProbeService] = {}
        self._lines_of = lines_of
        self._prepared: set[Fuzzer] = set()
        self._unopened: list[Opener] = []
        self._adding = threading.Lock()
        self._broken: set[Harness] = set()
        self._cores_for_confirming = threading.Semaphore(cores())
        self._sightings = Counter[object]()
        self._next_hang = 0.0

    def add(self, probes: ProbeService) -> Fuzzer:
        runner = probes.runner
        fuzzer: Fuzzer = registry.load(registry.RUNNERS[runner.name].fuzzer)(runner, self._options)
        has_changed = any(runner.covers(function.file) for function in self._options.changed)
        self._schedule.add(fuzzer, self._lines_of(runner), has_changed=has_changed)
        with self._adding:
            self._services = {**self._services, fuzzer: probes}  # Other threads may be reading the old one.
        return fuzzer

    def add_later(self, opener: Opener) -> None:
        """Queue a runner that is not built yet. `run` builds it while the other runners are already being fuzzed."""
        self._unopened.append(opener)

    def run(self, deadline: float, ending: threading.Event, say: Say = lambda _: None) -> None:
        """Fuzz until `deadline`, or until `ending` is set.

        It ends sooner if every fuzzer is of a kind that stops when its coverage stops growing, and all have stopped.
        """
        # Minimising takes its time from fuzzing, which a short audit cannot spare.
        least, most = _MINIMISING_SECONDS
        minimising_seconds = min(max((deadline - time.monotonic()) / 100, least), most)
        self._finder = self._finder._replace(minimising_seconds=minimising_seconds)
        with ThreadPoolExecutor(_MOST_TURNS_AT_ONCE) as threads:
            try:
                preparing = {threads.submit(self._prepare, fuzzer, say) for fuzzer in self._services}
                preparing |= {threads.submit(self._open, opener, say) for opener in list(self._unopened)}
                self._hand_out_turns(threads, preparing, deadline, ending)
            except BaseException:
                ending.set()
                self._options.fuzzing.cancel()
                raise
            finally:
                self.has_ended = True
        self.notes += [
            f"The harness {one.harness.name} was not fuzzed: it ends the fuzzer at once, as a call of _exit does."
            for one in self.progress()
            if one.turns >= _TURNS_TO_GET_GOING and not one.executions and not one.fuzzer.ends_when_flat
        ]

    def progress(self) -> list[HarnessProgress]:
        return [one for fuzzer in self._services for one in self._schedule.progress(fuzzer, list(fuzzer.harnesses))]

    @property
    def gaps(self) -> list[str]:
        return [gap for fuzzer in self._services for gap in fuzzer.gaps.values()]

    @property
    def is_busy(self) -> bool:
        """Whether fuzzing has not ended, and a harness is available or still being prepared."""
        return not self.has_ended and (self._is_preparing or any(map(self._offered, self._services)))

    @property
    def has_levelled_off(self) -> bool:
        all_tried = not self._is_preparing and all(one.turns for one in self._in_service())
        return all_tried and self._schedule.has_been_quiet()

    @property
    def was_cut_short(self) -> bool:
        """Whether fuzzing would have gone on with more time."""
        all_flat = all(one.is_flat for one in self._in_service())
        return self._schedule.runs_to_the_wall or self._is_preparing or not all_flat

    @property
    def left_untried(self) -> str | None:
        """Words to complete "The time ran out before ...", or None if everything was tried.

        C and C++ harnesses that were never fuzzed are left out, since the coverage report names them.
        """
        if self._is_preparing:
            return "the fuzzers were built"
        untried = [one for one in self._in_service() if one.fuzzer.ends_when_flat and not one.turns]
        return f"{len(untried)} of the functions had been fuzzed" if untried else None

    @property
    def _is_preparing(self) -> bool:
        return bool(self._unopened) or len(self._prepared) < len(self._services)

    def _offered(self, fuzzer: Fuzzer) -> list[Harness]:
        misuse = self._services[fuzzer].confirmer.misuse
        return [harness for harness in fuzzer.harnesses if harness not in self._broken and not misuse(harness)]

    def _in_service(self) -> list[HarnessProgress]:
        return [one for fuzzer in self._services for one in self._schedule.progress(fuzzer, self._offered(fuzzer))]

    def _hand_out_turns(
        self, threads: Executor, preparing: set[Future[None]], deadline: float, ending: threading.Event
    ) -> None:
        """Start a fuzzing turn whenever the sandbox has room for a job. On a cluster, that room changes over time."""
        running = set(preparing)
        while (is_open := not ending.is_set() and time.monotonic() < deadline) or running:
            turn = None
            if is_open and len(running - preparing) < self._options.fuzzing.width():
                offered = {fuzzer: self._offered(fuzzer) for fuzzer in self._services if fuzzer in self._prepared}
                turn = self._schedule.next_turn(offered, deadline - time.monotonic())
            if turn:
                running.add(threads.submit(self._take, turn))
            elif running:
                ended, running = wait(running, _IDLE_SECONDS, FIRST_COMPLETED)
                for future in ended:
                    future.result()
            elif self._schedule.runs_to_the_wall:
                ending.wait(_IDLE_SECONDS)  # An agent may yet add a driver.
            else:
                return

    def _open(self, opener: Opener, say: Say) -> None:
        with suppress(Cancelled):
            fuzzer = self.add(probes) if (probes := opener()) else None
            self._unopened.remove(opener)
            if fuzzer:
                self._prepare(fuzzer, say)

    def _prepare(self, fuzzer: Fuzzer, say: Say) -> None:
        probes = self._services[fuzzer]
        language = "C and C++" if probes.runner.name == NATIVE else probes.runner.name.capitalize()
        with suppress(Cancelled):
            try:
                probes.confirmer.recheck(hangs=True)
                fuzzer.prepare(partial(self._investigate, probes))
                count = len(fuzzer.harnesses)
                say(f"Fuzzing {count} {'harness' if count == 1 else 'harnesses'} in {language}")
            except CannotRun as error:
                fuzzer.note_failure(f"The {language} code", error)
            self._prepared.add(fuzzer)

    def _take(self, turn: FuzzTurn) -> None:
        fuzzer, harness = turn.progress.fuzzer, turn.progress.harness
        probes, found_a_bug = self._services[fuzzer], False

        def investigate(suspect: Suspect) -> Trial | None:
            nonlocal found_a_bug
            known = probes.crashes.count()
            trial = self._investigate(probes, suspect)
            found_a_bug |= probes.crashes.count() > known
            return trial

        try:
            result = fuzzer.fuzz(harness, turn.style, turn.seconds, investigate)
            self._schedule.settle(turn, result, found_a_bug=found_a_bug)
            fuzzer.tidy_corpus(harness)
        except Cancelled:
            return
        except CannotRun as error:
            self._broken.add(harness)
            fuzzer.note_failure(harness.name, error)

    def _investigate(self, probes: ProbeService, suspect: Suspect) -> Trial | None:
        if suspect.is_slow:
            return self._confirm_if_affordable(probes, suspect)
        if suspect.site is not None and not self._is_due(suspect):
            return None
        if self._options.changed and len(self.suspects[suspect.harness]) < _MOST_SUSPECTS:
            self.suspects[suspect.harness].add(suspect.data)
        return self._confirm(probes, suspect)

    def _is_due(self, suspect: Suspect) -> bool:
        """Count one more crash at this place, and return whether to run its input again to confirm it.

        Every fuzzing turn finds the easy crashes again, so only the 1st, 2nd, 4th, 8th and so on are run. An audit of a
        code change also runs all of the first few.
        """
        self._sightings[key := (suspect.harness, suspect.site)] += 1
        count = self._sightings[key]
        return count.bit_count() == 1 or (bool(self._options.changed) and count < _SIGHTINGS_AFTER_A_CHANGE)

    def _confirm_if_affordable(self, probes: ProbeService, suspect: Suspect) -> Trial | None:
        """Confirm an input that seems to hang, unless hangs have used up their small share of the time.

        The share is limited because each run of a hang takes the whole timeout.
        """
        if (started := time.monotonic()) < self._next_hang:
            return None
        self._next_hang = math.inf
        trial = self._confirm(probes, suspect)
        self._next_hang = started + (time.monotonic() - started) / _SHARE_FOR_HANGS
        return trial

    def _confirm(self, probes: ProbeService, suspect: Suspect) -> Trial:
        with self._cores_for_confirming:
            return probes.confirmer.investigate(suspect.data, suspect.harness, self._finder, insist=not suspect.is_slow)
