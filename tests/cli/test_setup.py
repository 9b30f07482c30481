import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
import zipfile
from pathlib import Path

import pytest

from ousast.sandbox.toolchain import locate

CHECKOUT = Path(__file__).parents[2]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def clone(user):
    """The real shims around a package that reports its pinned dependency, with two releases of that."""
    report = "import sys, pinned; print(pinned.VERSION, sys.argv[1:])"
    files = {
        "ousast/__main__.py": report,
        "ousast/sandbox/toolchain.py": "print('system packages')",
        "requirements.txt": "pinned==1\n",
    }
    folder = user.tree(files, "my clone")
    shutil.copytree(CHECKOUT / "bin", folder / "bin")
    for version in (1, 2):
        with zipfile.ZipFile(user.folder / f"pinned-{version}-py3-none-any.whl", "w") as wheel:
            about = f"pinned-{version}.dist-info"
            wheel.writestr("pinned.py", f"VERSION = {version}")
            wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: pinned\nVersion: {version}\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{about}/RECORD", "")
    user.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(user.folder), "PIP_CONFIG_FILE": os.devnull}
    return folder


def test_first_use_and_what_follows(user, clone):
    link = user.folder / "linked"
    link.symlink_to(clone / "bin/peek")

    with subprocess.Popen([link], env=user.env, start_new_session=True, **PIPES) as interrupted:
        while not (clone / ".venv/bin/python").exists():
            assert interrupted.poll() is None
            time.sleep(0.01)
        os.killpg(interrupted.pid, signal.SIGKILL)

    with user.start(link, "a b") as first, user.start(clone / "bin/ousast", "peek", "a b") as second:
        stdouts, stderrs = zip(first.communicate(), second.communicate(), strict=True)
    assert stdouts == ("1 ['peek', 'a b']\n",) * 2
    assert "".join(stderrs).count("Making a virtual environment") == 1
    assert "system packages" in "".join(stderrs)
    assert [path.name for path in clone.glob(".venv/lib/*/site-packages/*.pth")] == ["ousast.pth"]

    pins = clone / "requirements.txt"
    os.utime(pins, (0, 0))
    assert user.run(link).stderr == ""
    assert user.run(clone / "bin/peek", env={"PATH": "/no/programs"}).stdout == "1 ['peek']\n"

    pins.write_text("pinned==3\n")
    assert "pip could not install" in user.run(link, status=3).stderr
    pins.write_text("pinned==2\n")
    upgraded = user.run(link)
    assert upgraded.stdout == "2 ['peek']\n"
    assert "Making" not in upgraded.stderr


@pytest.mark.parametrize(
    ("python", "message"),
    [("exit 1", "Python 3.11 or later is needed"), ('case "$*" in *venv*) exit 1; esac', "python3-venv")],
)
def test_an_unfit_python_is_named(user, clone, python, message):
    programs = user.folder / "programs"
    script(programs / "python3", python)
    for name in ("cat", "flock"):
        (programs / name).symlink_to(shutil.which(name))
    result = user.run(clone / "bin/audit", env={"PATH": str(programs)}, status=3)
    assert message in result.stderr
    assert not (clone / ".venv").exists()


def test_every_dependency_has_an_exact_pin():
    lines = (CHECKOUT / "requirements.txt").read_text().lower().splitlines()
    pins = [re.fullmatch(r"([\w.-]+)==[\w.]+", line) for line in lines if not line.startswith("#")]
    assert all(pins)
    needed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w.-]+", name)[0] for name in needed} <= {pin[1] for pin in pins}


class Machine:
    """A PATH that holds only a pretend apt, which installs ripgrep, and a pretend sudo."""

    def __init__(self, folder):
        self.programs = folder / "programs"
        self.log = folder / "log"
        self.log.touch()
        install = f'case "$*" in *ripgrep*) /bin/cp /bin/true "{self.programs}/rg"; esac'
        script(self.programs / "apt-get", f'echo "apt-get $*" >>"{self.log}"; echo progress; {install}')
        script(self.programs / "apt-cache", "echo known")
        script(self.programs / "sudo", f'echo sudo >>"{self.log}"; exec "$@"')

    def locate(self, program, uid, **options):
        code = (
            f"import os; os.geteuid = lambda: {uid}\n"
            f"from ousast.sandbox.toolchain import locate; print(locate({program!r}))"
        )
        options = {"stdin": subprocess.DEVNULL, "env": {"PATH": f".:{self.programs}"}} | PIPES | options
        return subprocess.run([sys.executable, "-I", "-c", code], **options)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_root_installs_without_asking_and_only_once(machine, tmp_path):
    script(tmp_path / "tree/rg", "exit 1")
    for _ in range(2):
        assert machine.locate("rg", 0, cwd=tmp_path / "tree").stdout == f"{machine.programs}/rg\n"
    update, install = machine.log.read_text().splitlines()
    assert update.endswith("update")
    assert install.endswith(" ripgrep")


@pytest.mark.parametrize(("answer", "installed"), [(b"y\n", True), (b"\n", False)])
def test_anyone_else_is_asked_first(machine, answer, installed):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    result = machine.locate("rg", 1000, stdin=terminal, stderr=terminal)
    shown = os.read(keyboard, 65_536).decode()
    os.close(keyboard)
    os.close(terminal)
    assert "Install ripgrep with sudo" in shown
    assert (result.returncode == 0) is installed
    assert ("sudo" in machine.log.read_text()) is installed


def test_without_a_terminal_or_apt_the_packages_are_named(machine):
    assert "Run: sudo apt-get install clang libclang-rt-dev" in machine.locate("clang++", 1000).stderr
    (machine.programs / "apt-get").unlink()
    assert "Debian packages: ninja-build" in machine.locate("ninja", 0).stderr
    assert machine.log.read_text() == ""


def test_a_clang_without_its_runtime_counts_as_missing(machine, tmp_path):
    script(machine.programs / "clang", f"echo {tmp_path}/lib/clang/17.0.1")
    assert "did not work. Run: apt-get install libclang-rt-17-dev" in machine.locate("clang", 0).stderr


def test_a_program_that_is_there_is_found():
    assert locate("sh") == shutil.which("sh")
