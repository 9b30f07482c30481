"""Which of a patch's changes mend the product, and which could only hide the bug from the checks."""

import re
from collections import Counter
from collections.abc import Set

from ousast.fix.checks import Refuted
from ousast.fix.patch import FileChanges
from ousast.source import tree

_NOT_CODE = re.compile(
    r"(?i)(^|/)((gnu)?makefile[\w.-]*|cmakelists\.txt|meson\.build|configure(\.\w+)?|setup\.(py|cfg)|build\.rs"
    r"|(cargo|pyproject)\.toml|package\.json|pom\.xml|readme|changelog|news|[^/]+\.(mk|cmake|gradle|md|rst))$"
)
_SANITIZER_AWARE = re.compile(
    rb"no_sanitize|no_address_safety|disable_sanitizer|__SANITIZE_|(address|memory|thread)_sanitizer"
    rb"|__(a|m|t|ub)san_|__sanitizer_|ASAN_UNPOISON|FUZZING_BUILD_MODE|OUSAST_"
)


def without_tests(changes: FileChanges, drivers: Set[str], at_fault: str | None) -> FileChanges:
    """A patch is checked with the tests and drivers that the tree had, unless the bug lies in one of them."""
    return {
        path: change
        for path, change in changes.items()
        if path == at_fault or not (tree.is_test(path) or path in drivers)
    }


def check_mends_code(changes: FileChanges) -> None:
    if all(map(_NOT_CODE.search, changes)):
        raise Refuted("It changes no code of the product. Tests, drivers and build flags can only hide a bug.")
    for path, change in changes.items():
        old, new = (Counter(filter(_SANITIZER_AWARE.search, (content or b"").splitlines())) for content in change)
        if new - old and not _NOT_CODE.search(path):
            raise Refuted(f"It makes {path} switch off or detect the sanitizer, which hides the bug.")
