"""Conversations to Chat Completions requests, and responses to answers."""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import orjson

from ousast.errors import OusastError
from ousast.meter.usage import Usage
from ousast.models.usage import prompt_tokens
from ousast.models.adapter import Answer
from ousast.models.config import Model
from ousast.models.conversation import Conversation, Finish, Message, Reply, ToolCall, ToolResult, UserText
from ousast.models.failures import PassingFailure, ProviderError
from ousast.models.key import Key
from ousast.models.openai_chat.complaints import Complaint
from ousast.models.openai_chat.completion import Completion
from ousast.models.transport import Request, Response

FINISHES = {"length": Finish.CUT_OFF, "content_filter": Finish.REFUSED}
FAILED_FINISHES = ("error", "insufficient_system_resource")


class OpenAIChat:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._key = Key(model.read_key())
        # OpenAI's reasoning models reject the older name, and some copies silently ignore the newer one.
        official = (urlsplit(model.base_url).hostname or "").endswith((".openai.com", ".azure.com"))
        self._limit_name = "max_completion_tokens" if official else "max_tokens"

    def headers(self) -> Mapping[str, str]:
        return self._key.header("authorization", "Bearer ")

    def request(self, conversation: Conversation, output_limit: int) -> Request:
        body: dict[str, Any] = {
            "model": self._model.id,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if conversation.tools:
            body["tools"] = [{"type": "function", "function": tool._asdict()} for tool in conversation.tools]
        body["messages"] = [
            {"role": "system", "content": conversation.system},
            *map(_wire, conversation.messages),
        ]
        body[self._limit_name] = output_limit
        return Request(f"{self._model.base_url}/chat/completions", orjson.dumps(body))

    def size(self, messages: Sequence[Message]) -> int:
        return len(orjson.dumps([_wire(message) for message in messages]))

    def read(self, response: Response) -> Answer:
        if response.status is None:
            return Answer(self._broken(response))
        if response.status >= 300:
            return Answer(self._complaint(Complaint.from_response(response), response))
        completion = Completion(response.body)
        served_model = self._key.quote(completion.model) or None
        tokens = completion.usage
        usage = tokens and Usage(prompt_tokens(tokens), tokens.cached_input, tokens.cache_write, None, *tokens[3:])
        return Answer(self._result(completion, response), usage, served_model)

    def _result(self, completion: Completion, response: Response) -> Reply | OusastError:
        if completion.error is not None:
            return self._complaint(Complaint.from_error(completion.error, None), response)
        if completion.finish_reason is None and (response.broken or completion.unfinished):
            return self._broken(response)
        malformed = ProviderError(f"{self._model.base_url} sent a reply that is not a chat completion.")
        if completion.malformed:
            return malformed
        if completion.finish_reason in FAILED_FINISHES:
            return PassingFailure(f"{self._model.base_url} gave up in the middle of its reply.")
        try:
            return _reply(self._key.scrub(completion.message), completion)
        except RecursionError:
            return malformed

    def _broken(self, response: Response) -> PassingFailure:
        reason = self._key.quote(response.broken or "the reply broke off")
        return PassingFailure(f"No answer from {self._model.base_url}: {reason}.")

    def _complaint(self, complaint: Complaint, response: Response) -> Reply | OusastError:
        words = self._key.quote(complaint.message)
        if complaint.is_refusal:
            return Reply(words, (), Finish.REFUSED, wire=orjson.dumps({"role": "assistant", "content": words}))
        return complaint.failure(self._model, words, response)


def _wire(message: Message) -> object:
    if isinstance(message, UserText):
        return {"role": "user", "content": message.text}
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call.id, "content": message.text}
    return orjson.Fragment(message.wire)


def _reply(message: dict[str, Any], completion: Completion) -> Reply:
    refusal = message.get("refusal")
    finish = Finish.REFUSED if refusal else FINISHES.get(completion.finish_reason or "", Finish.STOP)
    if finish is not Finish.STOP:
        # Left in the history, half a call would have the next request rejected.
        message.pop("tool_calls", None)
    calls = tuple(
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls", ())
    )
    wire = json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()
    return Reply(refusal or message["content"], calls, finish, wire)
