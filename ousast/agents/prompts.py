"""Opens a conversation from a prompt file."""

from collections.abc import Callable, Iterable
from importlib.resources import files

from ousast.agents import toolbox
from ousast.models.conversation import Conversation


def opening(prompt: str, tools: Iterable[Callable[..., object]]) -> Conversation:
    """The part that is the same in every launch, and so is cached."""
    return Conversation((files("ousast") / f"prompts/{prompt}.md").read_text(), [*map(toolbox.specification, tools)])
