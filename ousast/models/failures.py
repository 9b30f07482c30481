"""Lists the ways in which a model call fails. Some failures end only one conversation, and others end the Run."""

from ousast.errors import CannotRun, OusastError


class BudgetExhausted(OusastError):
    """The most that this model call could cost is more than the budget has left. Nothing was sent."""


class RecordingEnded(BudgetExhausted):
    """A replay asked for more model replies than the recorded Run got for the same work."""


class StrayCall(CannotRun):
    """A Task that has no model, and so has a budget of zero, tried to make a call."""


class ReplayMiss(CannotRun):
    """A replay reached a request whose reply is not in the cache."""


class AccountError(CannotRun):
    """No further call can succeed, because of a bad key, an empty balance, an unknown model or a policy block."""


class ContextOverflow(OusastError):
    """The conversation no longer fits the model's context window. The work can go on in a new conversation."""


class ProviderError(OusastError):
    """The model's reply was malformed, or the retries are used up. Only this conversation ends, not the Run."""


class PassingFailure(ProviderError):
    """A model call failed for a temporary reason. Try it again, after `delay` seconds if the provider named a time."""

    def __init__(self, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.delay = delay


class NoConnection(PassingFailure):
    """The request never reached the provider, so nothing in the request can be at fault."""


class Busy(PassingFailure):
    """The provider reports a rate limit, an overload or a quota pause, which is waited out however long it lasts."""
