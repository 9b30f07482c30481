"""Requests are held to the types in each maker's own SDK."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

import pytest
from anthropic.types import message_create_params
from google.genai import types as gemini
from ollama import _types as ollama
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from pydantic import ValidationError
from typing_extensions import is_typeddict

from ousast.models.conversation import Finish, Reply
from tests.models.apis.wire import body, go_on, model, opening, read, working_turn

fields = cache(lambda kind: get_type_hints(kind, include_extras=True))


def fits(value, kind):
    """Pydantic would check the SDKs' iterables only lazily, and so lets a wrong member of a union through."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        return fits(value, arguments[0])
    if origin in (Union, UnionType):
        return any(fits(value, member) for member in arguments)
    if origin is Literal:
        return value in arguments
    if is_typeddict(kind):
        required = {name for name, field in fields(kind).items() if get_origin(field) is Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields(kind).keys()
            and all(fits(item, fields(kind)[name]) for name, item in value.items())
        )
    if origin is None:
        return kind in (Any, object) or isinstance(value, kind)
    if issubclass(origin, Mapping):
        return isinstance(value, dict) and all(fits(item, arguments[1]) for item in value.values())
    return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)


def validate_gemini(request):
    """The SDK keeps in one config what the wire has at the top and in `generationConfig`."""
    for content in request.pop("contents"):
        gemini.Content.model_validate(content)
    gemini.Content.model_validate(request.pop("systemInstruction"))
    gemini.GenerationConfig.model_validate(request.pop("generationConfig"))
    for tool in request.pop("tools"):
        gemini.Tool.model_validate(tool)
    gemini.GenerateContentConfig.model_validate(request)


def validate_ollama(request):
    """The server knows `truncate` and `shift`, and its SDK does not."""
    assert (request.pop("truncate"), request.pop("shift")) == (False, False)
    ollama.ChatRequest.model_validate(request, extra="forbid")
    ollama.Options.model_validate(request["options"], extra="forbid")
    for message in request["messages"]:
        ollama.Message.model_validate(message, extra="forbid")


def is_valid(api, request):
    typed_dicts = {
        "openai-chat": completion_create_params.CompletionCreateParamsStreaming,
        "openai-responses": response_create_params.ResponseCreateParamsStreaming,
        "anthropic": message_create_params.MessageCreateParamsStreaming,
    }
    if api in typed_dicts:
        return fits(request, typed_dicts[api])
    try:
        (validate_gemini if api == "gemini" else validate_ollama)(request)
    except ValidationError:
        return False
    return True


def after_tool_calls(api):
    return go_on(opening(), read(api, working_turn(api)).result)


def test_requests_are_valid(api):
    assert is_valid(api, body(model(api)))
    conversation = after_tool_calls(api)
    assert is_valid(api, body(model(api), conversation))
    assert is_valid(api, body(model(api), go_on(conversation, Reply("No.", (), Finish.REFUSED))))


def test_a_breakpoint_in_chat_completions_is_valid():
    assert is_valid("openai-chat", body(model("openai-chat", model_id="gpt-6-luna")))


@pytest.mark.parametrize("place", ["top", "tool", "message"])
def test_an_unknown_field_would_be_caught(api, place):
    request = body(model(api), after_tool_calls(api))
    history = request.get("messages") or request.get("input") or request["contents"]
    {"top": request, "tool": request["tools"][0], "message": history[-1]}[place]["max_tokns"] = 1
    assert not is_valid(api, request)
