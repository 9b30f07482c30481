"""The ways of looking for a bug, and the share of the cards that each gets."""

from enum import StrEnum

from ousast.errors import UsageError


class Strategy(StrEnum):
    """Each strategy has a module in cards/strategies and a prompt in prompts/strategies, both named after it."""

    FRONTIER = "frontier"
    VARIANTS = "variants"
    SARIF = "sarif"
    DRIVER = "driver"
    BOUNDARY = "boundary"
    PAST_FIXES = "past-fixes"
    PEER_FIXES = "peer-fixes"
    INVARIANTS = "invariants"
    LIFETIME = "lifetime"
    SPEC = "spec"
    PROPERTIES = "properties"


_FIRST_SHARES = {
    Strategy.FRONTIER: 8,
    Strategy.VARIANTS: 3,
    Strategy.SARIF: 3,
    Strategy.DRIVER: 3,
    Strategy.BOUNDARY: 2,
    Strategy.PAST_FIXES: 2,
    Strategy.PEER_FIXES: 2,
}
_FADING_SESSIONS = 20
"""After this many agent sessions, a strategy's finds on this target weigh as much as its preset share of sessions."""
_SHARE_PER_YIELD = 40
_LEAST_SHARE = 0.5


def strategy_named(name: str | None) -> Strategy | None:
    if name is None or name in tuple(Strategy):
        return None if name is None else Strategy(name)
    from ousast.settings.table import suggestion  # Only a mistake pays for this import.

    raise UsageError(f"There is no strategy `{name}`. {suggestion(name, tuple(Strategy))}")


def urgency(strategy: Strategy, sessions: int, finds: int) -> float:
    """Return a score for how much the strategy is due for the next agent session.

    Always choosing the highest score gives each strategy its share of the sessions. Finds raise that share.
    """
    evidence = _FIRST_SHARES.get(strategy, 1) * _FADING_SESSIONS + _SHARE_PER_YIELD * finds
    return max(evidence / (_FADING_SESSIONS + sessions), _LEAST_SHARE) / (sessions + 1)
