"""Lists the ways in which a model call fails. Some failures end only a launch, and others end the Run."""

from ousast.errors import CannotRun, OusastError


class BudgetExhausted(OusastError):
    """The worst case of this call does not fit under the ceiling. Nothing was sent."""


class RecordingEnded(BudgetExhausted):
    """The recorded Run made no further call for this work."""


class StrayCall(CannotRun):
    """A Task that has no model, and so has a budget of zero, tried to make a call."""


class ReplayMiss(CannotRun):
    """A replay reached a request whose reply is not in the cache."""


class AccountError(CannotRun):
    """No further call can succeed, because of a bad key, an empty balance, an unknown model or a policy block."""


class ContextOverflow(OusastError):
    """The conversation has outgrown the model's window. The work can go on in a fresh context."""


class ProviderError(OusastError):
    """The reply was malformed, or the retries are used up. Only this launch is lost."""


class PassingFailure(ProviderError):
    """The call is worth another try, after `delay` seconds if the provider named a time."""

    def __init__(self, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.delay = delay


class NoConnection(PassingFailure):
    """The request never reached the provider, so nothing in the request can be at fault."""


class Busy(PassingFailure):
    """The provider reports a rate limit, an overload or a quota pause, which is waited out however long it lasts."""
