"""What sets one API apart from another."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum, auto
from typing import ClassVar

from benchmarks.scripted_provider.bill import Usage
from benchmarks.scripted_provider.prompt import Count
from benchmarks.scripted_provider.reply import Reply, Thought
from benchmarks.scripted_provider.request import Request
from benchmarks.scripted_provider.server import HttpRequest
from benchmarks.scripted_provider.steps import HttpError, Raw, Rejected
from benchmarks.scripted_provider.wire import Json

CREATED = 1_767_225_600
CREATED_AT = "2026-01-01T00:00:00Z"


class Purpose(Enum):
    GENERATE = auto()
    COUNT = auto()
    LIST = auto()
    LOOK_UP = auto()
    PROPS = auto()


class Api(ABC):
    name: ClassVar[str]
    base_path: ClassVar[str] = ""
    routes: ClassVar[Mapping[Purpose, str]]
    """Patterns for the method and path. One that has a group finds the model's name with it."""
    count_field: ClassVar[str] = "input_tokens"
    reasoning_missing: ClassVar[str]

    def purpose_of(self, http: HttpRequest) -> Purpose | None:
        return next((purpose for purpose, line in self.routes.items() if re.fullmatch(line, http.line)), None)

    def model_named(self, http: HttpRequest) -> str:
        for line in self.routes.values():
            if (found := re.fullmatch(line, http.line)) and found.groups():
                return found[1]
        return str(http.document.get("model", ""))

    def offered_key(self, http: HttpRequest) -> str | None:
        scheme, _, key = http.headers.get("authorization", "").partition(" ")
        return key if scheme == "Bearer" else None

    def require_valid(self, http: HttpRequest, request: Request) -> None:
        """The rules for generating, which do not bind a request that only counts tokens."""
        if request.limit is not None and (not isinstance(request.limit, int) or request.limit < 1):
            raise Rejected(400, "The output limit must be a positive integer")

    def proof(self, thought: Thought) -> str:
        """The part of the reasoning that a client must send back."""
        return thought.text

    def wants_reasoning_back(self, request: Request, message: Json) -> bool:
        return True

    def render_error(self, error: HttpError) -> Raw:
        return Raw(json.dumps(self.error_body(error)).encode(), error.status, error.headers)

    @abstractmethod
    def parse(self, http: HttpRequest, model: str, count: Count) -> Request: ...

    @abstractmethod
    def render(self, request: Request, reply: Reply, usage: Usage | None) -> Raw: ...

    @abstractmethod
    def error_body(self, error: HttpError) -> Json: ...

    @abstractmethod
    def bad_key(self, http: HttpRequest) -> Rejected: ...

    @abstractmethod
    def overflow(self, tokens: int, context: int) -> Rejected: ...

    @abstractmethod
    def description(self, model: str, context: int) -> Json: ...

    @abstractmethod
    def listing(self, model: str, context: int) -> Json: ...
