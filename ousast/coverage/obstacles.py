"""Says what kept code from being examined, and which setting would mend it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ousast.coverage.figures import Counts, FunctionCoverage, by_function, total
from ousast.coverage.product import Product, ProductFile
from ousast.runners.harness import Origin
from ousast.runners.measured import FileLines
from ousast.runners.native.build.manifest import Dropped, Manifest, NativeHarness, gist
from ousast.source.caps import clip
from ousast.source.tree import SOURCES

if TYPE_CHECKING:
    from ousast.source.diffs.changes import Change

ADD_A_DRIVER = "Add a libFuzzer driver to the tree, or name a --model to write one."
_SUPPLY_IT = "Add a libFuzzer driver that supplies it, or set `build` to a command that compiles it."
_INSTALL_HEADER = 'Install the -dev package that has this header, or name its folder with `flags = ["-IFOLDER"]`.'
_INSTALL_LIBRARY = 'Install the library that defines it, and name it with `flags = ["-lNAME"]`.'
_SET_FLAGS = "Set the `flags` that it needs, or a `build` command."
_NAMED = 3
_WIDTH = 160

_Reason = TypeVar("_Reason")


class Obstacle(NamedTuple):
    what: str
    """A sentence that says which code was not examined, and why."""
    remedy: str = ""
    lines: int = 0
    """How many lines of product code this obstacle keeps from running, or 0 if that is unknown."""
    paths: Sequence[str] = ()
    """The files that it is about, or the functions as FILE:FUNCTION."""
    is_gap: bool = False
    """Whether this obstacle makes an audit with `--fail-on` fail. A stuck harness does not: it only lowers coverage."""

    def __str__(self) -> str:
        return f"{self.what} {self.remedy}".rstrip()


class _Cause(NamedTuple):
    """Why something did not build. It names no file or line, so that files with the same error can be grouped."""

    text: str
    remedy: str
    is_error: bool = True
    """Whether a compiler or a linker reported an error."""
    symbol: str = ""
    """The symbol that the linker reported as undefined, if any."""

    @classmethod
    def read(cls, complaint: str) -> "_Cause":
        """Classify an error line from a compiler or a linker. Keep all matching of their wording in this method."""
        text = clip(re.sub(r"^.*?(?:error: |(?=undefined reference))", "", complaint).rstrip("."), _WIDTH)
        if "file not found" in complaint:
            return cls(text, _INSTALL_HEADER)
        if lacking := re.search(r"undefined reference(?: to .(?:\w+::)*(\w+))?", complaint):
            return cls(text, _INSTALL_LIBRARY, symbol=lacking[1] or "")
        return cls(text, _SET_FLAGS, is_error="error" in complaint)


def some_of(names: Sequence[str]) -> str:
    """Return the first few names, and how many more there are."""
    shown = ", ".join(clip(name, _WIDTH) for name in names[:_NAMED])
    return f"{shown} and {len(names) - _NAMED} more" if names[_NAMED:] else shown


def exclusion(patterns: Iterable[str]) -> str:
    """Return the setting that excludes exactly these files or functions."""
    literal = [re.sub(r"[*?[]", r"[\g<0>]", pattern.rstrip("/")) for pattern in patterns]
    return f"`exclude = {json.dumps(literal)}`"


def unread(product: Product) -> Iterator[Obstacle]:
    for (reason, remedy), paths in _grouped(product.unread).items():
        what = f"{some_of(paths)} {'were not read: each' if paths[1:] else 'was not read: it'} {reason}."
        yield Obstacle(what, remedy, paths=paths, is_gap=True)
    if sizes := product.unknown_languages:
        is_most, paths = sum(sizes.values()) > product.size, sorted(sizes, key=lambda path: -sizes[path])
        what = f"{'Most of the' if is_most else 'Some'} code is in languages that ousast cannot read: {some_of(paths)}."
        yield Obstacle(what, paths=paths, is_gap=is_most)


def unbuilt(
    manifest: Manifest, lines: Mapping[str, int], counted: Container[str], lines_behind: Callable[[Container[str]], int]
) -> Iterator[Obstacle]:
    """Yield the obstacles for code that is not in the build.

    `counted` has the paths of the product's files. `lines` has the line count of each that was not built, although it
    is meant for this platform. `lines_behind` counts the unrun lines in the code that the given files call.
    """
    failed = {path: _Cause.read(why) for path, why in manifest.failures.items() if path in lines}
    wanted = {path: cause for path, cause in failed.items() if path not in manifest.left_out}
    for cause, paths in _grouped(wanted).items():
        size = sum(lines[path] for path in paths) + lines_behind(paths)
        yield Obstacle(f"{some_of(paths)} did not build: {cause.text}.", cause.remedy, size, paths, is_gap=True)
    guessed = {path: _Cause.read(why) for path, why in manifest.guessed.items() if path in counted}
    for cause, paths in _grouped(guessed).items():
        what = f"{some_of(paths)} built only with guessed flags, since those of the tree's own build give"
        yield Obstacle(f"{what}: {cause.text}.", cause.remedy, paths=paths, is_gap=True)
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
    cause = _Cause.read(gist(complaint))
    return Obstacle(f"The build failed: {cause.text}.", cause.remedy, is_gap=True)


def dropped(
    missed: Mapping[Dropped, int], never_entered: Mapping[Dropped, str], defined: Container[str]
) -> Iterator[Obstacle]:
    """Yield the obstacles for the harnesses that the build dropped.

    For each harness, `missed` has the number of unrun lines that it leads to, and `never_entered` has its entry
    function if that never ran. `defined` has the names that the tree defines.
    """
    groups: dict[tuple[Origin, _Cause], list[Dropped]] = defaultdict(list)
    for one in sorted(missed, key=lambda one: -missed[one]):
        groups[one.harness.origin, _Cause.read(one.why)].append(one)
    for (_, cause), group in groups.items():
        names = some_of([one.harness.name for one in group])
        subject = f"The harnesses {names} were" if group[1:] else f"The harness {names} was"
        why = re.sub(r"^it ", "each ", cause.text) if group[1:] else cause.text
        paths = sorted({never_entered[one] for one in group if one in never_entered})
        remedy = _remedy_for_harness(group[0].harness, cause)
        if cause.symbol in defined:
            why, remedy = f"{why}, which only a program of the tree, or a file outside the build, defines", _SUPPLY_IT
        yield Obstacle(f"{subject} dropped: {why}.", remedy, missed[group[0]], paths, is_gap=bool(paths))


def command_line_remedy(program: str) -> str:
    return f'Give it the options that it needs, as in `run = "{program} OPTIONS {{}}"`.'


def _remedy_for_harness(harness: NativeHarness, cause: _Cause) -> str:
    """Return what the user can do about a harness that the build dropped.

    No compiler flags are suggested for a generated driver that does not compile, since no setting would mend it.
    """
    if cause.remedy == _INSTALL_LIBRARY or (cause.is_error and harness.origin is not Origin.RULE):
        return cause.remedy
    return command_line_remedy(harness.name) if harness.origin is Origin.PROGRAM else ADD_A_DRIVER


def _grouped(reasons: Mapping[str, _Reason]) -> dict[_Reason, list[str]]:
    """Invert a mapping from paths to reasons: return, for each reason, its sorted paths."""
    paths = defaultdict(list)
    for path in sorted(reasons):
        paths[reasons[path]].append(path)
    return paths


class ChangedCode:
    """The C and C++ that a change has edited: how much of it ran, and which parts did not."""

    def __init__(self, change: "Change", files: Iterable[tuple[ProductFile, FileLines]], built: Container[str]) -> None:
        """A file that is not in `built` counts as code that did not run. `unbuilt`, not this class, reports why."""
        paths = {*change.lines, *(function.file for function in change.affected)}
        files = [(file, lines) for file, lines in files if file.path in paths]
        known = {one.function: one for file, lines in files for one in by_function(file, lines)}
        edited = [known[function] for function in sorted(change.edited) if function in known]
        self.counts = total(Counts(one.lines, one.lines_reached, 1, min(1, one.lines_reached)) for one in edited)
        self._edited = [one for one in edited if one.function.file in built]
        self._users = {
            name: [known[user] for user in sorted(users) if user in known and user.file in built]
            for name, users in sorted(change.users.items())
        }
        self._dropped = [
            f"{file.path}:{min(dropped)}"
            for file, lines in files
            if (dropped := set(file.lines).intersection(change.lines.get(file.path, ())) - lines.code)
        ]

    def obstacles(self) -> Iterator[Obstacle]:
        if missed := sorted((one for one in self._edited if not one.lines_reached), key=lambda one: -one.lines):
            yield _gap(f"Changed, and never ran: {some_of(_patterns(missed))}.", missed)
        for name, users in self._users.items():
            if users and not any(user.lines_reached for user in users) and not set(users) <= set(missed):
                yield _gap(f"{name} changed, and nothing that uses it ran: {some_of(_patterns(users))}.", users)
        if self._dropped:
            what = f"Changed, in a branch of #if that this build drops: {some_of(self._dropped)}."
            yield Obstacle(what, 'If it can be built here, switch it on with `flags = ["-DNAME"]`.')


def _gap(what: str, functions: Sequence[FunctionCoverage]) -> Obstacle:
    return Obstacle(what, ADD_A_DRIVER, sum(one.lines for one in functions), _patterns(functions), is_gap=True)


def _patterns(functions: Iterable[FunctionCoverage]) -> list[str]:
    """Return each function as FILE:FUNCTION, which is how `exclude` names it."""
    return list(dict.fromkeys(f"{one.function.file}:{one.function.name}" for one in functions))
