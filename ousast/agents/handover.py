"""What a session takes along into a fresh context."""

from collections.abc import Sequence
from typing import NamedTuple

from ousast.models.conversation import Conversation, Message
from ousast.models.launch import Launch

_GOING_ON = "You have worked on this card already, in a context that was closed. Go on from there."


class Handover(NamedTuple):
    summary: str = ""
    newest: Sequence[Message] = ()
    """The last turns, word for word."""
    card_share: float = 1.0

    def seed(self, conversation: Conversation, briefing: str) -> Conversation:
        """A card is written in the order of need, so its end is what can be spared."""
        card = f"{briefing}\n"[: int(len(briefing) * self.card_share) + 1].rpartition("\n")[0]
        conversation.add_user("\n\n".join(filter(None, [card, self.summary])))
        for message in self.newest:
            conversation.add(message)
        return conversation

    def after(self, conversation: Conversation, launch: Launch) -> "Handover":
        if not launch.record.turns:  # Not even the seed fitted.
            return self._replace(newest=()) if self.newest else self._replace(card_share=self.card_share / 2)
        return self._replace(summary=_GOING_ON, newest=launch.turns_to_keep(conversation))
