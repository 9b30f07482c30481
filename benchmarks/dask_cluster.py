"""Test equipment: a real scheduler and workers on loopback, which cannot see the folders that they are told of."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_DASK = (sys.executable, "-m", "dask")
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_PATIENCE_SECONDS = 120


class Cluster:
    def __init__(self, folder: Path, hidden: Sequence[Path], env: Mapping[str, str] = {}) -> None:
        """With Dask's settings for TLS in `env`, it speaks nothing else."""
        self.folder = folder
        self._hidden = hidden
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder), **env}
        self._protocol = "tls" if env else "tcp"
        self._processes: list[subprocess.Popen[bytes]] = []
        self.address = f"{self._protocol}://127.0.0.1:0"
        folder.mkdir(parents=True, exist_ok=True)

    def start_scheduler(self) -> subprocess.Popen[bytes]:
        """A later one takes the first one's address."""
        (card := self.folder / "scheduler.json").unlink(missing_ok=True)
        port = self.address.rpartition(":")[2]
        scheduler = self._start("scheduler", "scheduler", "--port", port, "--scheduler-file", str(card))
        self._wait_until_log_says("scheduler", "Scheduler at", scheduler)
        while not (card.exists() and card.read_text().endswith("}")):
            time.sleep(0.02)
        self.address = json.loads(card.read_text())["address"]
        return scheduler

    def start_workers(self, *names: str, threads: int = 1) -> list[subprocess.Popen[bytes]]:
        options = ("--no-nanny", "--nthreads", str(threads))
        workers = [
            self._start(name, "worker", self.address, *options, "--local-directory", str(self.folder / name))
            for name in names
        ]
        for name, worker in zip(names, workers, strict=True):
            self._wait_until_log_says(name, "Registered to", worker)
        return workers

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self) -> None:
        for process in self._processes:
            if process.poll() is None:
                self.kill(process)

    def _start(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        blinds = [word for folder in self._hidden for word in ("--tmpfs", str(folder))]
        command = [*_DASK, *arguments, *_LOOPBACK, "--protocol", self._protocol]
        with (self.folder / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", *blinds, *command],
                cwd=self.folder,
                env=self._env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def _wait_until_log_says(self, name: str, words: str, process: subprocess.Popen[bytes]) -> None:
        deadline, log = time.monotonic() + _PATIENCE_SECONDS, self.folder / f"{name}.log"
        while words not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.02)
