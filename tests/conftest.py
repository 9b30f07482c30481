import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
PATIENCE_SECONDS = 180


class User:
    """Runs the real commands from a folder of their own, with their own home."""

    def __init__(self, folder):
        self.folder = folder
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "LANG": "C.UTF-8"}

    def tree(self, files, name="tree"):
        """Write a source tree from {path: text or bytes}, or add to it."""
        for path, content in files.items():
            file = self.folder / name / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.folder / name

    @contextmanager
    def start(self, command, *arguments, cwd=None, env=None, stderr=subprocess.PIPE):
        """A test that fails or gives up leaves no command running."""
        with subprocess.Popen(
            [CHECKOUT / "bin" / command, *map(str, arguments)],
            cwd=cwd or self.workspace,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, command, *arguments, status=0, **options):
        with self.start(command, *arguments, **options) as process:
            stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
        assert "Traceback" not in stderr, stderr
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, *arguments, "--json", **options).stdout)

    def ledger(self):
        index = self.workspace / "logs/index.jsonl"
        return [json.loads(line) for line in index.read_text().splitlines()] if index.exists() else []

    def jobs(self):
        """The processes in this user's sandboxes, known by the job folder that is mounted for them."""
        found = []
        for mounts in Path("/proc").glob("[0-9]*/mountinfo"):
            with suppress(OSError):
                if f"/{self.folder.parent.name}/{self.folder.name}/" in mounts.read_text():
                    found.append(int(mounts.parent.name))
        return found

    @staticmethod
    def wait_for(condition, seconds=PATIENCE_SECONDS):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "It never happened."
            time.sleep(0.02)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture(scope="session")
def new_user(tmp_path_factory):
    """For fixtures that share a build or an audit between tests."""
    return lambda: User(tmp_path_factory.mktemp("user"))
