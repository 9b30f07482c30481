"""Runs a session, which is one agent's work on one card. When a conversation grows too long, a new one takes over."""

import threading
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from ousast.agents import toolbox
from ousast.agents.converse import ConversationEnd, converse
from ousast.agents.probing import SessionContext, add_driver
from ousast.agents.shown import Shown
from ousast.cards.cards import Card, briefing
from ousast.cards.closing import Closings
from ousast.models.billing import strength
from ousast.models.client import Client, Launch
from ousast.models.conversation import Conversation, Message, Reply
from ousast.models.failures import ContextOverflow
from ousast.models.jobs import ModelJob
from ousast.models.ledger import LaunchRecord
from ousast.source.caps import clip

TURN_CAP = 128
MOST_CONTEXTS = 4
IDLE_TURNS = 8
"""A session ends after this many turns in a row that ran no probe and got no new result."""

_NUDGE = "The last turns brought nothing new. Try something else, or close the card."
_LAST_TURN = "This context closes after your next turn. Use `note` for any open hypothesis."


class SessionEnd(StrEnum):
    CRASH = "crash"
    CLOSED = "closed"
    UNFINISHED = "unfinished"
    STALLED = "stalled"
    REFUSED = "refused"
    CUT_OFF = "cut_off"
    OVERFLOW = "overflow"
    ROLLED_OVER = "rolled_over"
    WALL = "wall"


_ENDINGS = {
    ConversationEnd.NO_CALL: SessionEnd.UNFINISHED,
    ConversationEnd.REFUSED: SessionEnd.REFUSED,
    ConversationEnd.CUT_OFF: SessionEnd.CUT_OFF,
    ConversationEnd.STOPPED: SessionEnd.WALL,
}


def new_conversation(*, for_runner: bool = False) -> Conversation:
    if for_runner:
        return toolbox.opening("system-runner", [tool for tool in toolbox.TOOLS.values() if tool is not add_driver])
    return toolbox.opening("system", toolbox.TOOLS.values())


class Session:
    def __init__(self, context: SessionContext, card: Card, client: Client, stop: threading.Event) -> None:
        self._context = context
        self._card = card
        self._client = client
        self._stop = stop
        self._closings = Closings(context.board)
        self._contexts_left = MOST_CONTEXTS
        self._results: set[int] = set()
        self._idle_turns = 0
        self._last_turn = TURN_CAP
        self._ending: SessionEnd | None = None

    def work(self) -> SessionEnd:
        """Work on the card, in one or more conversations with the model, and return why the work ended."""
        context, handover = self._context, Handover()
        while True:
            self._contexts_left -= 1
            record = LaunchRecord(card=self._card.id, harness=context.harness, turn_soft_cap=TURN_CAP)
            with self._client.launch(ModelJob.AGENTS, context.agent, record) as launch:
                context.begin(record)
                self._results.clear()
                conversation = new_conversation(for_runner=not context.admission)
                handover.seed(conversation, briefing(context.board, self._card), context.shown)
                record.outcome = ending = self._converse(launch, conversation)
                record.continued = self._contexts_left > 0 and ending in (SessionEnd.OVERFLOW, SessionEnd.ROLLED_OVER)
            if not record.continued:
                return ending
            handover = handover.after(conversation, launch, context.shown)

    def _converse(self, launch: Launch, conversation: Conversation) -> SessionEnd:
        self._last_turn, self._ending = TURN_CAP, None
        try:
            end = converse(
                launch,
                conversation,
                partial(self._run_tools, launch),
                turns=TURN_CAP,
                is_done=lambda: self._ending is not None or self._last_turn <= launch.record.turns < TURN_CAP,
                remark=lambda _: self._remark(launch, conversation),
                stop=self._stop,
            )
        except ContextOverflow:
            return SessionEnd.OVERFLOW
        out_of_turns = SessionEnd.ROLLED_OVER if self._contexts_left else SessionEnd.UNFINISHED
        return self._ending or _ENDINGS.get(end, out_of_turns)

    def _remark(self, launch: Launch, conversation: Conversation) -> str:
        """Return a note for the model if it is making no progress, or if its next turn is this conversation's last.

        The last turn is brought forward if it is cheaper to go on in a new conversation.
        """
        if self._ending:
            return ""
        next_turn, remarks = launch.record.turns + 1, []
        if self._contexts_left and next_turn < self._last_turn and launch.responder.fresh_context_pays(conversation):
            self._last_turn = next_turn
        if self._idle_turns == IDLE_TURNS // 2:
            remarks.append(_NUDGE)
        if next_turn == self._last_turn:
            remarks.append(_LAST_TURN)
        return "\n".join(remarks)

    def _run_tools(self, launch: Launch, reply: Reply) -> list[str]:
        context = self._context
        context.cards.renew(context.agent)
        probing_before = context.record.probe_seconds
        results = toolbox.answer_all(context, reply)
        news = set(map(hash, results)) - self._results
        self._results |= news
        self._idle_turns = 0 if news or context.record.probe_seconds > probing_before else self._idle_turns + 1
        self._ending = self._settle(launch)
        return results

    def _settle(self, launch: Launch) -> SessionEnd | None:
        """Record the last turn's result on the cards, and return why the session ends, or None if it goes on.

        New crashes are credited to the agent. If the agent closed its card, the model's name is stored with the card.
        """
        context, model = self._context, launch.model
        for verdict in context.found:
            self._closings.credit(context.agent, context.probes.crashes.get(str(verdict.signature)), verdict.frames)
        if context.found:
            return SessionEnd.CRASH
        if context.closed_card:
            self._closings.sign(self._card, model.name, strength(model.price))
            return SessionEnd.CLOSED
        return SessionEnd.STALLED if self._idle_turns == IDLE_TURNS else None


_MOST_RANGES = 24
_LAST_WORDS = 600


class Handover(NamedTuple):
    """A handover is what an agent carries from one conversation into the next, when it stays on the same card.

    Its notes and the inputs that it tried are not here, because the card's briefing has them.
    """

    ranges: Sequence[str] = ()
    last_words: str = ""
    newest: Sequence[Message] = ()
    """The last messages of the previous conversation, word for word."""
    card_share: float = 1.0
    is_later: bool = False

    def seed(self, conversation: Conversation, briefing: str, shown: Shown) -> None:
        """Write the first messages of a conversation: the card's briefing, and what is carried over from the last one.

        If the briefing must be shortened, it loses its end, which matters least.
        """
        card = f"{briefing}\n"[: int(len(briefing) * self.card_share) + 1].rpartition("\n")[0]
        conversation.add_user(f"{card}\n\n{self._summary()}" if self.is_later else card)
        for message in self.newest:
            conversation.add(message)
        for message in conversation.messages:
            if not isinstance(message, Reply):
                shown.take(message.text)

    def after(self, conversation: Conversation, launch: Launch, shown: Shown) -> "Handover":
        """Return what to carry over from this conversation into the next."""
        if not launch.record.turns:  # Not even the first messages fitted the window.
            return self._replace(newest=()) if self.newest else self._replace(card_share=self.card_share / 2)
        said = [message.text for message in conversation.messages if isinstance(message, Reply) and message.text]
        return self._replace(
            ranges=[*dict.fromkeys([*self.ranges, *shown.ranges()])][-_MOST_RANGES:],
            last_words=said[-1] if said else self.last_words,
            newest=launch.responder.turns_to_keep(conversation),
            is_later=True,
        )

    def _summary(self) -> str:
        lines = ["You have worked on this card already, in a context that was closed. Go on from there."]
        if self.ranges:
            lines.append(f"You read {', '.join(self.ranges)}. Read again only what you need.")
        if self.last_words:
            lines.append(f"You last said: {clip(' '.join(self.last_words.split()), _LAST_WORDS)}")
        return "\n".join(lines)
