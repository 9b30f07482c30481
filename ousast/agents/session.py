"""One agent works one card, in as many contexts as that takes."""

import threading
from enum import StrEnum

from ousast.agents import prompts, toolbox
from ousast.agents.handover import Handover
from ousast.agents.probing import SessionDesk
from ousast.board.briefing import briefing
from ousast.board.cards import Card
from ousast.board.closing import Closings
from ousast.models.conversation import Conversation, Finish, Reply
from ousast.models.failures import ContextOverflow
from ousast.models.jobs import Job
from ousast.models.launch import Client, Launch
from ousast.models.ledger import Record

TURN_CAP = 128
MOST_CALLS_IN_A_TURN = 8
MOST_CONTEXTS = 4


class Ending(StrEnum):
    CRASH = "crash"
    CLOSED = "closed"
    UNFINISHED = "unfinished"
    REFUSED = "refused"
    CUT_OFF = "cut_off"
    OVERFLOW = "overflow"
    WALL = "wall"


_ENDINGS = {Finish.REFUSED: Ending.REFUSED, Finish.CUT_OFF: Ending.CUT_OFF}


def new_conversation() -> Conversation:
    return prompts.opening("system", toolbox.TOOLS.values())


def work(desk: SessionDesk, card: Card, client: Client[Launch], stop: threading.Event) -> Ending:
    """Each context is a launch of its own."""
    handover, contexts = Handover(), 0
    while True:
        contexts += 1
        record = Record(card=card.id, harness=desk.harness, turn_soft_cap=TURN_CAP)
        with client.launch(Job.AGENTS, desk.agent, record) as launch:
            desk.begin(record)
            conversation = handover.seed(new_conversation(), briefing(desk.board, card))
            record.outcome = ending = _converse(desk, launch, conversation, stop)
            record.continued = contexts < MOST_CONTEXTS and (ending is Ending.OVERFLOW or record.turn_capped)
        if not record.continued:
            return ending
        handover = handover.after(conversation, launch)


def _converse(desk: SessionDesk, launch: Launch, conversation: Conversation, stop: threading.Event) -> Ending:
    while launch.record.turns < TURN_CAP:
        if stop.is_set():
            return Ending.WALL
        try:
            reply = launch.ask(conversation)
        except ContextOverflow:
            return Ending.OVERFLOW
        if not reply.tool_calls:
            return _ENDINGS.get(reply.finish, Ending.UNFINISHED)
        desk.cards.renew(desk.agent)
        _answer(desk, reply, conversation)
        if desk.found:
            for verdict in desk.found:
                Closings(desk.board).credit(desk.agent, desk.bench.crashes.get(str(verdict.signature)), verdict.frames)
            return Ending.CRASH
        if desk.closed_card:
            return Ending.CLOSED
    launch.record.turn_capped = True
    return Ending.UNFINISHED


def _answer(desk: SessionDesk, reply: Reply, conversation: Conversation) -> None:
    for call in reply.tool_calls[:MOST_CALLS_IN_A_TURN]:
        conversation.add_tool_result(call, toolbox.answer(desk, call))
    for call in reply.tool_calls[MOST_CALLS_IN_A_TURN:]:
        conversation.add_tool_result(call, f"Not run: at most {MOST_CALLS_IN_A_TURN} calls in a turn.")
