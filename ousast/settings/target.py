"""Loads `target.toml`, the user's settings for one target. Every setting is optional."""

import os
import re
import shlex
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ousast.settings import dismissals
from ousast.settings.named import confine
from ousast.settings.table import Table, suggestion, toml_lines
from ousast.storage import write_atomically
from ousast.workspace import Target

TEMPLATE = """\
# Settings for this target. All are optional; a change takes effect with the next command.

# What takes the input: "native", "js-shell" or "browser". For the last two, an agent's
# probe that misses the function it wants spends none of its smaller probe budget.
# kind = "native"

# A shell command that builds the tree, run in a copy of it. Its compiler calls are recorded.
# build = "./configure --disable-shared && make"

# A shell command that builds and runs the tree's tests in a copy of it, for `ousast fix`.
# test = "make check"

# How to run one of the tree's programs. {} is the testcase; without it, the testcase is on stdin.
# run = "convert --strict {}"

# More compiler flags, and libraries to link.
# flags = ["-DMAX_DEPTH=64", "-Iinclude", "-lz"]

# Files and folders to start fuzzing from, absolute or relative to the tree.
# seeds = ["testdata"]

# Code that is no part of the audit. A file is neither built nor counted; a FILE:FUNCTION is built, but not counted.
# exclude = ["legacy", "src/*_win32.c", "src/net.c:open_socket"]

# Accept the gaps of an audit as long as this percentage of the lines ran.
# min_coverage = 20

# Functions or files whose crashes go to the rejected index.
# suppress = ["hash_unaligned", "third_party/*"]

# One of address, memory and thread; undefined may join it.
# sanitizers = ["address"]

# Seconds before a testcase counts as a hang.
# timeout = 5

# What an attacker controls, in a few sentences. Agents see it on every card.
# threat = "Files come from strangers. Options and the order of calls are trusted."

# Related projects, as folders or git URLs. Agents look here for the bugs that were fixed there.
# peers = ["../upstream", "https://example.org/fork.git"]

# Python, Node, Go, Rust and Java need no settings: a testcase is a small program that uses the tree.
# [runner]
# Build and run only this one of the tree's languages: "python", "node", "go", "rust" or "java".
# language = "python"
# A virtual environment, node_modules, a Go module cache, vendored crates or a folder of jars. It is only read.
# environment = "~/venvs/shop"
# env = { SHOP_MODE = "test" }
# A shell command that prepares the tree, run in a copy of it.
# build = "make generate"
# For any language: a command that takes the testcase as {} or on stdin, and patterns that mean a crash.
# command = "ruby bin/convert {}"
# crash = ["NoMethodError"]

# A finding or a lead that is no bug. `ousast dismiss` prints the entry.
# [[dismissed]]
# id = "2dc3cf81a90e"
# why = "Only an administrator can set this."
"""

_LEARNED = "learned.toml"
_LEARNED_HEADING = "# A model proposed this recipe, and it worked. A setting in target.toml replaces the one here."
_EXCLUSIVE_SANITIZERS = {"address", "memory", "thread"}
_SANITIZERS = _EXCLUSIVE_SANITIZERS | {"undefined"}
_LONGEST_TIMEOUT = 600
_LONGEST_THREAT = 500


class TargetKind(StrEnum):
    NATIVE = "native"
    JS_SHELL = "js-shell"
    BROWSER = "browser"


class RunnerSettings(NamedTuple):
    is_given: bool
    language: str | None
    """The language that the user chose, or None. It is checked in `runners/registry.py`, not here."""
    command: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    crash: tuple[str, ...]
    build: str | None
    environment: tuple[str, ...]


class TargetSettings(NamedTuple):
    file: Path
    """The settings file that a message should tell the user to edit. The other fields are the settings in it."""
    kind: TargetKind
    build: str | None
    test: str | None
    run: tuple[str, ...]
    flags: tuple[str, ...]
    seeds: tuple[str, ...]
    exclude: tuple[str, ...]
    min_coverage: float | None
    suppress: tuple[str, ...]
    sanitizers: tuple[str, ...]
    timeout: float
    threat: str
    peers: tuple[str, ...]
    runner: RunnerSettings

    def excludes(self, path: str) -> bool:
        return matches(path, self.exclude)

    def excludes_function(self, path: str, name: str) -> bool:
        return self.excludes(path) or matches(f"{path}:{name}", self.exclude)


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Return whether the path matches any of the shell patterns. A pattern for a folder matches everything in it."""
    stems = (pattern.removeprefix("./").rstrip("/") for pattern in patterns)
    return any(fnmatchcase(name, stem) or fnmatchcase(name, f"{stem}/*") for stem in stems)


def advice(target: Target) -> str:
    stale = f", or delete {target.folder / _LEARNED}" if (target.folder / _LEARNED).exists() else ""
    return f"Set `build`, `flags` or `run` in {target.settings_file}{stale}."


def save_learned(target: Target, build: str | None, flags: tuple[str, ...]) -> Path:
    lines = toml_lines({"build": build or None, "flags": flags or None})
    text = "\n".join([_LEARNED_HEADING, *lines, ""])
    write_atomically(target.folder / _LEARNED, text.encode())
    return target.folder / _LEARNED


def settings_tables(target: Target) -> list[Table]:
    """Return the parsed target.toml, followed by the parsed file that `--settings` names, if there is one."""
    own, named = target.own_settings_file, target.settings
    tables = [Table.read(own) if own.exists() else Table({}, own)]
    return [*tables, Table.parse(named.text, named.path)] if named else tables


def load_settings(target: Target, *, learned: bool = True) -> TargetSettings:
    if not target.own_settings_file.exists():
        write_atomically(target.own_settings_file, TEMPLATE)
    table, *named = settings_tables(target)
    for upper in named:
        _validated(table, target)  # A mistake in the workspace's file must not be blamed on the named one.
        for key in ("seeds", "peers"):
            confine(upper, key, upper.texts(key), target)
        confine(upper.table("runner"), "environment", _one_or_more(upper.table("runner"), "environment"), target)
        table = upper.over(table)
    if learned and (target.folder / _LEARNED).exists():
        fallback = Table.read(target.folder / _LEARNED)
        fallback.allow(("build", "flags"))
        for key, value in (("build", fallback.get("build", str)), ("flags", list(_words(fallback, "flags")))):
            if table.values.get(key) in (None, "", []):
                table.values[key] = value
    return _validated(table, target)


def _validated(table: Table, target: Target) -> TargetSettings:
    table.allow((*TargetSettings._fields[1:], dismissals.KEY))
    dismissals.dismissals_in(table)
    timeout = table.get("timeout", float)
    if timeout is not None and not 0.01 <= timeout <= _LONGEST_TIMEOUT:
        raise table.error("timeout", f"must be between 0.01 and {_LONGEST_TIMEOUT} seconds.")
    min_coverage = table.get("min_coverage", float)
    if min_coverage is not None and not 0 <= min_coverage <= 100:
        raise table.error("min_coverage", "must be a percentage, from 0 to 100.")
    for seed in table.texts("seeds"):
        if not os.path.exists(target.source / seed):
            raise table.error("seeds", f"names {target.source / seed}, which does not exist.")
    threat = " ".join((table.get("threat", str) or "").split())
    if len(threat) > _LONGEST_THREAT:
        raise table.error("threat", f"may have at most {_LONGEST_THREAT} characters, since every card pays for it.")
    return TargetSettings(
        file=target.settings_file,
        kind=_kind(table),
        build=table.get("build", str),
        test=table.get("test", str),
        run=_words(table, "run"),
        flags=_words(table, "flags"),
        seeds=table.texts("seeds"),
        exclude=table.texts("exclude"),
        min_coverage=min_coverage,
        suppress=table.texts("suppress"),
        sanitizers=_sanitizers(table),
        timeout=timeout or 5.0,
        threat=threat,
        peers=table.texts("peers"),
        runner=_runner(table.table("runner"), target.source, is_given="runner" in table.values),
    )


def _runner(table: Table, source: Path, *, is_given: bool) -> RunnerSettings:
    table.allow(RunnerSettings._fields[1:])
    command, language, env = _words(table, "command"), table.get("language", str), table.table("env")
    if command and language not in (None, "custom"):
        raise table.error("language", "cannot be set together with `command`.")
    for name in env.values:
        if not (name.isascii() and name.isidentifier()):
            raise env.error(name, "is not the name of a variable.")
    for pattern in _one_or_more(table, "crash"):
        try:
            if re.search(pattern, ""):
                raise table.error("crash", f"has the pattern `{pattern}`, which matches any output.")
        except (re.error, OverflowError, RecursionError) as error:
            raise table.error("crash", f"has the pattern `{pattern}`, which is not valid: {error}.") from error
    environment = tuple(map(os.path.expanduser, _one_or_more(table, "environment")))
    for folder in environment:
        if not os.path.isdir(source / folder):
            raise table.error("environment", f"names {source / folder}, which is not a folder.")
    return RunnerSettings(
        is_given=is_given,
        language=language,
        command=command,
        env=tuple((name, env.require(name, str)) for name in env.values),
        crash=_one_or_more(table, "crash"),
        build=table.get("build", str),
        environment=environment,
    )


def _one_or_more(table: Table, key: str) -> tuple[str, ...]:
    return (table.require(key, str),) if isinstance(table.values.get(key), str) else table.texts(key)


def _kind(table: Table) -> TargetKind:
    kind, kinds = table.get("kind", str), tuple(TargetKind)
    if kind is not None and kind not in kinds:
        raise table.error("kind", f"cannot be `{kind}`. {suggestion(kind, kinds)}")
    return TargetKind(kind or TargetKind.NATIVE)


def _words(table: Table, key: str) -> tuple[str, ...]:
    """Return a setting as words. The user may write a list, or one string that is split as a shell would split it."""
    if not isinstance(table.values.get(key), str):
        return table.texts(key)
    try:
        # A command that was copied from a web page often has no-break spaces between its words.
        return tuple(shlex.split(table.require(key, str).replace("\N{NO-BREAK SPACE}", " ")))
    except ValueError as error:
        raise table.error(key, f"cannot be split into words: {error}.") from error


def _sanitizers(table: Table) -> tuple[str, ...]:
    chosen = set(_words(table, "sanitizers")) or {"address"}
    if unknown := chosen - _SANITIZERS:
        raise table.error("sanitizers", f"has no `{min(unknown)}`. {suggestion(min(unknown), _SANITIZERS)}")
    if len(chosen & _EXCLUSIVE_SANITIZERS) > 1:
        raise table.error("sanitizers", "can hold only one of address, memory and thread.")
    return tuple(sorted(chosen))
