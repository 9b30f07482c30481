"""Cards for code that resembles a bug which has been filed."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief, quoted_input
from ousast.cards.draft import CardContext, CardDraft, Drafter, named
from ousast.cards.likeness import Match
from ousast.findings.crashes import FiledCrash
from ousast.runners.harness import Delivery
from ousast.source.facts import Function

_PATTERNS = ((0, 0, 0.9), (3, 1, 0.6), (12, 8, 0.45))
"""The windows of code around a bug's line that are searched for elsewhere.

Each is (lines before, lines after, the least likeness from 0 to 1 that counts as a match).
"""
_LEAST_SHARE_OF_LINE = 0.5
_CARDS_PER_BUG = 4
_TESTCASE_TOKENS = 400
_BUG_LINES = 18
_SHOWN_LINES = 50


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    broken, known = context.broken, context.codebase.look_alikes
    for bug in context.findings:
        if bug.file and bug.line and (home := context.codebase.function_at(bug.file, bug.line)):
            if (home, bug.line) not in known:
                known[home, bug.line] = _look_alikes(context, home, bug.line)
            matches = [match for match in known[home, bug.line] if match.function not in broken]
            for match in matches[:_CARDS_PER_BUG]:
                ask = (
                    f"A bug was filed: {bug.title}. The code near line {match.line} of {named(match.function)}"
                    " resembles it. See whether it has the same flaw."
                )
                show = partial(_show, context, bug, home, match)
                yield CardDraft(
                    match.function,
                    10 * match.share,
                    ask,
                    show,
                    about=home.name,
                    line=match.line,
                    has_strong_evidence=True,
                )


def _look_alikes(context: CardContext, home: Function, line: int) -> list[Match]:
    """Return the functions that resemble the code around a bug's line, the most alike first.

    A match's `line` is the one most like the bug's. Its `share` adds up its likeness to each window in `_PATTERNS`.
    """
    likeness, code = context.codebase.likeness, dict(context.codebase.statements(home))
    shares: dict[Function, float] = defaultdict(float)
    for before, after, least_share in _PATTERNS:
        for match in likeness.find([text for at, text in code.items() if -before <= at - line <= after], least_share):
            shares[match.function] += match.share
    twins = (likeness.within(function, [code.get(line, "")]) for function in shares)
    matches = [twin._replace(share=shares[twin.function]) for twin in twins if twin.share >= _LEAST_SHARE_OF_LINE]
    return sorted(matches, key=lambda match: -match.share)


def _show(context: CardContext, bug: FiledCrash, home: Function, match: Match, brief: Brief) -> None:
    if (stored := context.probes.crashes.folder(bug) / "input").exists():
        data = stored.read_bytes()
        if any(harness.delivery is Delivery.SCRIPT for harness in context.runner.harnesses):
            brief.listing("\nThe filed bug's testcase:", data.decode(errors="replace").splitlines(), _TESTCASE_TOKENS)
        else:
            brief.say(f"The filed bug's input, for harness {bug.harness}: {quoted_input(data)}")
    brief.code(home, bug.line, _BUG_LINES, "The filed bug:")
    brief.code(match.function, match.line, _SHOWN_LINES, "The code like it:")


DRAFTERS = (Drafter(_drafts, open_cards=12, is_live=True),)
