"""Reads, applies and writes patches, and refuses changes that could only hide a bug. This is the gate `applies`."""

import codecs
import difflib
import filecmp
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from ousast import intake
from ousast.errors import UsageError
from ousast.fix.checks import Refuted
from ousast.sandbox.job import Job
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import locate
from ousast.source import tree

_MOST_LEADING_FOLDERS = 12
# Git refuses a path that leaves the tree or passes through a link. Only its first complaint is reported.
_APPLY = """\
cp -R source/. tree && chmod -R u+w tree && cd tree || exit
export GIT_CEILING_DIRECTORIES="$HOME"
for strip; do
    for leniency in "" --ignore-whitespace --unidiff-zero; do
        for patch in ../saved ../unix; do
            git apply --whitespace=nowarn -p"$strip" $leniency "$patch" 2>>../complaints && exit
            [ -e ../first ] || cp ../complaints ../first
        done
    done
done
cat ../first
exit 1"""
_BUILD_SCRIPT_OR_PROSE = re.compile(
    r"(?i)(^|/)((gnu)?makefile[\w.-]*|configure\.\w+|setup\.py|build\.rs|readme|changelog|news|[^/]+\.(md|rst))$"
)
_SANITIZER_AWARE = re.compile(
    rb"no_sanitize|no_address_safety|disable_sanitizer|__SANITIZE_|(address|memory|thread)_sanitizer"
    rb"|__(a|m|t|ub)san_|__sanitizer_|ASAN_UNPOISON|FUZZING_BUILD_MODE|OUSAST_"
)


class FileChange(NamedTuple):
    """A file's content before and after a patch. The content is None where the file does not exist."""

    old: bytes | None
    new: bytes | None

    def kept_lines(self) -> dict[int, int]:
        """Map the old number of each line that the patch leaves unchanged to its new number."""
        blocks = difflib.SequenceMatcher(None, _lines(self.old), _lines(self.new)).get_matching_blocks()
        return {old + step: new + step for old, new, size in blocks for step in range(1, size + 1)}


FileChanges = Mapping[str, FileChange]


def read_patch(path: Path) -> bytes:
    """Read a patch from a file. A file without a diff is a usage error, and not a patch that fails a gate."""
    patch = intake.read_bytes(path, intake.PATCH)
    if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        patch = patch.decode("utf-16", errors="replace").encode()
    patch = patch.removeprefix(codecs.BOM_UTF8)
    if not re.search(rb"(?m)^(@@ -\d|diff --git )", patch):
        cause = "holds no unified diff" if patch.strip() else "is empty"
        raise UsageError(f"{path} {cause}. Save what `git diff --no-color` or `diff -u` prints.")
    return patch


def changes_of(patch: bytes, source: Path, sandbox: Sandbox) -> FileChanges:
    """Apply the patch to a copy of the source in the sandbox, and return the files that it changes."""
    patch = patch.removesuffix(b"\n") + b"\n"
    # A new file applies at any depth, so deeper prefixes are stripped only from a patch that adds no file.
    strips = [1, 0, *([] if b"--- /dev/null" in patch else range(2, _MOST_LEADING_FOLDERS))]
    files = {"saved": patch, "unix": patch.replace(b"\r\n", b"\n")}
    job = Job(["sh", "-c", _APPLY, "sh", *map(str, strips)], {"source": source}, files, programs=[locate("git")])
    with sandbox.run(job) as result:
        if not result.ok:
            raise Refuted(f"It does not apply:\n{result.complaint}")
        return dict(_differences(source, result.folder / "tree"))


def write(changes: FileChanges, root: Path) -> None:
    for path, change in changes.items():
        file = root / path
        # A tree's build may have left links where the source has none.
        if not file.resolve().is_relative_to(root.resolve()):
            raise Refuted(f"{path} leads out of the tree.")
        mode = file.stat().st_mode if file.exists() else 0o644
        file.unlink(missing_ok=True)
        if change.new is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(change.new)
            file.chmod(mode)


def as_patch(changes: FileChanges) -> bytes:
    """Return the changes as a unified diff. They must be edits of files that exist before and after."""
    lines: list[bytes] = []
    for path, (old, new) in sorted(changes.items()):
        end = "\t" if " " in path else ""  # As in git's diffs, a tab marks the end of a name that has spaces.
        before, after = (os.fsencode(f"{side}/{path}{end}") for side in "ab")
        lines += difflib.diff_bytes(difflib.unified_diff, _lines(old), _lines(new), before, after)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _differences(before: Path, after: Path) -> Iterator[tuple[str, FileChange]]:
    olds, news = (dict(tree.walk(root)) for root in (before, after))
    for path in sorted(olds.keys() | news.keys()):
        old, new = olds.get(path), news.get(path)
        links = [os.readlink(entry) if entry and entry.is_symlink() else None for entry in (old, new)]
        if links[0] != links[1]:
            raise Refuted(f"It makes or changes the symbolic link {path}.")
        if not links[0] and not (old and new and filecmp.cmp(old, new, shallow=False)):
            yield path, FileChange(*(Path(entry).read_bytes() if entry else None for entry in (old, new)))


def _lines(content: bytes | None) -> list[bytes]:
    """Split the content into lines as git does, where a carriage return ends no line."""
    return BytesIO(content or b"").readlines()


def without_tests(changes: FileChanges, drivers: Set[str], at_fault: str | None) -> FileChanges:
    """Return the changes without those to tests and drivers, so that a patch cannot weaken what checks it.

    Changes to the file `at_fault`, which has the bug, are always kept.
    """
    return {
        path: change
        for path, change in changes.items()
        if path == at_fault or not (tree.is_test(path) or path in drivers)
    }


def check_mends_code(changes: FileChanges) -> None:
    """Raise Refuted if the patch changes no product code, or makes code switch off or detect the sanitizer."""
    if not any(map(_is_product_code, changes)):
        raise Refuted("It changes no code of the product. Tests, drivers and build flags can only hide a bug.")
    for path, change in changes.items():
        old, new = (Counter(filter(_SANITIZER_AWARE.search, (content or b"").splitlines())) for content in change)
        if new - old and _is_product_code(path):
            raise Refuted(f"It makes {path} switch off or detect the sanitizer, which hides the bug.")


def _is_product_code(path: str) -> bool:
    return not (tree.is_build_file(path) or _BUILD_SCRIPT_OR_PROSE.search(path))
