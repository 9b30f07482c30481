"""What the metered client needs from each provider's API."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ousast.errors import OusastError
from ousast.meter.usage import Usage
from ousast.models.conversation import Conversation, Message, Reply
from ousast.models.transport import HttpRequest, HttpResponse


class Answer(NamedTuple):
    """A failure is a value here, since it may have been billed all the same."""

    result: Reply | OusastError
    usage: Usage | None = None
    served_model: str | None = None
    upstream: str | None = None
    """Whom an aggregator passed the request to."""


class Adapter(Protocol):
    def headers(self) -> Mapping[str, str]:
        """The only place where the key goes."""

    def request(self, conversation: Conversation, output_limit: int) -> HttpRequest: ...

    def size(self, messages: Sequence[Message]) -> int:
        """The bytes that these messages take in a request."""

    def read(self, response: HttpResponse) -> Answer:
        """Whatever the server sent, the answer is well-formed text and free of the key."""
