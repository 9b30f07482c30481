import json
import os
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent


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

    def start(self, command, *arguments, cwd=None, env=None):
        return subprocess.Popen(
            [CHECKOUT / "bin" / command, *map(str, arguments)],
            cwd=cwd or self.workspace,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, command, *arguments, status=0, **options):
        with self.start(command, *arguments, **options) as process:
            stdout, stderr = process.communicate()
        assert "Traceback" not in stderr, stderr
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, *arguments, "--json", **options).stdout)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
