"""Finds a way for an input to get to a draft's function, and describes that way on the card."""

from collections import deque
from collections.abc import Callable, Container, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ousast.cards.brief import CALL_OR_MACRO, LINE_WIDTH, WHOLE_FUNCTION_LINES, Brief, quoted_input
from ousast.cards.draft import Capability, CardContext, CardDraft
from ousast.cards.frontier import Approach, Frontier
from ousast.runners.crash import TREE
from ousast.runners.native.build.manifest import Build, NativeHarness
from ousast.runners.native.libfuzzer import has_knobs
from ousast.runners.oracles.markers import MARKER
from ousast.runners.runner import Delivery, Origin
from ousast.source.c.guards import Guard
from ousast.source.caps import clip
from ousast.source.facts import Call, Function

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
    """A function that adds the way, and the draft's own evidence, to the card's text."""
    preface: str = ""
    """A line that follows the card's request."""


class _Route(NamedTuple):
    approach: Approach
    onward: list[Function]
    """The calls from the last function that the harness enters to the wanted one."""
    line: int
    """The line that has to run in the first of those functions."""


def directions_to(
    context: CardContext, draft: CardDraft, blocked: Container[str], *, asks_for_driver: bool
) -> Directions | None:
    """Return the best way to the draft's function through a harness that is not `blocked`, if there is one."""
    if asks_for_driver:
        return Directions("", draft.show)
    if Capability.EDGES not in context.capabilities:
        return None if context.runner.name in blocked else _by_testcase(context, draft)
    function = draft.function
    for route in _routes(context.frontier, function, draft.line or function.last_line, draft.blocked_call):
        if (harness := route.approach.harness.name) not in blocked:
            return Directions(harness, partial(_show_route, context, draft, route))
    if draft.has_strong_evidence and context.is_public(function):
        return Directions("", partial(_ask_for_driver, context.interface.by_definition[function].include, draft))
    return None


def _ask_for_driver(header: str, draft: CardDraft, brief: Brief) -> None:
    brief.say(_NO_ROUTE.format(header=header))
    draft.show(brief)


def _by_testcase(context: CardContext, draft: CardDraft) -> Directions | None:
    """Return the way from a public function, which a testcase can call directly."""
    language, path = context.language, [draft.function]
    if not draft.stands_alone and language.delivery is Delivery.SCRIPT:
        public_path = _public_path(context, draft.function)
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
        for caller, callee in [*pairwise(path)][::-1][:_SHOWN_CALLERS]:
            line = next(call.line for call in context.codebase.callers(callee) if call.caller == caller)
            brief.code(caller, line, WHOLE_FUNCTION_LINES // 2)
        brief.callees(context.codebase.callees(draft.function))

    hint = clip(language.import_hint(context.runner.tree, path[0].file), LINE_WIDTH)
    return Directions(language.name, show, f"A testcase is {language.testcase_description}. {hint}".strip())


def _public_path(context: CardContext, function: Function) -> list[Function]:
    """Return the shortest chain of calls from a function that a testcase can import, or an empty list."""
    codebase = context.language_code
    chains, seen = deque([[function]]), {function}
    while chains and len(seen) < _MOST_CALLERS:
        chain = chains.popleft()
        if codebase.is_exported(chain[0]) and context.language.is_importable(chain[0].file):
            return chain
        for call in codebase.callers(chain[0]):
            if call.caller not in seen and call.caller in codebase.routines:
                seen.add(call.caller)
                chains.append([call.caller, *chain])
    return []


def _routes(frontier: Frontier, function: Function, line: int, blocked_call: Call | None) -> Iterator[_Route]:
    """Yield the routes from code that a harness has entered to the function's line, the shortest first."""
    waiting, seen = deque([([function], line)]), {function}
    if blocked_call:
        waiting.append(([blocked_call.caller, function], blocked_call.line))
    while waiting and len(seen) < _MOST_CALLERS:
        chain, at = waiting.popleft()
        if chain[0] in frontier.entered:
            yield from (_Route(approach, chain, at) for approach in frontier.approaches(chain[0], at))
            continue
        for call in frontier.codebase.callers(chain[0]):
            if call.caller not in seen and call.caller in frontier.blocks:
                seen.add(call.caller)
                waiting.append(([call.caller, *chain], call.line))


def _way_in(frontier: Frontier, harness: NativeHarness, function: Function) -> list[Function]:
    """Return the shortest chain of calls from the harness's entry to the function, or else the longest one found."""
    chains, seen = deque([[function]]), {function}
    while True:
        chain = chains.popleft()
        for call in frontier.codebase.callers(chain[0]):
            if frontier.enters(harness, call.caller) and call.caller not in seen:
                seen.add(call.caller)
                chains.append([call.caller, *chain])
        if chain[0].name == harness.entry or not chains:
            return chain


def _show_route(context: CardContext, draft: CardDraft, route: _Route, brief: Brief) -> None:
    """Show the harness, the path, the guards in the way and the nearest input, and then the code."""
    frontier, codebase = context.frontier, context.frontier.codebase
    harness, line_reached, input_name = route.approach
    last_entered, *beyond = route.onward
    way_in = _way_in(frontier, harness, last_entered)
    guards: list[Guard] = []
    if beyond or route.line < last_entered.last_line:
        guards = codebase.guards(last_entered, route.line, (beyond[0] if beyond else last_entered).name)
        guards = guards[-_SHOWN_GUARDS:]

    _show_harness(harness, context.native.build, brief)
    brief.say(_path_line([*way_in, *beyond]))
    heading = f"Guards in {last_entered.name} before line {route.line}:"
    brief.listing(heading, (f"  {guard.line} {guard.text}" for guard in guards), _GUARD_TOKENS)
    if (data := context.native.corpus.find(harness, input_name)) is not None:
        brief.say(f"This input gets as far as line {line_reached} of {last_entered.name}: {quoted_input(data)}")
    draft.show(brief)
    if beyond:
        brief.code(last_entered, route.line, WHOLE_FUNCTION_LINES * 2 // 3)
    brief.definitions(_named_in(guards))
    brief.macros(draft.function)

    # An input may have passed a caller's checksum by luck, and any change to the input must pass it again.
    steps = [*pairwise(beyond), *reversed([*pairwise(way_in)])]
    for caller, callee in steps[:_SHOWN_CALLERS]:
        if caller.name != "main" and caller.last_line - caller.first_line <= WHOLE_FUNCTION_LINES / 2:
            brief.code(caller)
            line = next(call.line for call in codebase.callers(callee) if call.caller == caller)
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


def _path_line(path: list[Function]) -> str:
    return "Path: " + clip(" > ".join(step.name for step in path), _LONGEST_PATH)


def _named_in(guards: list[Guard]) -> list[str]:
    """Return the functions and macros that these guards use, those of the nearest guard first."""
    return CALL_OR_MACRO.findall(" ".join(guard.text for guard in reversed(guards)))
