"""What a session takes along into a fresh context. Its notes and tried inputs come with the card."""

from collections.abc import Sequence
from typing import NamedTuple

from ousast.agents.shown import Shown
from ousast.models.conversation import Conversation, Message, Reply
from ousast.models.launch import Launch
from ousast.source.caps import clip

_MOST_RANGES = 24
_LAST_WORDS = 600


class Handover(NamedTuple):
    ranges: Sequence[str] = ()
    last_words: str = ""
    newest: Sequence[Message] = ()
    """The last turns, word for word."""
    card_share: float = 1.0
    is_later: bool = False

    def seed(self, conversation: Conversation, briefing: str, shown: Shown) -> None:
        """A card is written in the order of need, so its end is what can be spared."""
        card = f"{briefing}\n"[: int(len(briefing) * self.card_share) + 1].rpartition("\n")[0]
        conversation.add_user(f"{card}\n\n{self._summary()}" if self.is_later else card)
        for message in self.newest:
            conversation.add(message)
        for message in conversation.messages:
            if not isinstance(message, Reply):
                shown.take(message.text)

    def after(self, conversation: Conversation, launch: Launch, shown: Shown) -> "Handover":
        if not launch.record.turns:  # Not even the seed fitted.
            return self._replace(newest=()) if self.newest else self._replace(card_share=self.card_share / 2)
        said = [message.text for message in conversation.messages if isinstance(message, Reply) and message.text]
        return self._replace(
            ranges=[*dict.fromkeys([*self.ranges, *shown.ranges()])][-_MOST_RANGES:],
            last_words=said[-1] if said else self.last_words,
            newest=launch.turns_to_keep(conversation),
            is_later=True,
        )

    def _summary(self) -> str:
        lines = [
            "You have worked on this card already, in a context that was closed. Go on from there.",
            self.ranges and f"You read {', '.join(self.ranges)}. Read again only what you need.",
            self.last_words and f"You last said: {clip(' '.join(self.last_words.split()), _LAST_WORDS)}",
        ]
        return "\n".join(line for line in lines if isinstance(line, str) and line)
