"""Writes a finding's bundle: a folder that reproduces the crash without ousast."""

import shlex
from pathlib import Path

from ousast.runners.runner import Reproducer, Trial
from ousast.sandbox import bubblewrap
from ousast.storage import write_atomically

# What is shown of a log must not drive the terminal: C0 and C1 controls go, and the marks that reorder text.
_SHOW = (
    r"""show() { cat "$@" | tr -d '\000-\010\013-\037\177' | LC_ALL=C sed -E """
    r"""'s/\xc2[\x80-\x9f]|\xd8\x9c|\xe2\x80[\x8b-\x8f\xa8-\xae]|\xe2\x81[\xa0-\xaf]/?/g' >&2; }"""
)


def write_bundle(folder: Path, trial: Trial, reproducer: Reproducer) -> None:
    assert trial.crash
    launcher = Path(__file__).with_name("reproduce.sh").read_text()
    launcher = launcher.replace("@ISOLATION@", shlex.join(bubblewrap.ISOLATION))
    files = {
        "input": trial.data,
        "sanitizer.txt": trial.crash.log,
        "reproduce.sh": launcher.replace("@SYSTEM@", shlex.join([*bubblewrap.SYSTEM, *reproducer.toolchain])),
        "build-and-run.sh": "".join(f"{line}\n" for line in (_SHOW, *reproducer.script) if line),
        **reproducer.files,
    }
    reproducer.secrets.write(folder)
    for name, content in files.items():
        write_atomically(folder / name, content, executable=name == "reproduce.sh")
