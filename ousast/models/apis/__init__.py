"""Writes requests and reads responses in each provider's API. Start at `api`; each other API is one module."""

from ousast.models.apis.anthropic import Anthropic
from ousast.models.apis.api import Api
from ousast.models.apis.gemini import Gemini
from ousast.models.apis.ollama import Ollama
from ousast.models.apis.openai_chat import OpenAIChat
from ousast.models.apis.openai_responses import OpenAIResponses
from ousast.models.model import Model

_APIS: dict[str, type[Api]] = {
    "openai-chat": OpenAIChat,
    "openai-responses": OpenAIResponses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "ollama": Ollama,
}


def adapter_for(model: Model) -> Api:
    return _APIS[model.api](model)
