"""Drives one agent CLI process through a conversation, one tool call at a time. A conversation may need several."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from ousast.agents.backends.cli import Cli, Setup
from ousast.agents.backends.process import GRACE_SECONDS, Process
from ousast.agents.backends.stream import SUBSCRIPTION_QUOTA, CliBill, RequestState
from ousast.errors import Cancelled, OusastError
from ousast.meter.usage import Usage
from ousast.models.billing import LONGEST_CALL, Bill
from ousast.models.conversation import Answer, Conversation, Finish, Message, Reply, ToolResult, ToolSpec, encode
from ousast.models.failures import AccountError, Busy, PassingFailure, ProviderError
from ousast.models.model import Key
from ousast.models.transport import HttpResponse

MESSAGE_OVERHEAD = 256
"""The most tokens that a CLI wraps around a tool's result."""

_USAGE_LAG_SECONDS = 0.5
"""How long to wait after a tool call for the CLI to report a new model request.

If it reports none, the tool call is taken to be a further call in the previous reply.
"""
_REST_OF_REPLY_SECONDS = 30


def size(messages: Sequence[Message]) -> int:
    """Return the most tokens that these messages can take. No token is shorter than a byte."""
    return sum(len(encode(message)) + MESSAGE_OVERHEAD for message in messages)


class CliSession:
    def __init__(self, cli: Cli, setup: Setup, tools: Sequence[ToolSpec], worst: Bill) -> None:
        self.output_limit = setup.output_limit
        self._cli = cli
        self._setup = setup
        self._process = Process(cli, setup, tools)
        self.stream = self._process.stream
        self.account = CliBill(self.stream, cli.model.price)
        self._worst = worst
        self._reply: Reply | None = None
        self._sizes = [worst.prompt]
        """Upper bounds on the tokens that we gave the CLI before each known request, and since the last of them."""

    @property
    def context(self) -> int:
        """Return the conversation's size in tokens, from the last request whose token counts were reported."""
        return next((one.prompt + (one.output or 0) for one in self._newest_first() if one and one.prompt), 0)

    def result_due(self, conversation: Conversation) -> ToolResult | None:
        """Return the tool result that the CLI is waiting for.

        Return None if the CLI has exited, or if the conversation does not end with its last reply and one result.
        """
        self._process.listen()
        match conversation.messages[-2:]:
            case [reply, ToolResult() as result] if reply is self._reply and not self._process.is_gone:
                return result
        return None

    def prompt_bound(self, added: Sequence[Message]) -> int:
        """Return an upper bound on the prompt tokens of the CLI's next request, once the `added` messages are sent."""
        bound = self._sizes[-1] + size(added)
        for usage, given in zip(self._newest_first(), reversed(self._sizes[:-1]), strict=False):
            if usage and usage.prompt:
                break
            bound += given + self.output_limit
        return self.context + bound

    def answer(self, result: ToolResult) -> None:
        self._sizes[-1] += size([result])
        self._process.answer(result.text)

    def wait(self, worst: Bill, cancelled: threading.Event) -> Answer | None:
        """Wait until the model calls a tool or the CLI exits, and return the result.

        Return None if the CLI first sends the model another request on its own.
        """
        self._worst, state = worst, RequestState.LOST
        try:
            result, state = self._next(cancelled)
        finally:
            if state is RequestState.LOST:
                self._process.stop()
                state = state if self._process.server.has_listed_tools or self.stream.requests else RequestState.FREE
            self.account.note(worst, state)
        self._sizes += [0] * (len(self.stream.requests) + 1 - len(self._sizes))
        if isinstance(result, Reply):
            self._reply = result
            self._sizes[-1] += 0 if self.stream.requests else size([result])
        return None if result is None else Answer(result, free=state is RequestState.FREE)

    def end(self) -> None:
        process = self._process
        try:
            if self._cli.reports_late and process.calls and not process.is_gone:
                self._cli.bar_requests(self._setup)
                deadline = time.monotonic() + GRACE_SECONDS
                while (process.calls or self.stream.in_flight) and not process.is_gone and time.monotonic() < deadline:
                    while process.calls:
                        process.answer("The session is over.")
                    process.listen()
        finally:
            if not self._cli.stops_cleanly:
                process.kill()
            process.stop()
            self.account.catch_up(self._worst)

    def _newest_first(self) -> list[Usage | None]:
        return [*reversed(self.stream.requests.values())]

    def _next(self, cancelled: threading.Event) -> tuple[Reply | OusastError | None, RequestState]:
        process, stream, program = self._process, self.stream, self._cli.program
        known, was_queued = len(self._sizes) - 1, bool(process.calls)
        started = uncalled_at = time.monotonic()
        while True:
            process.listen()
            now, new_requests = time.monotonic(), len(stream.requests) - known
            if stream.own_tools and not self._cli.keeps_own_tools:
                tools = Key(None).quote(", ".join(stream.own_tools))
                failure = AccountError(f"`{program}` has tools that should be off ({tools}), and was stopped.")
                return failure, RequestState.LOST
            if stream.finish is not Finish.STOP:
                state = RequestState.ANSWERED if new_requests else RequestState.LOST
                return Reply(stream.take_words(), (), stream.finish), state
            if process.is_gone:
                went_uncounted = stream.concluded and stream.requests and not new_requests
                return self._final_outcome(), RequestState.LOST if went_uncounted else stream.last_state
            if cancelled.is_set():
                raise Cancelled("The model call was cancelled.")
            if not process.calls:
                uncalled_at = now
                if new_requests > 1:
                    return None, RequestState.ANSWERED
                if now - started > LONGEST_CALL.total_seconds():
                    return PassingFailure(f"`{program}` went silent."), RequestState.LOST
            elif now - uncalled_at >= self._time_for_usage(has_shown=was_queued or new_requests > 0):
                return Reply(stream.take_words(), (process.calls[0][0],), Finish.STOP), RequestState.ANSWERED

    def _time_for_usage(self, *, has_shown: bool) -> float:
        """Return how many seconds to wait for a reply's token counts.

        A CLI may call a tool before the reply has ended.
        """
        if self.stream.in_flight and not self._cli.reports_late:
            return _REST_OF_REPLY_SECONDS
        return 0 if has_shown else _USAGE_LAG_SECONDS

    def _final_outcome(self) -> Reply | OusastError:
        """Return the final reply of a CLI that has exited, or the failure that it reported."""
        complaint, model, program = self.stream.complaint, self._cli.model, self._cli.program
        if not complaint:
            if not self._process.server.has_listed_tools:
                return ProviderError(f"`{program}` did not load ousast's tools.")
            return Reply(self.stream.take_words(), (), Finish.STOP)
        if complaint.is_refusal:
            return Reply(self.stream.take_words(), (), Finish.REFUSED)
        said = f"`{program}` said: {Key(None).quote(complaint.message).rstrip('.')}."
        if complaint.says(SUBSCRIPTION_QUOTA):
            return Busy(said)
        if complaint.is_bad_key and not model.key_env:
            remedy = "To use a key instead, name its variable as `key_env` in a model's entry under [models]."
            return AccountError(f"{said} Start `{program}` yourself and log in. {remedy}")
        if not (complaint.status or self._process.server.has_listed_tools):
            return ProviderError(f"{said} Check that it starts by itself, is logged in and has a model.")
        return complaint.failure(replace(model, base_url=f"`{program}`"), Key(None), HttpResponse())
