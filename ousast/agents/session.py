"""One agent works one card."""

import threading
from enum import StrEnum
from importlib.resources import files

from ousast.agents import toolbox
from ousast.agents.probing import SessionDesk
from ousast.models.client import Launch
from ousast.models.conversation import Conversation, Finish
from ousast.models.failures import ContextOverflow

TURN_CAP = 128

_MOST_CALLS_IN_A_TURN = 8


class Ending(StrEnum):
    CRASH = "crash"
    CLOSED = "closed"
    UNFINISHED = "unfinished"
    REFUSED = "refused"
    CUT_OFF = "cut_off"
    OVERFLOW = "overflow"
    WALL = "wall"


_ENDINGS = {Finish.REFUSED: Ending.REFUSED, Finish.CUT_OFF: Ending.CUT_OFF}


def work(desk: SessionDesk, launch: Launch, ending: threading.Event) -> Ending:
    conversation = Conversation((files("ousast") / "prompts/system.md").read_text(), toolbox.specifications())
    conversation.add_user(desk.cards.briefing(desk.card))
    record = launch.record
    record.turn_soft_cap = TURN_CAP
    while record.turns < TURN_CAP:
        if ending.is_set():
            return Ending.WALL
        try:
            reply = launch.ask(conversation)
        except ContextOverflow:
            return Ending.OVERFLOW
        record.turns += 1
        if not reply.tool_calls:
            return _ENDINGS.get(reply.finish, Ending.UNFINISHED)
        desk.cards.renew(desk.agent)
        for call in reply.tool_calls[:_MOST_CALLS_IN_A_TURN]:
            conversation.add_tool_result(call, toolbox.answer(desk, call))
        for call in reply.tool_calls[_MOST_CALLS_IN_A_TURN:]:
            conversation.add_tool_result(call, f"Not run: at most {_MOST_CALLS_IN_A_TURN} calls in a turn.")
        if desk.found:
            _close_if_answered(desk)
            return Ending.CRASH
        if desk.closed_card:
            return Ending.CLOSED
    record.turn_capped = True
    return Ending.UNFINISHED


def _close_if_answered(desk: SessionDesk) -> None:
    for verdict in desk.found:
        desk.cards.credit(desk.agent, desk.bench.crashes.get(str(verdict.signature)), verdict.frames)
