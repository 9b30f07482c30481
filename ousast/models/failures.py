"""The ways in which a model call fails, by how much each one ends."""

from ousast.errors import CannotRun, OusastError


class BudgetExhausted(OusastError):
    """The worst case of this call does not fit under the ceiling. Nothing was sent."""


class RecordingEnded(BudgetExhausted):
    """The Run that is replayed went no further with this work."""


class StrayCall(CannotRun):
    """A Task without a model, and so with a budget of zero, tried to call one."""


class ReplayMiss(CannotRun):
    """A replay came to a request whose reply is not on record."""


class AccountError(CannotRun):
    """A bad key, no balance, an unknown model or a policy block: no further call can succeed."""


class ContextOverflow(OusastError):
    """The conversation has outgrown the model's window. A fresh one can go on."""


class ProviderError(OusastError):
    """A malformed reply, or retries used up. It costs this launch only."""


class PassingFailure(ProviderError):
    """Worth another try, after `delay` seconds if the provider named a time."""

    def __init__(self, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.delay = delay


class NoConnection(PassingFailure):
    """The request never reached the provider, so nothing in it can be at fault."""


class Busy(PassingFailure):
    """A rate limit, an overload or a quota pause. It passes by itself, so it is waited out for as long as it lasts."""
