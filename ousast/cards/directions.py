"""Finds how an input can get to the function that a card is about, and writes that route into the card's text."""

import math
from collections import deque
from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ousast.cards.brief import CALL_OR_MACRO, LINE_WIDTH, WHOLE_FUNCTION_LINES, Brief, quoted_input
from ousast.cards.codebase import Codebase
from ousast.cards.draft import Capability, CardContext, CardDraft
from ousast.cards.frontier import Approach, Frontier
from ousast.runners.crash import TREE
from ousast.runners.harness import Delivery, Origin
from ousast.runners.native.build.manifest import Build, NativeHarness
from ousast.runners.native.libfuzzer import has_knobs
from ousast.runners.oracles.markers import MARKER
from ousast.source.c.guards import Guard
from ousast.source.caps import clip
from ousast.source.facts import Function

MARKERS_EXPLAINED = (
    f"Dangerous calls are watched and stopped. Make the harmless word {MARKER} a command of its own, {MARKER}(0) in"
    f" SQL or code, ../{MARKER} in a path, the host {MARKER}.invalid, or a property of a prototype."
)

_MOST_CALLERS = 200
_DRIVER_TOKENS = 700
_GUARD_TOKENS = 350
_LONGEST_PATH = 400
_SHOWN_GUARDS = 8
_SHOWN_CALLERS = 3
_NO_ROUTE = 'No harness leads here. Call it from a driver, with add_driver: #include "{header}".'
_KNOBS_EXPLAINED = (
    " Flags are 0, unless it starts with b'\\xf0KNB', two little-endian 32-bit flag words"
    " and 8 bytes that choose options."
)


class Directions(NamedTuple):
    harness: str
    """The harness's name, which is empty if the agent has to write a driver."""
    show: Callable[[Brief], None]
    """A function that adds the route, and the code that the strategy wants shown, to the card's text."""
    preface: str = ""
    """A line for the card's text, placed right after the sentence that tells the agent what to do."""


class _Step(NamedTuple):
    function: Function
    line: int
    """The line of `function` that has to run. In every step but a path's last, it calls the next step's function."""


_Path = list[_Step]


def directions_to(
    context: CardContext, draft: CardDraft, blocked: Container[str], *, asks_for_driver: bool
) -> Directions | None:
    """Return the best way to the draft's function through a harness that is not `blocked`, if there is one."""
    if asks_for_driver:
        return Directions("", draft.show)
    function = draft.function
    goal = _Step(function, draft.line or function.last_line)
    if Capability.EDGES not in context.capabilities:
        return None if context.runner.name in blocked else _by_testcase(context, draft, goal)
    frontier, starts = context.frontier, [[goal]]
    if call := draft.blocked_call:
        starts.append([_Step(call.caller, call.line), goal])
    for path in _paths(context.codebase, starts, frontier.blocks, stop_at=frontier.entered):
        for approach in frontier.approaches(*path[0]):
            if approach.harness.name not in blocked:
                return Directions(approach.harness.name, partial(_show_route, context, draft, approach, path))
    if draft.has_strong_evidence and context.is_public(function):
        return Directions("", partial(_ask_for_driver, context.interface.by_definition[function].include, draft))
    return None


def _paths(
    codebase: Codebase,
    starts: list[_Path],
    through: Container[Function],
    stop_at: Container[Function] = (),
    most: float = _MOST_CALLERS,
) -> Iterator[_Path]:
    """Yield call paths to one function: first `starts`, and then longer ones, each with one more caller in front.

    Only callers in `through` are added, and a path that begins in `stop_at` is not extended.
    """
    waiting, seen = deque(starts), {starts[0][-1].function}
    while waiting and len(seen) < most:
        path = waiting.popleft()
        yield path
        if path[0].function not in stop_at:
            for call in codebase.callers(path[0].function):
                if call.caller not in seen and call.caller in through:
                    seen.add(call.caller)
                    waiting.append([_Step(call.caller, call.line), *path])


def _ask_for_driver(header: str, draft: CardDraft, brief: Brief) -> None:
    brief.say(_NO_ROUTE.format(header=header))
    draft.show(brief)


def _by_testcase(context: CardContext, draft: CardDraft, goal: _Step) -> Directions | None:
    """Return directions for a language whose testcases need no fuzzing harness, or None if there is no route.

    A testcase that is a script starts at a public function, which it can call directly.
    """
    language, path = context.language, [goal]
    if not draft.stands_alone and language.delivery is Delivery.SCRIPT:
        public_path = _public_path(context, goal)
        if not (public_path or draft.has_strong_evidence):
            return None
        path = public_path or path

    def show(brief: Brief) -> None:
        if draft.stands_alone:
            draft.show(brief)
            return
        if language.oracle:
            brief.say(MARKERS_EXPLAINED)
        if path[1:]:
            brief.say(_path_line(path))
        draft.show(brief)
        for caller, line in [*reversed(path[:-1])][:_SHOWN_CALLERS]:
            brief.code(caller, line, WHOLE_FUNCTION_LINES // 2)
        brief.callees(context.codebase.callees(draft.function))

    hint = clip(language.import_hint(context.runner.tree, path[0].function.file), LINE_WIDTH)
    return Directions(language.name, show, f"A testcase is {language.testcase_description}. {hint}".strip())


def _public_path(context: CardContext, goal: _Step) -> _Path:
    """Return the shortest call path to `goal` from a function that a testcase can import, or an empty list."""
    codebase = context.language_code
    for path in _paths(codebase, [[goal]], codebase.routines):
        first = path[0].function
        if codebase.is_exported(first) and context.language.is_importable(first.file):
            return path
    return []


def _way_in(frontier: Frontier, harness: NativeHarness, goal: _Step) -> _Path:
    """Return the shortest call path from the harness's entry function to `goal`, or else the longest path found."""
    for path in _paths(frontier.codebase, [[goal]], frontier.entered_by(harness), most=math.inf):
        if path[0].function.name == harness.entry:
            break
    return path


def _show_route(context: CardContext, draft: CardDraft, approach: Approach, onward: _Path, brief: Brief) -> None:
    """Add to the card the harness, the call path, the conditions to pass, the input that came nearest, and the code.

    `onward` is the call path from the last function that the harness enters to the card's function.
    """
    frontier, codebase = context.frontier, context.frontier.codebase
    harness, line_reached, input_name = approach
    (last_entered, wanted_line), *beyond = onward
    way_in = _way_in(frontier, harness, onward[0])
    guards: list[Guard] = []
    if beyond or wanted_line < last_entered.last_line:
        guards = codebase.guards(last_entered, wanted_line, (beyond[0].function if beyond else last_entered).name)
        guards = guards[-_SHOWN_GUARDS:]

    _show_harness(harness, context.native.build, brief)
    brief.say(_path_line([*way_in, *beyond]))
    heading = f"Guards in {last_entered.name} before line {wanted_line}:"
    brief.listing(heading, (f"  {guard.line} {guard.text}" for guard in guards), _GUARD_TOKENS)
    if (data := context.native.corpus.find(harness, input_name)) is not None:
        brief.say(f"This input gets as far as line {line_reached} of {last_entered.name}: {quoted_input(data)}")
    draft.show(brief)
    if beyond:
        brief.code(last_entered, wanted_line, WHOLE_FUNCTION_LINES * 2 // 3)
    brief.definitions(_named_in(guards))
    brief.macros(draft.function)

    # An input may have passed a caller's checksum by luck, and any change to the input must pass it again.
    steps = [*pairwise(beyond), *reversed([*pairwise(way_in)])]
    for (caller, line), (callee, _) in steps[:_SHOWN_CALLERS]:
        if caller.name != "main" and caller.last_line - caller.first_line <= WHOLE_FUNCTION_LINES / 2:
            brief.code(caller)
            brief.definitions(_named_in(codebase.guards(caller, line, callee.name)))
    brief.types(draft.function)
    brief.callees(one for one in codebase.callees(draft.function) if one not in frontier.entered)


def _show_harness(harness: NativeHarness, build: Build, brief: Brief) -> None:
    file, opening = harness.unit.file.removeprefix(TREE), f"Harness {harness.name}:"
    if harness.origin is Origin.PROGRAM:
        brief.say(f"{opening} runs `{' '.join(harness.arguments)} <input` ({file}), where `input` is the testcase.")
    elif harness.origin is Origin.TREE:
        brief.say(f"{opening} the libFuzzer driver {file}.")
    elif harness.origin is Origin.MODEL:
        source = (build.folder / file).read_text(errors="replace")
        brief.listing(f"{opening} a driver that an agent added.", source.splitlines(), _DRIVER_TOKENS)
    else:
        knobs = _KNOBS_EXPLAINED if has_knobs(build, harness) else ""
        brief.say(f"{opening} gives the testcase to {harness.entry}.{knobs}")


def _path_line(path: _Path) -> str:
    return "Path: " + clip(" > ".join(step.function.name for step in path), _LONGEST_PATH)


def _named_in(guards: list[Guard]) -> list[str]:
    """Return the names of the functions and macros that these conditions use, those of the last condition first."""
    return CALL_OR_MACRO.findall(" ".join(guard.text for guard in reversed(guards)))
