"""Gets model replies through agent CLIs, within the budget.

A CLI sends its next request only once its tool call is answered. So the cost is reserved before that answer is given.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ousast.agents.backends.cli import Cli, Setup
from ousast.agents.backends.folders import launch_folder
from ousast.agents.backends.session import CliSession, size
from ousast.models.billing import Bill
from ousast.models.client import Launch, ReplySource, Responder
from ousast.models.conversation import Answer, Conversation, Message, Reply, ToolResult
from ousast.models.failures import AccountError, ContextOverflow, ProviderError
from ousast.models.model import Key

MOST_DETOURS = 4
"""A CLI may send this many requests by itself in one turn, as it does when the model calls an unknown tool."""


@dataclass
class CliSource(ReplySource):
    clis: Mapping[str, Cli]
    root: Path
    """The folder in which each start of a CLI gets a private folder."""

    def responder(self, launch: Launch) -> Responder:
        return CliResponder(launch, self.clis[launch.model.backend], self.root)


class CliResponder(Responder):
    def __init__(self, launch: Launch, cli: Cli, root: Path) -> None:
        super().__init__(launch)
        self._cli = cli
        self._root = root
        self._session: CliSession | None = None
        self._held = ExitStack()
        self._earlier_sessions = Bill()

    def reply_to(self, conversation: Conversation) -> Reply:
        return self._launch.pacer.call(lambda _: self._attempt(conversation))

    def close(self) -> None:
        """End the CLI that is running, if any. A later request starts a new CLI."""
        with self._held:
            if session := self._session:
                self._session = None
                session.end()
                self._earlier_sessions = self._book(session)

    def _attempt(self, conversation: Conversation) -> Answer:
        model = self._launch.model
        due = self._session.result_due(conversation) if self._session else None
        if not due:
            self.close()
        elif self._session and self._session.context + min(model.max_output, model.context // 4) > model.context:
            raise ContextOverflow(f"The conversation has outgrown the window of `{model.name}`.")
        for _ in range(MOST_DETOURS):
            if answer := self._request(conversation, due):
                return answer
            due = None
        raise ProviderError(f"`{self._cli.program}` keeps sending requests without calling any of ousast's tools.")

    def _request(self, conversation: Conversation, due: ToolResult | None) -> Answer | None:
        """Reserve the cost of one model request, let the CLI send it, and record what is known of the real cost."""
        client, launch, session = self._launch.client, self._launch, self._session
        prompt = session.prompt_bound([due] if due else []) if session else self._opening_bound(conversation)
        output = session.output_limit if session else None
        with client.budget.reserve(launch.task, prompt, launch.model, output) as worst:
            session = self._session = session or self._begin_session(conversation, worst)
            client.ledger.reserve(launch.number, launch.record, worst)
            try:
                if due:
                    session.answer(due)
                answer = session.wait(worst, client.cancelled)
            finally:
                self._book(session)
            if answer and isinstance(answer.result, AccountError):
                client.budget.close(answer.result)
        return answer

    def _opening_bound(self, conversation: Conversation) -> int:
        opening = json.dumps([conversation.system, conversation.tools])
        return self._cli.overhead + len(opening) + size(conversation.messages)

    def _begin_session(self, conversation: Conversation, worst: Bill) -> CliSession:
        folder = self._held.enter_context(launch_folder(self._root))
        setup = Setup(folder, conversation.system, opening_prompt(conversation.messages), worst.tokens.output)
        return CliSession(self._cli, setup, conversation.tools, worst)

    def _book(self, session: CliSession) -> Bill:
        bill, stream = self._earlier_sessions.plus(session.account.bill), session.stream
        self._launch.client.ledger.restate(self._launch.number, bill, stream.served_model, stream.source)
        while stream.notices:
            self._launch.client.say(f"{self._cli.program}: {Key(None).quote(stream.notices.pop(0))}")
        return bill


_TAKEN_UP = "You have begun on this already. Go on from the end of what follows."


def opening_prompt(messages: Sequence[Message]) -> str:
    """Return the whole conversation as one text, to be the prompt of a newly started CLI.

    It has more than one message if the CLI is restarted after a rate limit or a crash, or if the Run was resumed.
    """
    first, *later = map(_told, messages)
    return _defused("\n\n".join([first, _TAKEN_UP, *later] if later else [first]))


def _told(message: Message) -> str:
    if isinstance(message, Reply):
        calls = [f"You called {call.name} with {call.arguments}" for call in message.tool_calls]
        return "\n".join([f"You said: {message.text}", *calls] if message.text else calls)
    return f"{message.call.name} answered:\n{message.text}" if isinstance(message, ToolResult) else message.text


def _defused(prompt: str) -> str:
    """Escape `@path`, `$skill` and a leading `/command` in a prompt.

    A CLI would act on them, and the prompt quotes untrusted text from the audited tree.
    """
    escaped = re.sub(r"@(?=\S)|^/", r"\\\g<0>", prompt)
    return re.sub(r"\$(?=[\w-])", "$\N{WORD JOINER}", escaped)
