"""Cards that ask whether the code keeps a limit, a buffer contract or a format that its comments state."""

import re
from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.cards import Scope
from ousast.cards.codebase import nearest_first, sentences
from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter, named
from ousast.source.caps import clip
from ousast.source.facts import Function

_MOST_BEHIND = 4
_LEAST_RISK = 4
_SHOWN_SENTENCES = 3
_SHOWN_LINES = 45
_WIDTH = 280
_LIMIT = re.compile(
    r"(?i)\b(at most|no (more|longer|larger) than|up to \S+ (bytes|char|digits|entries)"
    r"|max(imum|\.)? (of|length|size|number)"
    r"|limited to|truncate[ds]|never (writes?|reads?|overflows?)|(not|never) exceed"
    r"|(always|not|must|will)( be)? (nul+|zero).terminated"
    r"|(need not|does not (need|have) to) be|in the range|between \d+ and \d+|\d+ (bytes|octets|digits|characters))\b"
)
_STANDARD = re.compile(
    r"\b(RFC ?\d+|ISO[ /-]?(IEC )?\d+|[Ss]ection \d+\.\d|[Tt]he (spec|specification|standard(?! (lib|C|in|out|err))) )"
)


def _drafts(context: CardContext) -> Iterator[CardDraft]:
    codebase = context.codebase
    declared = context.interface.by_definition if Capability.DRIVERS in context.capabilities else {}
    examined: set[Function] = set()
    for function in codebase.product:
        said = [(function.first_line, one) for one in _prose(declared[function].doc)] if function in declared else []
        said += codebase.comments(function)
        rules = {text: line for line, text in said if _LIMIT.search(text) or _STANDARD.search(text)}
        if not rules:
            continue
        # A public function often only passes its arguments on.
        near = nearest_first(function, codebase.callees, _MOST_BEHIND if context.is_public(function) else 1)
        worker = max(near, key=codebase.risk)
        if (risk := codebase.risk(worker)) >= _LEAST_RISK and worker not in examined:
            examined.add(worker)
            quoted = "".join(f'\n  "{clip(text, _WIDTH)}"' for text in list(rules)[:_SHOWN_SENTENCES])
            ask = f"Hold the code of {named(function)} against what is documented for it:{quoted}"
            line = next(iter(rules.values()))
            score = min(risk / 4, 8) + 2 * min(len(rules), _SHOWN_SENTENCES)
            yield CardDraft(function, score, ask, partial(_show, function, line, worker), Scope.BROAD, line=line)


def _prose(doc: str) -> list[str]:
    """Split a public function's documentation into sentences. `doc` is header text, so declarations are mixed in."""
    return [sentence for part in re.split(r"\) ?[;{]|\*/", doc) for sentence in sentences(part)]


def _show(function: Function, line: int, worker: Function, brief: Brief) -> None:
    brief.code(function, min(line + _SHOWN_LINES // 2, function.last_line))
    if worker != function:
        brief.code(worker, most=_SHOWN_LINES)


DRAFTERS = (Drafter(_drafts),)
