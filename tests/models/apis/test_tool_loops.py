"""Over HTTP, against a server that checks each API's rules and keeps its own bill."""

import pytest

from benchmarks.scripted_provider import BrokenStream, Call, Garbage, HttpError, Say, ScriptedProvider, Thinking
from ousast.models.conversation import Finish, Reply
from ousast.models.failures import Busy, ContextOverflow, PassingFailure, ProviderError
from tests.models.apis.wire import KEY, ask, opening


def playing(api, *steps, **options):
    left = list(steps)
    return ScriptedProvider(lambda _: left.pop(0), api, key=KEY, **options)


def test_a_loop_with_reasoning_is_billed_as_the_server_bills_it(api):
    steps = [
        Thinking("Look first.", [Call("read", ref="main"), Call("read", ref="parse")]),
        Call("read", ref="x" * 100_000),
        Thinking("Long. " * 10_000, Say("Never said.")),
        Say(""),
        Thinking("Nearly there.", Say("Done.")),
        Say("Bye."),
    ]
    conversation = opening("Find the bug. " * 2000)
    with playing(api, *steps) as provider:
        answers = [ask(provider, api, conversation) for _ in steps]
    replies = [answer.result for answer in answers]
    assert all(isinstance(reply, Reply) for reply in replies), replies
    assert [reply.finish for reply in replies] == [Finish.STOP, Finish.CUT_OFF, Finish.CUT_OFF, *[Finish.STOP] * 3]
    assert [len(reply.tool_calls) for reply in replies] == [2, 0, 0, 0, 0, 0]
    assert replies[4].text == "Done."
    kinds, bill = ("uncached", "cache_read", "cache_write", "output"), provider.bill
    counted = [sum(getattr(answer.usage, kind) or 0 for answer in answers) for kind in kinds]
    assert counted == [bill.input, bill.cached_input, bill.cache_write, bill.output]
    assert bill.cached_input > bill.input + bill.cache_write


@pytest.mark.parametrize(
    ("step", "failure"),
    [
        (BrokenStream(), PassingFailure),
        (Garbage("message"), ProviderError),
        (HttpError(429), Busy),
        (HttpError(500), PassingFailure),
    ],
)
def test_failures(api, step, failure):
    with playing(api, step) as provider:
        result, usage, *_ = ask(provider, api, opening())
    assert type(result) is failure
    assert usage is None or usage.output == provider.bill.output


def test_an_overflow(api):
    with playing(api, context=100) as provider:
        assert type(ask(provider, api, opening("x" * 1000)).result) is ContextOverflow
