"""Picks the mode of `ousast ask` from a request's wording.

No model is asked, since that would spend money before the size of the job is known.
"""

import re
from typing import Literal

Mode = Literal["decide", "patch", "build"]

BRANCHES: dict[Mode, int] = {"patch": 2, "build": 4}
"""How many patches a model tries to write for a fix, in each mode of `ousast ask`."""

_COURTESY = r"^(?:\W|(?:please|now|just|ok|okay|kindly|let's|go)\b)+"
# What follows the verb tells an order from a remark that starts with a noun, such as "audit results look odd".
_FIX = r"(?:fix|patch|repair|mend)\b(?! (?:for|of|is|was)\b)|(?:write|make|propose) an? (?:fix|patch)\b"
_AUDIT = (
    r"(?:(?:full |re-?)?(?:audit|fuzz|scan)(?:\W*$| (?:the|this|my|our|all|it|everything|for)\b)"
    r"|(?:run|do|start|perform) (?:an?|the|another) (?:\w+ ){0,2}audit\b"
    r"|(?:find|hunt|look for|hunt for) (?:\w+ ){0,3}(?:bugs?|vulnerabilit(?:y|ies))\b)"
)
_QUESTION = (
    r"(?:what|why|how|which|who|where|when|is|are|was|were|does|did|has|can|could|should|would|will|might"
    r"|(?:do|have) (?:i|we|you|they|these|those|any)"
    r"|explain|describe|compare|choose|review|assess|summari[sz]e|list|tell me|show me)\b"
)
_FAVOUR = r"(?:can|could|would|will) you (?:please )?"
_MORE_BRANCHES = r"\b(?:(?:more|many|several|[4-9]|four|five|six) (?:branches|attempts)|thoroughly|try harder)\b"
_NARROWED = r"`|\w\(\)|\w[_/]\w|\w\.[a-z]{1,4}\b|\b(?:function|method|file|line|finding|only)\b"
_HEDGED = r"\b(?:not|never|later|maybe|if|unless)\b|n['\u2019]t\b"


def smallest_mode(text: str) -> Mode | None:
    """Return the cheapest mode that can serve the request, or None if its wording is unclear.

    `decide` answers a question, `patch` writes a fix, and `build` runs an audit or a more thorough fix.
    """
    words = _plain(text)
    if favour := re.match(_FAVOUR, words):
        wish = words[favour.end() :]
        if orders_fix(wish) or orders_audit(wish):
            return None
    if "?" in words or "\uff1f" in words or re.match(_QUESTION, words):
        return "decide"
    if re.search(_HEDGED, words):
        return None
    if orders_fix(text):
        return "build" if re.search(_MORE_BRANCHES, words) else "patch"
    # An audit covers the whole tree, which is more than was asked for if the text names one place in it.
    return "build" if orders_audit(text) and not re.search(_NARROWED, words) else None


def orders_fix(text: str) -> bool:
    return re.match(_FIX, _plain(text)) is not None


def orders_audit(text: str) -> bool:
    return re.match(_AUDIT, _plain(text)) is not None


def _plain(text: str) -> str:
    return re.sub(_COURTESY, "", " ".join(text.lower().split()))
