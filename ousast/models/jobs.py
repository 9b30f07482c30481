"""Every job that calls a model, and how strong a model it needs."""

from enum import StrEnum


class Tier(StrEnum):
    STRONG = "strong"
    STANDARD = "standard"
    CHEAP = "cheap"


class Job(StrEnum):
    """Each is also the name of its Task in an audit."""

    RECIPE = "recipe"
    AGENTS = "agents"
    VERIFY = "verify"


TIERS = {
    Job.AGENTS: Tier.STRONG,
    # One wrong verdict files a false finding or buries a true one.
    Job.VERIFY: Tier.STANDARD,
    # The compiler checks each proposal, so a weak one costs only a round.
    Job.RECIPE: Tier.CHEAP,
}
