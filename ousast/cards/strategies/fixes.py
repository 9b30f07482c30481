"""Cards from security fixes: the fix may be incomplete, and code like that which it mended may still lack it."""

from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.cards import Scope
from ousast.cards.codebase import Codebase
from ousast.cards.draft import CardContext, CardDraft, named
from ousast.cards.likeness import Match, traits
from ousast.source.history import Fix, past_fixes
from ousast.source.masking import mask
from ousast.source.tree import is_test, is_vendored

_NEWEST = 300
_LEAST_SHARE = 0.55
_HAS_THE_FIX = 0.75
_LOOK_ALIKES = 3
_DIFF_TOKENS = 550
_SHOWN_LINES = 50
_FIXED_LINES = 20


def drafts(context: CardContext) -> Iterator[CardDraft]:
    codebase = context.codebase
    for fix, recency in telling(past_fixes(codebase.target, context.admission.probes.runner.sandbox).fixes):
        namesakes = namesakes_of(codebase, fix, side(fix, "+"))
        fixed = next((one for one in namesakes if one.function.file == fix.file or len(namesakes) == 1), None)
        others = [match for match in look_alikes(codebase, fix) if not fixed or match.function != fixed.function]
        for match in others:
            ask = (
                f"The code near line {match.line} of {named(match.function)} resembles what a past fix mended in"
                f" {fix.function}, and lacks that fix."
            )
            yield draft(fix, match, 20 * match.share * recency, ask, fixed)
        if fixed:
            ask = f"A past fix changed {named(fixed.function)}. See whether an input can get around it."
            yield draft(fix, fixed, 8 * recency, ask)


def telling(fixes: list[Fix]) -> Iterator[tuple[Fix, float]]:
    """The newest that changed a product's code, each with a weight that falls with its age."""
    in_product = (fix for fix in fixes if not (is_test(fix.file) or is_vendored(fix.file)))
    kept = [fix for fix in in_product if _code(side(fix, "-")) != _code(side(fix, "+"))]
    return ((fix, 1 - age / (2 * _NEWEST)) for age, fix in enumerate(kept[:_NEWEST]))


def side(fix: Fix, mark: str) -> list[str]:
    """The lines before the fix for `-`, and after it for `+`."""
    return [line[1:] for line in fix.diff.split("\n") if line.startswith((" ", mark))]


def namesakes_of(codebase: Codebase, fix: Fix, pattern: list[str]) -> list[Match]:
    functions = (one for one in codebase.definitions(fix.function) if codebase.ranking.weight(one.file) == 1)
    return [codebase.likeness.within(function, pattern) for function in functions]


def look_alikes(codebase: Codebase, fix: Fix) -> list[Match]:
    matches = codebase.likeness.find(side(fix, "-"), _LEAST_SHARE)
    return [match for match in matches if lacks(codebase, match, fix)][:_LOOK_ALIKES]


def lacks(codebase: Codebase, match: Match, fix: Fix) -> bool:
    before, after = traits(side(fix, "-")), traits(side(fix, "+"))
    reach = len(side(fix, "+")) + _FIXED_LINES
    present = traits(text for at, text in codebase.statements(match.function) if abs(at - match.line) <= reach)
    if added := after - before:
        return len(added & present) < _HAS_THE_FIX * len(added)
    return before - after <= present


def draft(fix: Fix, match: Match, score: float, ask: str, fixed: Match | None = None) -> CardDraft:
    show, commit = partial(_show, fix, match, fixed), fix.commit.partition(" ")[0]
    return CardDraft(match.function, score, ask, show, Scope.PATCH, commit, line=match.line, is_worth_a_driver=True)


def _code(lines: list[str]) -> str:
    return "".join(mask("\n".join(lines).encode()).uncommented.decode(errors="replace").split())


def _show(fix: Fix, match: Match, fixed: Match | None, brief: Brief) -> None:
    brief.listing(f"\nThe fix of {fix.function}, in commit {fix.commit}", fix.diff.split("\n"), _DIFF_TOKENS)
    brief.code(match.function, match.line, _SHOWN_LINES, "Our code today:")
    if fixed:
        brief.code(fixed.function, fixed.line, _FIXED_LINES, "The fixed function today:")
