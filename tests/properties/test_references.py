"""What `peek` shows is what the file holds, and no reference leads out of the tree."""

import random
import re
from contextlib import suppress

from ousast.errors import UsageError
from ousast.source.tools.reading import read
from ousast.workspace import find_target

NAMES = ("a.c", "src/two words.c", "src/b:1.c", "é/1-2.txt")


def test_a_range_and_its_continuations_show_each_line_once_under_its_own_number(user):
    chance = random.Random(1)
    kinds = ("", "  x", "y\f;", "z\N{LINE SEPARATOR}", "int v;")
    files = {
        name: [f"{kind}{n}" * bool(kind) for n, kind in enumerate(chance.choices(kinds, k=900), 1)] for name in NAMES
    }
    tree = user.tree({name: chance.choice(("\n", "\r\n")).join([*lines, ""]) for name, lines in files.items()})
    target = find_target(str(tree), user.workspace)
    for _ in range(30):
        name, first = chance.choice(NAMES), chance.randint(1, 900)
        last = first + chance.choice((0, 5, 1000))
        ref, shown = f"{chance.choice((name, f'./{name}', tree / name, name.split('/')[-1]))}:{first}-{last}", []
        while ref:
            page = read(target, ref)
            shown += re.findall(r"(?m)^(\d+) .*?(\d+)$", page.replace("\\u2028", "").replace("\\x0c", ""))
            ref = (rest := re.search(r"the rest is (.*)\]$", page)) and rest[1]
        assert shown == [(str(n), str(n)) for n in range(first, min(last, 900) + 1) if files[name][n - 1]]


def test_any_reference_is_served_from_the_tree_or_refused(user):
    outside = user.tree({"far.c": "int canary;\n"}, "outside")
    tree = user.tree({"src/a.c": "int f(void) { return 0; }\n", ".env": "canary\n"})
    (tree / "link").symlink_to(outside)
    (tree / "b.c").symlink_to(tree / ".env")
    target, chance, served = find_target(str(tree), user.workspace), random.Random(2), 0
    folders = ("", "", "../", "src/", "src/../", "link/", "../outside/", "./", "/", f"{outside}/", f"{tree}/")
    names = (*("a.c", "b.c", "far.c") * 3, ".env", "f", "f()", "::", "%", "'", "\0", "\udcff", "x" * 5000, "")
    endings = ("", "", ":1", ":1-1", ":0", ":2-1", ":1:1", ":", ":-1", ":" + "9" * 12, ":\N{ARABIC-INDIC DIGIT ONE}")
    for _ in range(500):
        ref = "".join(chance.choices(folders, k=chance.randint(0, 2))) + chance.choice(names) + chance.choice(endings)
        with suppress(UsageError):
            assert read(target, ref).endswith("\n1 int f(void) { return 0; }"), ref
            served += 1
    assert served > 20
