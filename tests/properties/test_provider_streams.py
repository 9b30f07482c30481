"""How a reply travels makes no difference. `tests/models/apis/test_replies.py` cuts streams off and spoils values."""

import random
import socket
import threading

import pytest

from ousast.models.apis import adapter_for
from ousast.models.conversation import Reply
from ousast.models.failures import ProviderError
from ousast.models.transport import HttpRequest, send
from tests.models.apis.wire import KEY, MAKERS, model, read, working_turn
from tests.properties.damage import in_chunks

TEXT = "naïve \N{LINE SEPARATOR}\x85 漢字 \N{BUG} data: [DONE]"

pytestmark = pytest.mark.parametrize("api", MAKERS)


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)


def stream_of(api):
    """With characters of several bytes, so that a cut can fall inside one."""
    return working_turn(api).replace(b"ading.", f"ading. {TEXT}".encode())


def over_http(api, chunks):
    def serve():
        with server.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            for chunk in [*chunks, b""]:
                connection.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        response = send(HttpRequest(f"http://127.0.0.1:{server.getsockname()[1]}/", None), {}, threading.Event())
    return adapter_for(model(api)).read(response)


def test_any_split_into_chunks_with_any_line_ends_and_comments_gives_the_same_reply(api):
    chance = random.Random(api)
    for _ in range(12):
        fillers = (b"",) if api == "ollama" else (b"", b": keep-alive", b"event: message", b"id: 7", b"retry: 50")
        lines = [
            line for event in stream_of(api).splitlines() if event for line in (chance.choice(fillers), event, b"")
        ]
        end = chance.choice((b"\n", b"\r\n", b"\r"))
        reply, usage, *_ = over_http(api, in_chunks(chance, end.join(lines)))
        assert (reply.text, usage.prompt, usage.output) == (f"Reading. {TEXT}", 100, 30)
        assert [call[1:] for call in reply.tool_calls] == [("read", '{"ref":"main"}')] * 2


def test_an_event_that_is_garbled_fails_the_reply_and_is_not_passed_over(api):
    chance = random.Random(api)
    for _ in range(150):
        events = [event for event in stream_of(api).splitlines() if event]
        number = chance.randrange(len(events))
        at = chance.randrange(events[number].index(b"{") + 1, len(events[number]))
        events[number] = events[number][:at] + bytes(chance.choices(b"\0\1\xff[x ", k=chance.randint(0, 9)))
        result, usage, *_ = read(api, b"\n\n".join(events))
        assert isinstance(result, ProviderError), events[number]
        assert usage is None or usage.output == 30


def test_any_bytes_give_a_reply_or_a_typed_failure(api):
    chance, whole = random.Random(api), stream_of(api)
    for _ in range(300):
        start, at = chance.randrange(len(whole)), chance.randrange(len(whole))
        noise = chance.choice((chance.randbytes(chance.randint(0, 9)), whole[start : start + 80]))
        assert isinstance(
            read(api, whole[:at] + noise + whole[at + chance.randint(0, 80) :]).result, Reply | ProviderError
        )
