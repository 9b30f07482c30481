"""What a card says about its route: the harness, the path, the guards in the way and the nearest input."""

from itertools import pairwise

from ousast.cards.brief import CALL_OR_MACRO, WHOLE_FUNCTION_LINES, Brief, spelled
from ousast.cards.draft import CardContext
from ousast.cards.routes import CallRoute, way_in
from ousast.runners.crash import TREE
from ousast.runners.native.libfuzzer import has_knobs
from ousast.runners.runner import Origin
from ousast.source.caps import clip
from ousast.source.guards import Guard

_DRIVER_TOKENS = 700
_GUARD_TOKENS = 350
_LONGEST_PATH = 400
_SHOWN_GUARDS = 8
_SHOWN_CALLERS = 3
_KNOBS_EXPLAINED = (
    " Flags are 0, unless it starts with b'\\xf0KNB', two little-endian 32-bit flag words"
    " and 8 bytes that choose options."
)


class Directions:
    def __init__(self, context: CardContext, route: CallRoute) -> None:
        self._runner = context.admission.runner
        self._codebase = codebase = context.codebase
        self._route = route
        self._way_in = way_in(codebase, context.frontier, route)
        self._gate, *self._beyond = route.onward
        is_blocked = self._beyond or route.line < self._gate.last_line
        callee = route.onward[:2][-1].name
        self._guards = codebase.guards(self._gate, route.line, callee)[-_SHOWN_GUARDS:] if is_blocked else []

    def summarise(self, brief: Brief) -> None:
        harness, reached, name = self._route.approach
        self._feeding(brief)
        brief.say("Path: " + clip(" > ".join(step.name for step in (*self._way_in, *self._beyond)), _LONGEST_PATH))
        heading = f"Guards in {self._gate.name} before line {self._route.line}:"
        brief.listing(heading, (f"  {guard.line} {guard.text}" for guard in self._guards), _GUARD_TOKENS)
        if (data := self._runner.corpus.find(harness, name)) is not None:
            brief.say(f"This input gets as far as line {reached} of {self._gate.name}: {spelled(data)}")

    def show_gate(self, brief: Brief) -> None:
        if self._beyond:
            brief.code(self._gate, self._route.line, WHOLE_FUNCTION_LINES * 2 // 3)
        brief.definitions(_named_in(self._guards))

    def show_callers(self, brief: Brief) -> None:
        """An input may have passed a caller's checksum by luck, and any change to it must pass again."""
        steps = [*pairwise(self._route.onward)][1:] + [*pairwise(self._way_in)][::-1]
        for caller, callee in steps[:_SHOWN_CALLERS]:
            if caller.name != "main" and caller.last_line - caller.first_line <= WHOLE_FUNCTION_LINES / 2:
                brief.code(caller)
                line = next(call.line for call in self._codebase.callers(callee) if call.caller == caller)
                brief.definitions(_named_in(self._codebase.guards(caller, line, callee.name)))

    def _feeding(self, brief: Brief) -> None:
        harness, build = self._route.approach.harness, self._runner.build
        file, opening = harness.unit.file.removeprefix(TREE), f"Harness {harness.name}:"
        if harness.origin is Origin.PROGRAM:
            brief.say(f"{opening} runs `{' '.join(harness.arguments)} <input` ({file}), where `input` is the testcase.")
        elif harness.origin is Origin.TREE:
            brief.say(f"{opening} the libFuzzer driver {file}.")
        elif harness.origin is Origin.MODEL:
            source = (build.folder / file).read_text(errors="replace")
            brief.listing(f"{opening} a driver that an agent added.", source.splitlines(), _DRIVER_TOKENS)
        else:
            brief.say(f"{opening} gives the testcase to {harness.entry}.{_KNOBS_EXPLAINED * has_knobs(build, harness)}")


def _named_in(conditions: list[Guard]) -> list[str]:
    """The functions and macros in these guards, the nearest first."""
    return CALL_OR_MACRO.findall(" ".join(guard.text for guard in reversed(conditions)))
