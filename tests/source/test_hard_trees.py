import json
import os
import signal
import sqlite3
import time
from contextlib import closing, suppress

import psutil
import pytest

LATIN = os.fsdecode(b"caf\xe9.c")
PROGRAM = b"""/* d\xe9j\xe0 */\r
#include <stdio.h>\r
static char table[4];\r
int look(int at) { return table[at]; }\r
int main(void) {\r
    return look(getchar() & 15);\r
}\r
"""


def test_awkward_files_break_no_command(user):
    files = {
        "mes données/à lire.c": PROGRAM,
        LATIN: "int latin(void) { return 0; }",
        "blob.h": bytes(range(256)),
        "long.h": b"char wide[] = {" + b"0x0000000000000001, " * 250_000 + b"}; int after(void) { return 0; }",
        "notes.txt": "look",
    }
    root = user.tree(files, "mon dépôt")
    (root / "loop").symlink_to(".")
    (root / "self.h").symlink_to("self.h")

    facts = json.loads(user.run("ousast", "facts", "--target", root).stdout)
    assert {file["path"]: file["cut_short"] for file in facts["files"]} == {
        LATIN: False,
        "long.h": True,
        "mes données/à lire.c": False,
    }
    assert {file["path"]: file["reason"] for file in facts["not_parsed"]} == {
        "blob.h": "is a binary file",
        "loop": "is a symbolic link",
        "notes.txt": "is in no known language",
        "self.h": "is a symbolic link",
    }
    ranked = user.run("ousast", "rank").stdout
    assert "look  mes données/à lire.c:4" in ranked.splitlines()[0]
    assert "4 shown" in ranked
    assert "1 could not be parsed" in ranked
    assert "4 int look(int at)" in user.run("peek", "look").stdout
    assert "int latin" in user.run("peek", "latin").stdout
    assert len(user.run("peek", "long.h").stdout) < 2000
    for unreadable in ("blob.h", "self.h"):
        user.run("peek", unreadable, status=2)
    found = user.run("search", "look|after").stdout
    assert "à lire.c" in found
    assert "int after" in found
    assert len(found) < 2000
    clean, crash = user.probe(b"\1", b"\5", status=1)
    assert (clean["verdict"], crash["function"], crash["file"]) == ("clean", "look", "mes données/à lire.c")


def stored_files(user):
    with suppress(sqlite3.OperationalError):
        path = user.workspace / "output/tree/facts.db"
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM files").fetchone()[0]
    return 0


@pytest.mark.parametrize("command", ["facts", "audit"])
def test_ctrl_c_stops_parsing_and_keeps_what_is_done(user, command):
    # The first batch is quick, and each of the others would take longer than a user will wait.
    slow = "int f(int n) { g(n); }\n" * 150_000
    root = user.tree({"a.c": "int a() { }" + " " * 600_000} | {f"slow{n}.c": slow for n in range(8)})
    with user.start("ousast", command, "--target", root) as process:
        user.wait_for(lambda: stored_files(user))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        sent = time.monotonic()
        _, complaint = process.communicate(timeout=60)
    assert time.monotonic() - sent < 2
    assert process.returncode == 130, complaint
    assert workers
    assert not any(worker.is_running() for worker in workers)
    assert 0 < stored_files(user) < 9
