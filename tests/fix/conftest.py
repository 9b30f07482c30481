"""A tiny library whose driver prints nothing, with one finding and a corpus that probes left."""

import difflib
import shutil
from types import SimpleNamespace

import pytest

SOURCE = """\
#include <string.h>
#include "tag.h"

static int weigh(const char *name, size_t size) {
    int weight = 0;
    for (size_t at = 0; at < size; at++)
        weight += name[at] == 'x' ? 2 : 1;
    return weight;
}

int tag_parse(const unsigned char *data, size_t size) {
    char name[8];
    if (size < 2 || data[0] != 'T')
        return -1;
    memcpy(name, data + 1, size - 1);
    return weigh(name, size - 1);
}
"""
FILES = {
    "tag.h": "#include <stddef.h>\nint tag_parse(const unsigned char *data, size_t size);\n",
    "tag.c": SOURCE,
    "tests/one.c": '#include "../tag.h"\nint main(void) { return tag_parse((const void *)"Txz", 3) != 3; }\n',
}


@pytest.fixture(scope="session")
def found(new_user):
    user = new_user()
    source = user.tree(FILES)
    user.probe("Tab", "Txx", "no", options=("--target", source))
    (crash,) = user.probe("T" + "a" * 9, options=("--confirm",), status=1)
    return SimpleNamespace(user=user, source=source, id=crash["signature"])


@pytest.fixture
def owner(found, user):
    shutil.copytree(found.user.workspace / "output", user.workspace / "output", symlinks=True)
    return user


@pytest.fixture(scope="session")
def diff():
    def make(old, new, path="tag.c", text=SOURCE):
        assert old in text
        sides = (one.splitlines(keepends=True) for one in (text, text.replace(old, new)))
        return "".join(difflib.unified_diff(*sides, f"a/{path}", f"b/{path}"))

    return make
