"""Lists every job that calls a model, and how strong a model each job needs."""

from enum import StrEnum


class Tier(StrEnum):
    STRONG = "strong"
    STANDARD = "standard"
    CHEAP = "cheap"


class ModelJob(StrEnum):
    """The kinds of work that call a model. Each value is also the name of the Task that does the work."""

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


PASSES = (ModelJob.HUNT_A, ModelJob.HUNT_B, ModelJob.HUNT_C)

TIERS = {
    ModelJob.AGENTS: Tier.STRONG,
    # One wrong verdict files a false finding or buries a true one.
    ModelJob.VERIFY: Tier.STANDARD,
    # The compiler checks each proposal, so a weak proposal costs only a round.
    ModelJob.RECIPE: Tier.CHEAP,
    ModelJob.TRIAGE: Tier.CHEAP,
    ModelJob.HUNT_A: Tier.STANDARD,
    ModelJob.HUNT_B: Tier.STANDARD,
    ModelJob.HUNT_C: Tier.STANDARD,
    # A program is compiled for the model that will run it.
    ModelJob.SCORE: Tier.CHEAP,
    ModelJob.LEARN: Tier.CHEAP,
    ModelJob.FIX: Tier.STRONG,
    ModelJob.ADVERSARY: Tier.STRONG,
    ModelJob.JUDGE: Tier.STRONG,
    ModelJob.DECIDE: Tier.STRONG,
    ModelJob.READ: Tier.CHEAP,
    # This tier is never used: embeddings come from the model that [learn] names.
    ModelJob.EMBED: Tier.CHEAP,
}
