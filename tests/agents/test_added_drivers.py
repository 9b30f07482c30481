"""Drivers that are wrong on purpose, and the rules that meet them before any model is asked."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

PROGRAM = """\
#include <stdio.h>
#include "box_private.h"
int main(void) {
    char text[64];
    size_t size = fread(text, 1, sizeof text, stdin);
    return size > 9 ? copy_tag(text, size) : 0;
}
"""


@pytest.fixture(scope="module")
def box(new_user, box_library, driver):
    user = new_user()
    source = user.tree(box_library | {"tool.c": PROGRAM})

    def add(body, prelude="", status=0):
        done = user.run("state", "add-driver", user.testcase(driver(body, prelude)), "--target", source, status=status)
        return done.stderr if status else re.search(r"driver-\w+", done.stdout)[0]

    def probe(harness, *inputs, status=0):
        return user.probe(*inputs, options=("--harness", harness, "--confirm"), status=status)

    def filed(verdict):
        listing = user.json("ousast", "findings")
        return next(one for one in listing["findings"] + listing["rejected"] if one["id"] == verdict["signature"])

    return SimpleNamespace(user=user, source=source, add=add, probe=probe, filed=filed)


def test_a_driver_that_leaves_the_public_interface_or_does_not_work_is_refused(box):
    call = "copy_tag(text.bytes, size);"
    for body, prelude, why in [
        (call, '#define WHICH "../box_private.h"\n#include WHICH', "box_private.h, which is not a public header"),
        (call, "int copy_tag(const char *, size_t);", "uses copy_tag"),
        ("box_tag(&first);", "int copy_tag(const char *p, size_t n) { return p[n]; }", "defines copy_tag"),
        ("box_tag(&first);", '#/**/line 1 "tree/box.c"', "may not use `#line`"),
        ("box_tag(&missing);", "", "line 8:14: error: use of undeclared identifier 'missing'"),
        ("box_size(NULL);", "", "does not survive trivial input (null dereference)"),
    ]:
        assert why in box.add(body, prelude, status=2)
    assert not list(box.user.workspace.glob("output/*/drivers/*"))


def test_a_driver_that_reuses_what_it_freed_is_at_fault_in_whichever_call(box):
    harness = box.add(
        "box *b = box_new(); box_free(b);\n"
        "if (size == 3) box_size(b);\n"
        "if (size == 4) box_free(b);\n"
        "if (size == 5) return data[size];"
    )
    verdicts = box.probe(harness, "333", "4444", "55555")
    assert [(one["verdict"], one["reason"]) for one in verdicts] == [("rejected", "the driver's fault")] * 3


def test_an_unsafe_api_and_a_null_dereference_are_neither_findings_nor_denial_of_service(box):
    (unsafe,) = box.probe(box.add("box_load(&first);"), "abc")
    assert "documented as unsafe" in unsafe["reason"]
    (null,) = box.probe(box.add("box_peek(&first);"), "abc")
    assert (box.filed(null)["reason"], box.filed(null)["denial_of_service"]) == ("null dereference", False)
    assert "no code that the other harnesses do not" in box.add("(void)box_peek(&first);", status=2)


def test_a_crash_is_unverified_until_a_trusted_harness_shows_it(box):
    harness = box.add("box_tag(&first);")
    assert box.user.probe("TAG45")[0]["verdict"] == "clean"
    (crash,) = box.probe(harness, "TAG45", status=1)
    assert box.filed(crash)["status"] == "unverified"
    assert "Unverified" in Path(crash["bundle"], "report.md").read_text()
    assert box.user.reproduce(crash["bundle"], box.source).returncode == 1

    box.probe("tool", "TAG4567890", status=1)
    assert (box.filed(crash)["status"], box.filed(crash)["harness"]) == ("confirmed", "tool")
    assert not Path(crash["bundle"], "drivers").exists()


def test_drivers_come_back_in_a_new_build_and_the_trusted_harnesses_get_their_crashes_at_once(
    user, box_library, driver
):
    source = user.tree(box_library | {"tool.c": PROGRAM})
    file = user.testcase(driver("box_tag(&first);").replace("int LLVM", 'extern "C" int LLVM'))
    file.write_text(file.read_text().replace('#include "box.h"', 'extern "C" {\n#include "box.h"\n}'))
    harness = re.search(r"driver-\w+", user.run("state", "add-driver", file, "--target", source).stdout)[0]
    user.tree({"box.c": box_library["box.c"] + "\n"})
    user.probe("TAG4567890", options=("--harness", harness, "--confirm"), status=1)
    (finding,) = user.json("ousast", "findings")["findings"]
    assert (finding["status"], finding["harness"]) == ("confirmed", "tool")
