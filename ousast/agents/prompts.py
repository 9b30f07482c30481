"""Opens a conversation from a prompt file."""

from collections.abc import Callable, Iterable
from importlib.resources import files

from ousast.agents import toolbox
from ousast.models.conversation import Conversation


def opening(prompt: str, tools: Iterable[Callable[..., object]], *addenda: str) -> Conversation:
    """The part that is the same in every launch, and so is cached."""
    texts = ((files("ousast") / f"prompts/{name}.md").read_text() for name in (prompt, *addenda))
    return Conversation("\n".join(texts), [*map(toolbox.specification, tools)])
