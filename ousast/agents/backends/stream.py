"""Follows what a running CLI reports on stdout and in its session files, and works out its bill from that."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar

from ousast.meter.usage import Usage, read_usage
from ousast.models.apis.complaints import Complaint
from ousast.models.apis.draft import MISSHAPEN, parse
from ousast.models.billing import Bill, Price, bill_for, total
from ousast.models.conversation import Finish
from ousast.text import well_formed

Event = dict[str, Any]

SUBSCRIPTION_QUOTA = r"(hit|reached) your .{0,30}limit|usage.limit.reached|exhausted your|out of extra usage"
_NOT_LOGGED_IN = r"not (logged|signed) in|/login|(log|sign) ?in again|auth(entication)? (method|required)|unauthorized"
_NO_CONNECTION = r"ECONNREFUSED|ENOTFOUND|unable to connect|connection ?refused"


class RequestState(Enum):
    """What became of the CLI's last model request: it was answered, it failed at no cost, or its cost is unknown."""

    ANSWERED = auto()
    FREE = auto()
    LOST = auto()


class Stream(ABC):
    """A stream collects what one CLI process has reported so far. Each CLI has a subclass that reads its events."""

    session_files: ClassVar[str | None] = None
    """A glob for the CLI's transcripts in its private folder.

    They are read if stdout lacks each request's token counts.
    """

    def __init__(self, folder: Path) -> None:
        self.requests: dict[object, Usage | None] = {}
        """The token counts of each model request, or None while that request is under way."""
        self.total: Usage | None = None
        """The total token counts that the CLI reports when it ends."""
        self.concluded = False
        """Whether the model has given its final reply."""
        self.finish = Finish.STOP
        self.complaint: Complaint | None = None
        self.served_model: str | None = None
        self.notices: list[str] = []
        self.own_tools: list[str] = []
        """The tools other than ours that the CLI offered or used."""
        self.words: list[str] = []
        self._folder = folder
        self._read_up_to: dict[Path, int] = {}

    @property
    def source(self) -> str:
        return "session-file" if self._read_up_to else "stream"

    @property
    def in_flight(self) -> bool:
        return next(reversed(self.requests.values()), Usage()) is None

    @property
    def last_state(self) -> RequestState:
        """Return what became of the last model request. Ask only after the CLI has exited."""
        if self.concluded:
            return RequestState.ANSWERED
        complaint = self.complaint
        was_turned_away = complaint and (complaint.status or complaint.says(_NO_CONNECTION))
        return RequestState.FREE if was_turned_away else RequestState.LOST

    def take(self, line: bytes) -> None:
        """Read one line of stdout. An event of unknown shape is skipped, and any token counts in it are estimated."""
        with suppress(*MISSHAPEN):
            self._on_event(parse(line))

    def take_words(self) -> str:
        text, self.words = "".join(word for word in self.words if isinstance(word, str)), []
        return well_formed(text)

    def read_session_files(self) -> None:
        for line in self._new_session_lines():
            with suppress(*MISSHAPEN):
                self._on_session_line(parse(line))

    def exited(self, status: int, stderr: str) -> None:
        """Note that the CLI exited by itself."""
        if not (self.concluded or self.complaint):
            self.complain(stderr or f"It ended with the status {status}")

    def complain(self, message: object, status: object = None) -> None:
        """Record an error that the CLI reported. If it came without an HTTP status, infer one from its wording."""
        complaint = Complaint(status if type(status) is int else None, "", str(message))
        if complaint.says(SUBSCRIPTION_QUOTA):
            complaint = complaint._replace(status=429)
        elif complaint.status is None:
            named = re.search(r"(?:status|HTTP|API Error):? ([45]\d\d)\b", complaint.message)
            is_account = complaint.is_bad_key or complaint.says(_NOT_LOGGED_IN)
            complaint = complaint._replace(status=int(named[1]) if named else 401 if is_account else None)
        self.complaint = complaint

    @abstractmethod
    def _on_event(self, event: Event) -> None: ...

    def _on_session_line(self, line: Event) -> None:  # noqa: B027
        pass

    def _new_session_lines(self) -> Iterator[bytes]:
        for path in sorted(self._folder.glob(self.session_files)) if self.session_files else ():
            with suppress(OSError), path.open("rb") as file:
                start = file.seek(self._read_up_to.get(path, 0))
                whole, end, _ = file.read().rpartition(b"\n")
                self._read_up_to[path] = start + len(whole + end)
                yield from whole.splitlines()


def counted(fresh: Any, read: Any, written: Any, output: Any, reasoning: Any = None) -> Usage:
    """Make a Usage from a CLI's token counts. It is empty if they cannot be true.

    `fresh`, `read` and `written` are the input tokens that were uncached, read from the prompt cache and written to it.
    They must not overlap. `output` includes `reasoning`.
    """
    block = {
        "input_tokens": fresh,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
        "output_tokens_details": {"thinking_tokens": reasoning},
    }
    return read_usage({"usage": block}) or Usage()


class CliBill:
    """Works out the bill of one CLI process. A request without reported token counts costs what was reserved for it."""

    def __init__(self, stream: Stream, price: Price | None) -> None:
        self._stream = stream
        self._price = price
        self._reserved: list[Bill] = []
        """The highest possible cost of each model request that the CLI has reported, in order."""
        self._unheard_of: list[Bill] = []
        self._lost: Bill | None = None

    def note(self, worst: Bill, state: RequestState) -> None:
        """Record how a wait for the model ended. `worst` is the cost that was reserved for the wait.

        If the CLI reported no new request, the wait only got another tool call from the last reply, which costs
        nothing.
        """
        if state is RequestState.LOST:
            self._lost = worst
        elif state is RequestState.ANSWERED and not self._stream.requests:
            self._unheard_of.append(worst)
        self.catch_up(worst)

    def catch_up(self, worst: Bill) -> None:
        """Note a reserved cost for each request that the CLI has reported since this method last ran."""
        for _ in range(len(self._stream.requests) - len(self._reserved)):
            self._reserved.append(self._unheard_of.pop(0) if self._unheard_of else worst)

    @property
    def bill(self) -> Bill:
        stream = self._stream
        bills = [bill_for(self._price, usage) for usage in stream.requests.values()]
        exact = total(filter(None, bills))
        guesses = [worst for bill, worst in zip(bills, self._reserved, strict=False) if not bill] + self._unheard_of
        lost = [self._lost] if self._lost else []
        if stream.total and stream.total.prompt:
            return total([exact, self._beyond(exact, stream.total, len(guesses)), *lost])
        return total([exact, *guesses, *([] if stream.in_flight else lost)])

    def _beyond(self, exact: Bill, closing: Usage, calls: int) -> Bill:
        """Return a bill for the tokens in the CLI's final total (`closing`) that the `exact` bills do not cover.

        The whole total is not priced at once, because a rate can depend on the size of each prompt.
        """
        known = exact.tokens
        rest = Usage(
            _less(closing.prompt, exact.prompt),
            _less(closing.cache_read, known.cached_input),
            _less(closing.cache_write, known.cache_write),
            output=_less(closing.output, known.output),
            reasoning=_less(closing.reasoning, known.reasoning),
        )
        bill = bill_for(self._price, rest) if rest.prompt else None
        return bill._replace(calls=max(calls, 1)) if bill else Bill()


def _less(whole: int | None, part: int | None) -> int | None:
    return None if whole is None else max(0, whole - (part or 0))
