"""Cards from the tree's own security fixes. A fix may be incomplete, and similar code may still lack it."""

from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.cards import Scope
from ousast.cards.codebase import Codebase
from ousast.cards.draft import CardContext, CardDraft, Drafter, named
from ousast.cards.likeness import Match, traits
from ousast.source.repository.history import Fix, past_fixes
from ousast.source.tree import is_test, is_vendored

_NEWEST = 300
_LEAST_SHARE = 0.55
_HAS_THE_FIX = 0.75
_LOOK_ALIKES = 3
_DIFF_TOKENS = 550
_SHOWN_LINES = 50
_FIXED_LINES = 20


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    codebase = context.codebase
    history = past_fixes(codebase.target, context.runner.sandbox, in_c=codebase.is_c)
    for fix, recency in relevant(codebase, history.fixes):
        namesakes = namesakes_of(codebase, fix, side(codebase, fix, "+"))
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


def relevant(codebase: Codebase, fixes: list[Fix]) -> Iterator[tuple[Fix, float]]:
    """Yield the newest fixes that changed product code in this language, each with a weight that falls with age."""

    def code(fix: Fix, mark: str) -> str:
        return "".join(codebase.uncommented(fix.file, "\n".join(side(codebase, fix, mark))).split())

    in_product = (fix for fix in fixes if not (is_test(fix.file) or is_vendored(fix.file)))
    kept = [fix for fix in in_product if codebase.covers(fix.file) and code(fix, "-") != code(fix, "+")]
    return ((fix, 1 - age / (2 * _NEWEST)) for age, fix in enumerate(kept[:_NEWEST]))


def side(codebase: Codebase, fix: Fix, mark: str) -> list[str]:
    """Return the code in the fix's diff: as it was before the fix if `mark` is `-`, and after the fix if it is `+`."""
    lines = [line[1:] for line in fix.diff.split("\n") if line.startswith((" ", mark))]
    # Comparing code skips the comments of C by itself, but knows no others.
    return lines if codebase.is_c else codebase.uncommented(fix.file, "\n".join(lines)).split("\n")


def namesakes_of(codebase: Codebase, fix: Fix, pattern: list[str]) -> list[Match]:
    """Find the product's functions that are named like the fixed one, and return how well each matches `pattern`."""
    functions = (one for one in codebase.definitions(fix.function) if codebase.is_product(one.file))
    return [codebase.likeness.within(function, pattern) for function in functions]


def look_alikes(codebase: Codebase, fix: Fix) -> list[Match]:
    matches = codebase.likeness.find(side(codebase, fix, "-"), _LEAST_SHARE)
    return [match for match in matches if lacks(codebase, match, fix)][:_LOOK_ALIKES]


def lacks(codebase: Codebase, match: Match, fix: Fix) -> bool:
    """Return whether the code near the match lacks what the fix added, or still has what the fix removed."""
    before, after = traits(side(codebase, fix, "-")), traits(side(codebase, fix, "+"))
    reach = len(side(codebase, fix, "+")) + _FIXED_LINES
    present = traits(text for at, text in codebase.statements(match.function) if abs(at - match.line) <= reach)
    if added := after - before:
        return len(added & present) < _HAS_THE_FIX * len(added)
    return before - after <= present


def draft(fix: Fix, match: Match, score: float, ask: str, fixed: Match | None = None) -> CardDraft:
    show, commit = partial(_show, fix, match, fixed), fix.commit.partition(" ")[0]
    return CardDraft(match.function, score, ask, show, Scope.PATCH, commit, line=match.line, has_strong_evidence=True)


def _show(fix: Fix, match: Match, fixed: Match | None, brief: Brief) -> None:
    brief.listing(f"\nThe fix of {fix.function}, in commit {fix.commit}", fix.diff.split("\n"), _DIFF_TOKENS)
    brief.code(match.function, match.line, _SHOWN_LINES, "Our code today:")
    if fixed:
        brief.code(fixed.function, fixed.line, _FIXED_LINES, "The fixed function today:")


DRAFTERS = (Drafter(_drafts, open_cards=12),)
