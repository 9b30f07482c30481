"""The five APIs, and which of them a request is for."""

from benchmarks.scripted_provider.apis.anthropic import Anthropic
from benchmarks.scripted_provider.apis.api import Api, Purpose
from benchmarks.scripted_provider.apis.gemini import Gemini
from benchmarks.scripted_provider.apis.ollama import Ollama
from benchmarks.scripted_provider.apis.openai_chat import OpenAIChat
from benchmarks.scripted_provider.apis.openai_responses import OpenAIResponses
from benchmarks.scripted_provider.server import HttpRequest

# Anthropic and Gemini are asked first: they share /v1/models with OpenAI, and know their clients by their headers.
APIS = {api.name: api for api in (Anthropic(), Gemini(), OpenAIChat(), OpenAIResponses(), Ollama())}


def route(http: HttpRequest) -> tuple[Api, Purpose | None]:
    for api in APIS.values():
        if purpose := api.purpose_of(http):
            return api, purpose
    return APIS[OpenAIChat.name], None
