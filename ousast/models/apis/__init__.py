"""The providers' APIs."""

from ousast.models.adapter import Adapter
from ousast.models.config import Model
from ousast.models.openai_chat.adapter import OpenAIChat


def adapter_for(model: Model) -> Adapter:
    return OpenAIChat(model)
