"""The script that a CLI starts as its MCP server. It joins its standard streams to ousast's socket."""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress

_CHUNK = 1 << 16


def _forward_requests(coordinator: socket.socket) -> None:
    with suppress(OSError):
        while chunk := os.read(sys.stdin.fileno(), _CHUNK):
            coordinator.sendall(chunk)
        coordinator.shutdown(socket.SHUT_RDWR)


def relay(address: str) -> None:
    # A CLI that outlived its server would pay for a request to tell the model that the tool had failed.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as coordinator, suppress(ConnectionError):
        coordinator.connect(address)
        threading.Thread(target=_forward_requests, args=(coordinator,), daemon=True).start()
        while chunk := coordinator.recv(_CHUNK):
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()


if __name__ == "__main__":
    relay(sys.argv[1])
