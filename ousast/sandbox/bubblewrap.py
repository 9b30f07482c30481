"""Builds bubblewrap's arguments, which let a job see only the system's programs, its inputs and its own folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ousast.sandbox.job import Job

JOB_FOLDER = "/job"

REMEDY = """\
On Ubuntu 24.04 and later, AppArmor must allow bubblewrap to make user namespaces:
  sudo apt-get install apparmor-profiles
  sudo ln -s /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser /etc/apparmor.d/bwrap-userns-restrict
In Docker, start the container with
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
If you are already in a throwaway machine or container that holds no secrets, pass --sandbox none."""

ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")

# A tool's prefix may be as wide as ~/.local, so only the parts that hold programs are shown.
_TOOL_PARTS = ("bin", "lib", "lib64", "libexec", "include", "share/cmake*", "*-linux-gnu")


def arguments(job: Job, folder: Path) -> Iterator[str]:
    yield from (*ISOLATION, "--bind", str(folder), "/tmp")
    for path in (*SYSTEM, *installations(job.programs, job.folders)):
        if path in SYSTEM and os.path.islink(path):
            yield from ("--symlink", os.readlink(path), path)
        else:
            yield from ("--ro-bind-try", path, path)
    yield from ("--proc", "/proc", "--dev", "/dev", "--bind", str(folder), JOB_FOLDER)
    for name, source in job.inputs.items():
        yield from ("--ro-bind", str(source), f"{JOB_FOLDER}/{name}")
    # /dev and / are file systems in memory, where no limit would cover what a job writes.
    yield from ("--remount-ro", "/dev", "--remount-ro", "/")
    yield from ("--chdir", JOB_FOLDER)


def installations(programs: Sequence[str], folders: Sequence[str]) -> list[str]:
    places = {Path(place) for program in programs for place in (program, os.path.realpath(program))}
    prefixes = {place.parent.parent for place in places if not any(map(place.is_relative_to, SYSTEM))}
    parts = (str(path) for prefix in prefixes for part in _TOOL_PARTS for path in prefix.glob(part))
    # Inside a folder that is mounted whole, a part may be a link (as lib64 is), which cannot be mounted again.
    return sorted({*folders, *(part for part in parts if not any(map(Path(part).is_relative_to, folders)))})
