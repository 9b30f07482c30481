"""Launches on agent CLIs. A CLI sends no request until its tool call is answered, so each can be reserved first."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ousast.agents.backends.cli import Cli, Setup
from ousast.agents.backends.folders import launch_folder
from ousast.agents.backends.prompt import opening_prompt
from ousast.agents.backends.session import CliSession, size
from ousast.agents.backends.stream import RequestState
from ousast.models.conversation import Conversation, Reply, ToolResult
from ousast.models.failures import AccountError, ContextOverflow, ProviderError
from ousast.models.key import Key
from ousast.models.launch import Ticket
from ousast.models.ledger import Ledger
from ousast.models.live import CallAttempt, LiveClient, LiveLaunch
from ousast.models.replay import Recording
from ousast.models.responses import Responses
from ousast.models.routing import Routes
from ousast.models.usage import Bill

MOST_DETOURS = 4
"""How often in one turn a CLI may go on by itself, as it does when the model calls a tool that does not exist."""


class Installed(NamedTuple):
    clis: Mapping[str, Cli]
    root: Path
    """Of the launches' folders."""


class CliClient(LiveClient["CliLaunch"]):
    def __init__(
        self,
        routes: Routes,
        ledger: Ledger,
        responses: Responses,
        recording: Recording,
        installed: Installed,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(routes, ledger, responses, recording, say)
        self._installed = installed

    def _begin(self, ticket: Ticket) -> "CliLaunch":
        return CliLaunch(ticket, self, self._installed.clis[ticket.model.backend], self._installed.root)


class CliLaunch(LiveLaunch):
    def __init__(self, ticket: Ticket, client: CliClient, cli: Cli, root: Path) -> None:
        super().__init__(ticket, client)
        self._client = client
        self._cli = cli
        self._root = root
        self._session: CliSession | None = None
        self._held = ExitStack()
        self._earlier_sessions = Bill()

    def end(self, *, cut_short: bool) -> None:
        self._end_session()
        super().end(cut_short=cut_short)

    def _buy(self, conversation: Conversation) -> Reply:
        return self._client.insist(self.ticket.model, None, lambda _: self._attempt(conversation))

    def _attempt(self, conversation: Conversation) -> CallAttempt:
        model = self.ticket.model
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
        client, ticket, session = self._client, self.ticket, self._session
        prompt = session.prompt_bound([due] if due else []) if session else self._opening_bound(conversation)
        output = session.output_limit if session else None
        with client.budget.reserve(ticket.task, prompt, ticket.model, output) as worst:
            session = self._session = session or self._begin_session(conversation, worst)
            client.ledger.reserve(ticket.number, ticket.record, worst)
            try:
                if due:
                    session.answer(due)
                result, fate = session.wait(worst, client.cancelled)
            finally:
                self._book(session)
            if isinstance(result, AccountError):
                client.budget.close(result)
        return None if result is None else CallAttempt(result, fate is RequestState.FREE)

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
        self._client.ledger.restate(self.ticket.number, bill, stream.served_model, stream.source)
        while stream.notices:
            self._client.say(f"{self._cli.program}: {Key(None).quote(stream.notices.pop(0))}")
        return bill
