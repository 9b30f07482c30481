"""Every job that calls a model, and how strong a model it needs."""

from enum import StrEnum


class Tier(StrEnum):
    STRONG = "strong"
    STANDARD = "standard"
    CHEAP = "cheap"


class Job(StrEnum):
    """Each is also the name of its Task."""

    RECIPE = "recipe"
    AGENTS = "agents"
    VERIFY = "verify"
    TRIAGE = "triage"
    SCORE = "score"
    HUNT_A = "hunt-a"
    HUNT_B = "hunt-b"
    HUNT_C = "hunt-c"
    LEARN = "learn"
    FIX = "fix"
    ADVERSARY = "adversary"
    JUDGE = "judge"
    DECIDE = "decide"
    READ = "read"
    EMBED = "embed"


PASSES = (Job.HUNT_A, Job.HUNT_B, Job.HUNT_C)

TIERS = {
    Job.AGENTS: Tier.STRONG,
    # One wrong verdict files a false finding or buries a true one.
    Job.VERIFY: Tier.STANDARD,
    # The compiler checks each proposal, so a weak one costs only a round.
    Job.RECIPE: Tier.CHEAP,
    Job.TRIAGE: Tier.CHEAP,
    Job.HUNT_A: Tier.STANDARD,
    Job.HUNT_B: Tier.STANDARD,
    Job.HUNT_C: Tier.STANDARD,
    # A program is compiled for the model that will run it.
    Job.SCORE: Tier.CHEAP,
    Job.LEARN: Tier.CHEAP,
    Job.FIX: Tier.STRONG,
    Job.ADVERSARY: Tier.STRONG,
    Job.JUDGE: Tier.STRONG,
    Job.DECIDE: Tier.STRONG,
    Job.READ: Tier.CHEAP,
    # Called only on the model that [learn] names.
    Job.EMBED: Tier.CHEAP,
}
