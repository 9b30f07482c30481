"""Sources whose lines end in CR, or in CR and LF."""

import pytest

from ousast.source.index import Index
from ousast.source.leads.search import find_leads
from ousast.source.tools.reading import read
from ousast.source.tools.searching import search

C = "// A comment ends with its line.\n#define TWICE(x) \\\n  (2 * (x))\nint twice(int n)\n{\n  return TWICE(n);\n}\n"
PYTHON = "import os\n# A comment.\ndef run(request):\n    os.system('ls ' + request.args['name'])\n"


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_they_are_read_searched_and_traced_like_any_other(target_of, ending):
    target = target_of({"a.c": C.replace("\n", ending), "app.py": PYTHON.replace("\n", ending)})
    assert read(target, "twice") == "a.c:4-7 twice\n4 int twice(int n)\n5 {\n6   return TWICE(n);\n7 }"
    assert read(target, "TWICE").startswith("a.c:2-3 ")
    for pattern in ("return TW", r"^\s+return", r"\(n\);$"):
        assert search(target, pattern) == "a.c\n twice:\n  6 return TWICE(n);"
    assert search(target, "comment.*define") == search(target, "^absent") == "No matches."
    index = Index(target)
    index.refresh()
    assert [(one.function, one.line) for one in find_leads(target, index)] == [("run", 4)]


def test_a_stray_cr_counts_only_where_the_compiler_counts_it(target_of):
    target = target_of({"a.c": "int a;\rint b;\nint needle;\n", "a.go": "package a\r \nvar needle int\n"})
    assert search(target, "needle") == "a.c\n 3 int needle;\na.go\n 2 var needle int"
