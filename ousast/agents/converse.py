"""The one loop behind every conversation with tools: ask the model, run its calls, and hand back the results."""

import threading
from collections.abc import Callable
from enum import Enum, auto

from ousast.models.client import Launch
from ousast.models.conversation import Conversation, Finish, Reply


class ConversationEnd(Enum):
    DONE = auto()
    NO_CALL = auto()
    """The model answered without calling a tool, even after the reminder if there was one."""
    REFUSED = auto()
    CUT_OFF = auto()
    OUT_OF_TURNS = auto()
    STOPPED = auto()
    """The caller's `stop` event was set."""


def converse(
    launch: Launch,
    conversation: Conversation,
    run_tools: Callable[[Reply], list[str]],
    *,
    turns: int,
    is_done: Callable[[], bool],
    remark: Callable[[int], str | None] = lambda turns_left: None,
    reminder: Callable[[], str] | None = None,
    stop: threading.Event | None = None,
) -> ConversationEnd:
    """Let the model call tools for at most `turns` turns, until `is_done` says that the work is finished.

    `run_tools` returns one result for each call in a reply. `remark` is given the number of turns that are left, and
    may return a text to send with the results. `reminder` returns the message to send the first time that the model
    calls no tool. This sets `launch.record.outcome` to "unfinished", "refused" or "cut_off". The caller must overwrite
    it on success.
    """
    record = launch.record
    record.turn_soft_cap, record.outcome = record.turn_soft_cap or turns, "unfinished"
    while not is_done():
        if record.turns >= turns:
            record.turn_capped = True
            return ConversationEnd.OUT_OF_TURNS
        if stop and stop.is_set():
            return ConversationEnd.STOPPED
        reply = launch.ask(conversation)
        if reply.finish is not Finish.STOP:
            record.outcome = reply.finish
            return ConversationEnd.REFUSED if reply.finish is Finish.REFUSED else ConversationEnd.CUT_OFF
        if reply.tool_calls:
            *results, last = run_tools(reply)
            # The remark joins the last result, because some APIs allow nothing between results and the next reply.
            if text := remark(turns - record.turns):
                last = f"{last}\n{text}"
            for call, result in zip(reply.tool_calls, [*results, last], strict=True):
                conversation.add_tool_result(call, result)
        elif reminder:
            conversation.add_user(reminder())
            reminder = None
        else:
            return ConversationEnd.NO_CALL
    return ConversationEnd.DONE
