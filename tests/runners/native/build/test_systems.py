"""Each tree holds one bug, which shows only if the tree's own flags and generated files were used."""

import json
import os
import shutil
import subprocess

import pytest

TOOL = """\
#include <stdio.h>
#include <stdlib.h>
#ifndef TRIGGER
#define TRIGGER -2
#endif
int room(void);
int main(void) { return getchar() == TRIGGER ? ((char *)malloc(room()))[4] : 0; }
"""
ROOM = "int room(void) { return 4; }\n"
ALONE = "#define TRIGGER '!'\n" + TOOL
CMAKE = "cmake_minimum_required(VERSION 3.10)\nproject(tool C)\n"
PLAIN_CMAKE = CMAKE + "add_executable(tool tool.c room.c)\ntarget_compile_definitions(tool PRIVATE TRIGGER=33)\n"
MESON = """\
project('tool', 'c')
room = custom_target('room', input: 'room.txt', output: 'room.c', command: ['cp', '@INPUT@', '@OUTPUT@'])
executable('tool', 'tool.c', room, c_args: '-DTRIGGER=33')
"""
AUTOTOOLS = {
    "configure.ac": "AC_INIT([tool], [1])\nAM_INIT_AUTOMAKE([no-dependencies])\nAC_PROG_CC\n"
    "AC_DEFINE([TRIGGER], [33])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "bin_PROGRAMS = tool\ntool_SOURCES = tool.c room.c\n",
    "tool.c": TOOL,
    "room.c": ROOM,
}
DATABASE = [
    {"directory": "/else where/out", "file": "../tool.c", "command": 'cc -D TRIGGER=33 -c "/else where/tool.c"'},
    {"directory": "/else where/out", "file": "../room.c", "arguments": ["cc", "-I", "../a/b", "-c", "../room.c"]},
]
TREES = {
    "CMake with generated files": (
        "CMake",
        {
            "CMakeLists.txt": CMAKE + "configure_file(trigger.h.in trigger.h)\n"
            "add_custom_command(OUTPUT room.c COMMAND cp ${CMAKE_SOURCE_DIR}/room.txt room.c)\n"
            "add_executable(tool tool.c room.c)\ntarget_include_directories(tool PRIVATE ${CMAKE_BINARY_DIR})\n",
            "trigger.h.in": "#define TRIGGER 33\n",
            "room.txt": ROOM,
            "tool.c": '#include "trigger.h"\n' + TOOL,
            "_build/CMakeCache.txt": "CMAKE_HOME_DIRECTORY:INTERNAL=/elsewhere\n",
        },
    ),
    "only configure.ac": ("autotools", AUTOTOOLS),
    "a hand-written configure": (
        "configure",
        {
            "configure": "#!/bin/sh\necho CFLAGS=-DTRIGGER=33 >settings\n",
            "Makefile": "include settings\ntool: tool.o room.o\n",
            "tool.c": TOOL,
            "room.c": ROOM,
        },
    ),
    "Make with a fixed compiler and stale objects": (
        "Make",
        {
            "Makefile": "CC = /opt/old/bin/gcc-4.8 -DTRIGGER=33\ntool: tool.o room.o\n",
            "tool.c": TOOL,
            "room.c": ROOM,
            **dict.fromkeys(["tool.o", "room.o", "tool"], b"\x7fELF stale"),
        },
    ),
    "Make with another vendor's compiler": (
        "Make",
        {"Makefile": "CC = xlc\nCFLAGS = -DTRIGGER=33\ntool: tool.o room.o\n", "tool.c": TOOL, "room.c": ROOM},
    ),
    "meson with a generated source": ("meson", {"meson.build": MESON, "tool.c": TOOL, "room.txt": ROOM}),
    "a database from another path": (
        "compile_commands.json",
        {
            "compile_commands.json": json.dumps(DATABASE),
            "tool.c": TOOL,
            "room.c": "#include <size.h>\n" + ROOM.replace("4", "SIZE"),
            "a/b/size.h": "#define SIZE 4\n",
            "size.h": "#define SIZE 400\n",
        },
    ),
    "a broken build": ("loose sources", {"CMakeLists.txt": "nonsense(", "tool.c": ALONE, "room.c": ROOM}),
    "a project one folder down": (
        "Make",
        {
            "thé tool/Makefile": "CFLAGS = -DTRIGGER=33\nall: tool.o\n",
            "thé tool/tool.c": TOOL,
            "beside/the róom.c": ROOM,
            "docs/Makefile": "all:\n",
        },
    ),
    "a system library that no build names": (
        "loose sources",
        {"tool.c": ALONE, "room.c": "#include <resolv.h>\nint room(void) { return ns_get16((u_char[]){0, 4}); }\n"},
    ),
    "a system library that the build names": (
        "Make",
        {
            "Makefile": "LDLIBS = -lresolv\ntool: tool.o room.o\n",
            "tool.c": ALONE,
            "room.c": "unsigned ns_get16(const char *);\nint room(void) { return ns_get16((char[]){0, 4}); }\n",
        },
    ),
    "old C": (
        "loose sources",
        {
            "tool.c": "int shared;\n" + ALONE,
            "room.c": "int shared;\ninline twice(n) { return 2 * n; }\nroom() { return twice(half()) + shared; }\n",
            "half.c": 'inline half() { return atoi("2"); }\n',
        },
    ),
}


def find_the_bug(user, source):
    """The crash, and what was said about the build."""
    said = user.run("probe", *map(user.testcase, "!?"), "--target", source, "--confirm", "--json", status=1)
    crash, clean = map(json.loads, said.stdout.splitlines())
    assert (crash["kind"], clean["verdict"]) == ("heap-buffer-overflow", "clean")
    return crash, said.stderr


def assert_reproduces(user, crash, source):
    reproduced = user.reproduce(crash["bundle"], source)
    assert (reproduced.returncode, crash["kind"] in reproduced.stderr) == (1, True), reproduced.stderr


def last_tried(said):
    return said.rpartition("Building with ")[2].splitlines()[0]


@pytest.mark.parametrize("name", TREES)
def test_a_tree_is_built_its_own_way_and_its_bug_reproduces(user, name):
    system, files = TREES[name]
    source = user.tree(files, "mön projet")
    if "tool" in files:
        (source / "tool").chmod(0o755)
    crash, said = find_the_bug(user, source)
    assert last_tried(said) == system
    assert (crash["function"], crash["file"]) == ("main", next(path for path in files if path.endswith("tool.c")))
    assert_reproduces(user, crash, source)
    assert {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()} == files.keys()


def test_a_shipped_configure_is_not_regenerated_however_stale_it_looks(user):
    source = user.tree(AUTOTOOLS | dict.fromkeys(["AUTHORS", "ChangeLog", "NEWS", "README"], ""))
    subprocess.run(["autoreconf", "-i"], cwd=source, check=True, capture_output=True)
    user.tree({"configure.ac": "m4_fatal([regenerated])\n"})
    for generated in ("configure", "aclocal.m4", "Makefile.in"):
        os.utime(source / generated, (1, 1))
    crash, said = find_the_bug(user, source)
    assert last_tried(said) == "configure"
    assert_reproduces(user, crash, source)


def test_a_header_only_library_is_compiled_with_its_implementation_macro(user):
    header = """\
#include <stddef.h>
int tiny_parse(const unsigned char *data, size_t size);
#ifdef TINY_IMPLEMENTATION
int tiny_parse(const unsigned char *data, size_t size) { return size && data[0] == '!' ? data[size] : 0; }
#endif
"""
    source = user.tree({"tiny.h": header})
    crash, _ = find_the_bug(user, source)
    assert (crash["function"], crash["file"]) == ("tiny_parse", "tiny.h")
    assert_reproduces(user, crash, source)


def test_each_of_several_mains_is_a_harness(user):
    harmless = "#include <stdio.h>\nint main(void) { return getchar() < 0; }\n"
    source = user.tree({"pack/main.c": harmless, "unpack/main.c": ALONE, "list.c": harmless, "room.c": ROOM})
    crash, _ = find_the_bug(user, source)
    assert (crash["harness"], crash["file"]) == ("unpack", "unpack/main.c")
    assert [user.probe("!", options=["--harness", name])[0]["verdict"] for name in ("pack", "list")] == ["clean"] * 2
    assert_reproduces(user, crash, source)


@pytest.fixture
def tools(user):
    """The user's whole PATH: no package manager, no GCC, and no build tool but make."""
    folder = user.folder / "tools/bin"
    folder.mkdir(parents=True)
    llvm = (f"llvm-{name}" for name in ("ar", "nm", "objcopy", "symbolizer"))
    for name in ("clang", "clang++", *llvm, "bwrap", "prlimit", "rg", "make", "git", "cmp", "ln"):
        (folder / name).symlink_to(shutil.which(name))
    user.env["PATH"] = str(folder)
    return folder


def test_a_missing_build_tool_is_named_and_the_next_way_is_tried(user, tools):
    makefile = "CFLAGS = -DTRIGGER=33\ntool: tool.o room.o\n"
    source = user.tree({"CMakeLists.txt": PLAIN_CMAKE, "Makefile": makefile, "tool.c": TOOL, "room.c": ROOM})
    _, said = find_the_bug(user, source)
    assert "packages: cmake" in said
    assert last_tried(said) == "Make"


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root is not asked first.")
def test_a_tool_that_the_build_turns_out_to_need_is_installed(user, tools):
    scripts = {
        "apt-cache": "#!/bin/sh\necho known\n",
        "apt-get": f'#!/bin/sh\ncase "$*" in *install*bison) ln -s mock {tools}/bison;; esac\n',
        "mock": '#!/bin/sh\ncp "$@"\n',
    }
    for name in scripts:
        (user.tree({name: scripts[name]}, "tools/bin") / name).chmod(0o755)
    # A job also sees /usr/bin, where the real one may be.
    rule = f"room.c:\n\t@test -e {tools}/bison || {{ echo 'bison: not found'; false; }}\n\tbison room.txt $@\n"
    source = user.tree({"Makefile": f"tool: tool.o room.o\n{rule}", "tool.c": ALONE, "room.txt": ROOM})
    _, said = find_the_bug(user, source)
    assert ("Installing bison." in said, last_tried(said)) == (True, "Make")
