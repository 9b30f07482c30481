import hashlib
import json
import os
import pty
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

CHECKOUT = Path(__file__).parent.parent
SAMPLE = CHECKOUT / "benchmarks/targets/sample-c"
PATIENCE_SECONDS = 180
CORES = sorted(os.sched_getaffinity(0))


def pytest_configure(config):
    """Each worker keeps to a core, or its audits would fuzz on all of them and starve the other workers' tests."""
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        os.sched_setaffinity(0, [CORES[int(worker.removeprefix("gw")) % len(CORES)]])


@pytest.fixture
def all_cores():
    """For a test of work that is done side by side."""
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES)
    yield
    os.sched_setaffinity(0, own)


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
            start_new_session=True,  # Linux shares the cores out by session, and each fuzzer has its own.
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

    def testcase(self, content):
        data = os.fsencode(content)
        name = hashlib.sha256(data).hexdigest()[:12]
        return self.tree({name: data}, "testcases") / name

    def probe(self, *contents, options=(), status=0):
        said = self.run("probe", *map(self.testcase, contents), *options, "--json", status=status).stdout
        return [json.loads(line) for line in said.splitlines()]

    def reproduce(self, bundle, source, *options, env=None):
        return subprocess.run(
            [Path(bundle, "reproduce.sh"), source, *options],
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    @contextmanager
    def settings(self, text):
        """The only target's target.toml says this for a while."""
        (target,) = self.workspace.glob("output/*/source")
        path = target.with_name("target.toml")
        path.write_text(text)
        try:
            yield
        finally:
            path.unlink()

    def hire(self, provider):
        """The arguments of an audit whose model is this scripted provider."""
        return "audit", "--model", "scripted", "--config", provider.config(self.folder)

    def agents_alone(self, provider=None, *, agents=1, iterations=1, **settings):
        """The arguments of a Run without fuzzing, whose agents start at once and race no wall."""
        settings |= {"agents": agents, "iterations": iterations} | ({"model": "scripted"} if provider else {})
        lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
        lines += [f"[tasks.{name}]" for name in ("facts", "build", "agents")]
        config = ("--config", provider.config(self.folder)) if provider else ()
        return "plane", "run", self.tree({"agents.toml": "\n".join(lines)}, ".") / "agents.toml", *config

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


@pytest.fixture(scope="session")
def sample_audit(new_user):
    """An audit of sample-c on a terminal, stopped with Ctrl-C once it has found what fuzzing can."""
    user, screen = new_user(), bytearray()
    ours, theirs = pty.openpty()

    def watch():
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                screen.extend(chunk)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    with user.start("audit", "--target", SAMPLE, stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        user.wait_for(
            lambda: (
                process.poll() is not None
                or (b"2 found" in screen and any(user.workspace.glob("output/*/rejected/*/report.md")))
            )
        )
        process.send_signal(signal.SIGINT)
        summary, _ = process.communicate(timeout=PATIENCE_SECONDS)
    watcher.join()
    assert process.returncode == 130, screen.decode()
    return SimpleNamespace(user=user, source=SAMPLE, screen=screen.decode(), summary=summary)


@pytest.fixture(scope="session")
def new_auditor(new_user, sample_audit):
    """Makes users who start with the build, the corpus and the findings of that audit."""

    def make():
        user = new_user()
        shutil.copytree(sample_audit.user.workspace / "output", user.workspace / "output", symlinks=True)
        return user

    return make
