"""Gets replies from agent CLIs. A CLI sends no request until its tool call is answered, so each is reserved first."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ousast.agents.backends.cli import Cli, Setup
from ousast.agents.backends.folders import launch_folder
from ousast.agents.backends.session import CliSession, size
from ousast.agents.backends.stream import RequestState
from ousast.models.billing import Bill
from ousast.models.client import Client, ReplySource, Responder, Ticket
from ousast.models.conversation import Conversation, Message, Reply, ToolResult
from ousast.models.failures import AccountError, ContextOverflow, ProviderError
from ousast.models.model import Key
from ousast.models.pacing import CallAttempt

MOST_DETOURS = 4
"""A CLI may send this many requests by itself in one turn, as it does when the model calls an unknown tool."""


class CliSource(ReplySource):
    def __init__(self, clis: Mapping[str, Cli], root: Path) -> None:
        """`root` is the folder in which each launch gets a private folder."""
        self._clis = clis
        self._root = root

    def responder(self, client: Client, ticket: Ticket) -> Responder:
        return CliResponder(client, ticket, self._clis[ticket.model.backend], self._root)


class CliResponder(Responder):
    def __init__(self, client: Client, ticket: Ticket, cli: Cli, root: Path) -> None:
        self._ticket = ticket
        self._client = client
        self._cli = cli
        self._root = root
        self._session: CliSession | None = None
        self._held = ExitStack()
        self._earlier_sessions = Bill()

    def reply_to(self, conversation: Conversation) -> Reply:
        return self._client.pacer(self._ticket.model).call(lambda _: self._attempt(conversation))

    def close(self) -> None:
        self._end_session()

    def _attempt(self, conversation: Conversation) -> CallAttempt:
        model = self._ticket.model
        due = self._session.result_due(conversation) if self._session else None
        if not due:
            self._end_session()
        elif self._session and self._session.context + min(model.max_output, model.context // 4) > model.context:
            raise ContextOverflow(f"The conversation has outgrown the window of `{model.name}`.")
        for _ in range(MOST_DETOURS):
            if attempt := self._request(conversation, due):
                return attempt
            due = None
        raise ProviderError(f"`{self._cli.program}` keeps sending requests without calling any of ousast's tools.")

    def _request(self, conversation: Conversation, due: ToolResult | None) -> CallAttempt | None:
        """Reserve a request, let the CLI send it, and book what is known afterwards."""
        client, ticket, session = self._client, self._ticket, self._session
        prompt = session.prompt_bound([due] if due else []) if session else self._opening_bound(conversation)
        output = session.output_limit if session else None
        with client.budget.reserve(ticket.task, prompt, ticket.model, output) as worst:
            session = self._session = session or self._begin_session(conversation, worst)
            client.ledger.reserve(ticket.number, ticket.record, worst)
            try:
                if due:
                    session.answer(due)
                result, state = session.wait(worst, client.cancelled)
            finally:
                self._book(session)
            if isinstance(result, AccountError):
                client.budget.close(result)
        return None if result is None else CallAttempt(result, state is RequestState.FREE)

    def _opening_bound(self, conversation: Conversation) -> int:
        opening = json.dumps([conversation.system, conversation.tools])
        return self._cli.overhead + len(opening) + size(conversation.messages)

    def _begin_session(self, conversation: Conversation, worst: Bill) -> CliSession:
        folder = self._held.enter_context(launch_folder(self._root))
        setup = Setup(folder, conversation.system, opening_prompt(conversation.messages), worst.tokens.output)
        return CliSession(self._cli, setup, conversation.tools, worst)

    def _end_session(self) -> None:
        with self._held:
            if session := self._session:
                self._session = None
                session.end()
                self._earlier_sessions = self._book(session)

    def _book(self, session: CliSession) -> Bill:
        bill, stream = self._earlier_sessions.plus(session.bill), session.stream
        self._client.ledger.restate(self._ticket.number, bill, stream.served_model, stream.source)
        while stream.notices:
            self._client.say(f"{self._cli.program}: {Key(None).quote(stream.notices.pop(0))}")
        return bill


_TAKEN_UP = "You have begun on this already. Go on from the end of what follows."


def opening_prompt(messages: Sequence[Message]) -> str:
    """Return the conversation as the one text that a CLI starts from.

    A conversation already has several messages after a rate limit, a CLI's death or a resumed Run.
    """
    first, *later = map(_told, messages)
    return _defused("\n\n".join([first, _TAKEN_UP, *later] if later else [first]))


def _told(message: Message) -> str:
    if isinstance(message, Reply):
        calls = [f"You called {call.name} with {call.arguments}" for call in message.tool_calls]
        return "\n".join([f"You said: {message.text}", *calls] if message.text else calls)
    return f"{message.call.name} answered:\n{message.text}" if isinstance(message, ToolResult) else message.text


def _defused(prompt: str) -> str:
    """Escape `@path`, `$skill` and a leading `/command`. A CLI acts on them, and the prompt quotes the audited tree."""
    escaped = re.sub(r"@(?=\S)|^/", r"\\\g<0>", prompt)
    return re.sub(r"\$(?=[\w-])", "$\N{WORD JOINER}", escaped)
