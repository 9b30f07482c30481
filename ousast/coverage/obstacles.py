"""Says what kept code from being examined, and which setting would mend it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ousast.coverage.product import Product
from ousast.runners.native.build.manifest import Dropped, Manifest, NativeHarness, gist
from ousast.runners.runner import Origin
from ousast.source.caps import clip
from ousast.source.tree import SOURCES

ADD_A_DRIVER = "Add a libFuzzer driver to the tree, or name a --model to write one."
_SUPPLY_IT = "Add a libFuzzer driver that supplies it, or set `build` to a command that compiles it."
_NAMED = 3
_WIDTH = 160


class Obstacle(NamedTuple):
    what: str
    """A sentence that says which code was not examined, and why."""
    remedy: str = ""
    lines: int = 0
    """How many lines of product code lie behind it, if that is known."""
    paths: Sequence[str] = ()
    """The files that it is about, or the functions as FILE:FUNCTION."""
    is_gap: bool = False
    """Whether it keeps `--fail-on` from passing. Fuzzing that is merely stuck counts through the share of lines."""

    def __str__(self) -> str:
        return f"{self.what} {self.remedy}".rstrip()


def some_of(names: Sequence[str]) -> str:
    """Return the first few names, and how many more there are."""
    shown = ", ".join(clip(name, _WIDTH) for name in names[:_NAMED])
    return f"{shown} and {len(names) - _NAMED} more" if names[_NAMED:] else shown


def exclusion(patterns: Iterable[str]) -> str:
    """Return the setting that excludes exactly these files or functions."""
    literal = [re.sub(r"[*?[]", r"[\g<0>]", pattern.rstrip("/")) for pattern in patterns]
    return f"`exclude = {json.dumps(literal)}`"


def unread(product: Product) -> Iterator[Obstacle]:
    for reason, paths in _grouped(product.unread).items():
        what = f"{some_of(paths)} {'were not read: each' if paths[1:] else 'was not read: it'} {reason}."
        remedy = "Copy the code into the tree, or audit it where it lies." if "link" in reason else ""
        remedy = remedy or ("Move its code to a file that has one." if "ending" in reason else "")
        yield Obstacle(what, remedy, paths=paths, is_gap=True)
    if sizes := product.unknown_languages:
        is_most, paths = sum(sizes.values()) > product.size, sorted(sizes, key=lambda path: -sizes[path])
        what = f"{'Most of the' if is_most else 'Some'} code is in languages that ousast cannot read: {some_of(paths)}."
        yield Obstacle(what, paths=paths, is_gap=is_most)


def unbuilt(
    manifest: Manifest, lines: Mapping[str, int], counted: Container[str], lines_behind: Callable[[Container[str]], int]
) -> Iterator[Obstacle]:
    """`lines` has the size of each of the `counted` files that is not in the build, and is not for another platform."""
    failed = {path: _cause(why) for path, why in manifest.failures.items() if path in lines}
    wanted = {path: why for path, why in failed.items() if path not in manifest.left_out}
    for why, paths in _grouped(wanted).items():
        size = sum(lines[path] for path in paths) + lines_behind(paths)
        yield Obstacle(f"{some_of(paths)} did not build: {why}.", _remedy(why), size, paths, is_gap=True)
    for why, paths in _grouped(
        {path: _cause(why) for path, why in manifest.guessed.items() if path in counted}
    ).items():
        what = f"{some_of(paths)} built only with guessed flags, since those of the tree's own build give: {why}."
        yield Obstacle(what, _remedy(why), paths=paths, is_gap=True)
    if wanted or not (manifest.harnesses and manifest.own):
        size = sum(lines[path] for path in wanted) + lines_behind(wanted)
        for why, systems in _grouped(manifest.failed_systems).items():
            if not (wanted and why.startswith("make")):  # Make's last words add nothing to the compiler's.
                what = f"The tree's own build ({', '.join(systems)}) failed: {clip(why, _WIDTH).rstrip('.:')}."
                yield Obstacle(what, "Install what it lacks, or set `build` to a command that works.", size)
    unused = sorted({path for path in lines if lines[path]} - wanted.keys(), key=lambda path: (-lines[path], path))
    if sources := [path for path in unused if path.endswith(SOURCES)]:
        what, size = f"The tree's own build leaves out {some_of(sources)}.", sum(lines[path] for path in sources)
        yield Obstacle(what, "Set `build` to a command that compiles more, or `exclude` them.", size, sources)
    if headers := [path for path in unused if not path.endswith(SOURCES)]:
        what, size = f"Nothing that was built includes {some_of(headers)}.", sum(lines[path] for path in headers)
        yield Obstacle(what, ADD_A_DRIVER, size, headers)


def failed_build(complaint: str) -> Obstacle:
    why = _cause(gist(complaint))
    return Obstacle(f"The build failed: {why}.", _remedy(why), is_gap=True)


def dropped(
    missed: Mapping[Dropped, int], never_entered: Mapping[Dropped, str], defined: Container[str]
) -> Iterator[Obstacle]:
    """`missed` has the unreached lines behind each harness, and `never_entered` each entry that never ran.

    `defined` has the names that the tree defines.
    """
    groups: dict[tuple[Origin, str], list[Dropped]] = defaultdict(list)
    for one in sorted(missed, key=lambda one: -missed[one]):
        groups[one.harness.origin, _cause(one.why)].append(one)
    for (_, why), group in groups.items():
        names = some_of([one.harness.name for one in group])
        subject = f"The harnesses {names} were" if group[1:] else f"The harness {names} was"
        if group[1:]:
            why = re.sub(r"^it ", "each ", why)
        paths = sorted({never_entered[one] for one in group if one in never_entered})
        remedy = _remedy_for_harness(*group[0])
        if (lacking := re.search(r"undefined reference to .(?:\w+::)*(\w+)", why)) and lacking[1] in defined:
            why, remedy = f"{why}, which only a program of the tree, or a file outside the build, defines", _SUPPLY_IT
        yield Obstacle(f"{subject} dropped: {why}.", remedy, missed[group[0]], paths, is_gap=bool(paths))


def command_line_remedy(program: str) -> str:
    return f'Give it the options that it needs, as in `run = "{program} OPTIONS {{}}"`.'


def _remedy_for_harness(harness: NativeHarness, why: str) -> str:
    if "undefined reference" in why or (harness.origin is not Origin.RULE and "error" in why):
        return _remedy(why)
    return command_line_remedy(harness.name) if harness.origin is Origin.PROGRAM else ADD_A_DRIVER


def _grouped(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    paths = defaultdict(list)
    for path, reason in sorted(reasons.items()):
        paths[reason].append(path)
    return paths


def _cause(complaint: str) -> str:
    """Return a compiler's or linker's error without its place, so that the files which share it are listed once."""
    return clip(re.sub(r"^.*?(?:error: |(?=undefined reference))", "", complaint).rstrip("."), _WIDTH)


def _remedy(cause: str) -> str:
    if "file not found" in cause:
        return 'Install the -dev package that has this header, or name its folder with `flags = ["-IFOLDER"]`.'
    if "undefined reference" in cause:
        return 'Install the library that defines it, and name it with `flags = ["-lNAME"]`.'
    return "Set the `flags` that it needs, or a `build` command."
