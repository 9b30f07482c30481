"""Runs one CLI: its process group, its output, and its connections to our MCP server."""

import os
import re
import selectors
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import IO

from ousast.agents.backends.cli import Cli, Setup
from ousast.agents.mcp import protocol
from ousast.errors import CannotRun
from ousast.models.conversation import ToolCall, ToolSpec
from ousast.models.model import Key

GRACE_SECONDS = 3.0

_WATCHDOG = ("/bin/sh", "-c", "trap '' TERM; read _; kill -KILL 0")
"""This shell leads the CLI's process group. It kills the group when its input closes, however ousast ends."""
_POLL_SECONDS = 0.02
_CHUNK = 1 << 16
_LAST_STDERR_LINES = 3
_SECRET = re.compile(r"KEY|TOKEN$|SECRET|PASSWORD|HEADERS")


class Process:
    """One running agent CLI. No thread watches it, so its output is read only while `listen` or `stop` runs."""

    def __init__(self, cli: Cli, setup: Setup, tools: Sequence[ToolSpec]) -> None:
        self.stream = cli.stream(setup.folder)
        self.server = protocol.McpServer(tools)
        self.calls: deque[tuple[ToolCall, socket.socket]] = deque()
        """The tool calls that have not been answered yet, oldest first."""
        self.is_gone = False
        self._stderr: deque[str] = deque(maxlen=_LAST_STDERR_LINES)
        with ExitStack() as self._held:
            self._selector = self._held.enter_context(selectors.DefaultSelector())
            self._serve(setup)
            self._start(cli, setup)
            self._held = self._held.pop_all()

    def listen(self) -> None:
        """Wait briefly for output and tool calls from the CLI, read them, and notice if it has exited."""
        if self.is_gone:
            return
        self._take_output(_POLL_SECONDS)
        if self._child.poll() is not None:
            self.kill()
            self.stream.exited(self._child.returncode, " ".join(self._stderr))

    def answer(self, text: str) -> None:
        call, connection = self.calls.popleft()
        _send(connection, protocol.result(call, text))

    def stop(self) -> None:
        """End the CLI with SIGTERM before killing it, so that it can still report its token counts."""
        if not self.is_gone:
            os.killpg(self._watchdog.pid, signal.SIGTERM)
            deadline = time.monotonic() + GRACE_SECONDS
            while self._child.poll() is None and time.monotonic() < deadline:
                self._take_output(_POLL_SECONDS)
            self.kill()

    def kill(self) -> None:
        if self.is_gone:
            return
        self.is_gone = True
        with self._held:
            os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._child.kill()  # The CLI may have left the group.
            self._child.wait()
            self._take_output(0)

    def _serve(self, setup: Setup) -> None:
        listener = self._held.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(setup.socket))
        listener.listen()

        def accept() -> None:
            connection = self._held.enter_context(listener.accept()[0])
            self._follow(connection, partial(self._on_request, connection))

        self._selector.register(listener, selectors.EVENT_READ, accept)

    def _start(self, cli: Cli, setup: Setup) -> None:
        temporary = setup.folder / "tmp"
        temporary.mkdir()
        setup.work.mkdir()
        command = cli.command(setup)
        variables = {**cli.inherited(), **command.variables, "TMPDIR": str(temporary), "PWD": str(setup.work)}
        self._keys = [Key(value) for name, value in variables.items() if _SECRET.search(name)]
        watchdog = subprocess.Popen(_WATCHDOG, stdin=subprocess.PIPE, cwd="/", env={}, process_group=0)
        self._watchdog = self._held.enter_context(watchdog)
        try:
            with open(setup.write("prompt", setup.prompt), "rb") as prompt:
                child = subprocess.Popen(
                    [cli.program, *command.arguments],
                    stdin=prompt,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    cwd=setup.work,
                    env=variables,
                    process_group=watchdog.pid,
                )
        except OSError as error:
            raise CannotRun(f"`{cli.program}` could not be started: {error.strerror}.") from error
        self._child = self._held.enter_context(child)
        assert child.stdout
        assert child.stderr
        self._follow(child.stdout, self.stream.take)
        self._follow(child.stderr, self._on_stderr)

    def _follow(self, source: IO[bytes] | socket.socket, on_line: Callable[[bytes], None]) -> None:
        unfinished = b""

        def read() -> None:
            nonlocal unfinished
            chunk = b""
            with suppress(ConnectionError):
                chunk = os.read(source.fileno(), _CHUNK)
            *lines, unfinished = (unfinished + (chunk or b"\n")).split(b"\n")
            for line in filter(bytes.strip, lines):
                on_line(self._without_keys(line))
            if not chunk:
                self._selector.unregister(source)

        self._selector.register(source, selectors.EVENT_READ, read)

    def _take_output(self, patience: float) -> None:
        ready, deadline = self._selector.select(patience), time.monotonic() + GRACE_SECONDS
        while ready and time.monotonic() < deadline:
            for source, _ in ready:
                source.data()
            ready = self._selector.select(0)
        self.stream.read_session_files()

    def _on_request(self, connection: socket.socket, line: bytes) -> None:
        received = self.server.receive(line)
        if isinstance(received, ToolCall):
            self.calls.append((received, connection))
        else:
            _send(connection, received)

    def _on_stderr(self, line: bytes) -> None:
        if not re.match(rb"\s+at ", line):  # A stack trace would push out the message.
            self._stderr.append(line.decode(errors="replace"))

    def _without_keys(self, line: bytes) -> bytes:
        text = line.decode(errors="replace")
        for key in self._keys:
            text = key.scrub(text)
        return text.encode()


def _send(connection: socket.socket, message: bytes) -> None:
    with suppress(OSError):  # If the CLI is gone, its exit is reported elsewhere.
        connection.sendall(message)
