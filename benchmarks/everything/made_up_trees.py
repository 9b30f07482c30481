"""A repository of so many lines: `sample-c`, for its known bugs, amid made-up C, Python and JavaScript."""

import re
import subprocess
from pathlib import Path
from random import Random

from benchmarks.everything.made_up_code import LATER, NOUNS, Module, Writer
from benchmarks.script import CHECKOUT

_MOST_COMMITS = 2_000
_MOST_FUNCTIONS = 200
_MUCH_USED = 30
_FEWEST_IN_C = 3
_FIX_EVERY = 20
_FIRST_COMMIT = 1_700_000_000
_FIXED = {
    "Makefile": "CFLAGS = -Isrc\nshow: $(patsubst %.c,%.o,$(wildcard *.c src/*/*.c))\n\t$(CC) -o $@ $^\n",
    "shop/__init__.py": "",
    "shop/store.py": 'import sqlite3\n\n\ndef connection():\n    return sqlite3.connect(":memory:")\n',
}


def write_tree(folder: Path, lines: int) -> None:
    """The same number of lines always gives the same commits. The last one is a security fix in C."""
    files = _files(lines)
    changed = [path for path, text in files.items() if LATER in text][:_MOST_COMMITS]
    commits = [("Start", {path: _before(text) if path in changed else text for path, text in files.items()})]
    for number, path in reversed(list(enumerate(changed))):
        subject = "Tidy up" if number % _FIX_EVERY else "Fix a buffer overflow in"
        commits.append((f"{subject} {Path(path).stem}", {path: files[path]}))
    git = ["git", "-C", str(folder)]
    folder.mkdir(parents=True)
    subprocess.run([*git, "init", "--quiet", "--initial-branch=main"], check=True)
    history = "".join(_commit(number, *commit) for number, commit in enumerate(commits))
    subprocess.run([*git, "fast-import", "--quiet"], input=history, text=True, check=True)
    subprocess.run([*git, "reset", "--quiet", "--hard"], check=True)


def _files(lines: int) -> dict[str, str]:
    random = Random(lines)
    writer = Writer(random)
    files = _FIXED | {path.name: path.read_text() for path in sorted(CHECKOUT.glob("benchmarks/targets/sample-c/*"))}
    shares = {writer.c: 0.1, writer.python: 0.6, writer.javascript: 0.3}
    modules: dict[object, list[Module]] = {write: [] for write in shares}
    written = dict.fromkeys(shares, 0)
    while sum(written.values()) < lines or len(modules[writer.c]) < _FEWEST_IN_C:
        write = min(shares, key=lambda write: written[write] / shares[write])
        earlier, count = modules[write], min(2 + int(random.lognormvariate(2.0, 0.9)), _MOST_FUNCTIONS)
        module = Module(f"{random.choice(NOUNS)}s", f"{random.choice(NOUNS)}{len(earlier)}", writer.names(count))
        new = write(module, random.choice(earlier[:_MUCH_USED]) if earlier else None)
        earlier.append(module)
        files |= new
        written[write] += sum(text.count("\n") for text in new.values())
    return files


def _before(text: str) -> str:
    return re.sub(f"{LATER}.*\n", "", text)


def _commit(number: int, subject: str, files: dict[str, str]) -> str:
    """As git fast-import reads it. All of the text is ASCII, so its length is its size."""

    def data(text: str) -> str:
        return f"data {len(text)}\n{text}\n"

    header = f"commit refs/heads/main\ncommitter A <a@example.invalid> {_FIRST_COMMIT + 3600 * number} +0000\n"
    changes = (f"M 644 inline {path}\n{data(text.replace(LATER, ''))}" for path, text in files.items())
    return header + data(subject) + "".join(changes)
