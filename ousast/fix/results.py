"""Rewrites generated drivers so that their coverage tells what the library returned to them."""

import re
from pathlib import Path

from ousast.runners.native.build.manifest import Build
from ousast.runners.runner import Origin

# A branch for each bit of a remainder puts an integer into the edge counters, which every replay reports anyway.
_MACROS = r"""
static volatile int ousast_noted;
#define OUSAST_BIT(bit) if (ousast_remainder >> bit & 1) ousast_noted = bit;
#define OUSAST_IS_INTEGER(...) (__builtin_classify_type(__VA_ARGS__) >= 1 && __builtin_classify_type(__VA_ARGS__) <= 4)
#define OUSAST_NOTE(...) do { \
    unsigned ousast_remainder = (unsigned long long)__builtin_choose_expr( \
        OUSAST_IS_INTEGER(__VA_ARGS__), (__VA_ARGS__), ((void)(__VA_ARGS__), 0)) % 251; \
    OUSAST_BIT(0) OUSAST_BIT(1) OUSAST_BIT(2) OUSAST_BIT(3) OUSAST_BIT(4) OUSAST_BIT(5) OUSAST_BIT(6) OUSAST_BIT(7) \
} while (0)
#define OUSAST_NOTED(...) ({ __auto_type ousast_result = (__VA_ARGS__); OUSAST_NOTE(ousast_result); ousast_result; })
"""
_CALL = r"(?!ousast_)[\w:.>-]+\(.*\)"
_REWRITES = (
    (r"^#pragma clang attribute .*", ""),  # It keeps a driver's own branches out of the coverage.
    (rf"^( +)({_CALL});$", r"\1OUSAST_NOTE(\2);"),
    (rf"^( +if \()({_CALL})( [<>=!]+ -?\d+\) {{)$", r"\1OUSAST_NOTED(\2)\3"),
)


def expose(build: Build) -> None:
    """Every line keeps its number."""
    _rewrite(build.folder / "runtime/driver.h", r"\Z", _MACROS.replace("\\", r"\\"))
    for harness in build.manifest.harnesses:
        for pattern, replacement in _REWRITES if harness.origin is Origin.RULE else ():
            _rewrite(build.folder / harness.unit.file, pattern, replacement)


def _rewrite(path: Path, pattern: str, replacement: str) -> None:
    text = path.read_text(errors="surrogateescape")
    path.write_text(re.sub(pattern, replacement, text, flags=re.MULTILINE), errors="surrogateescape")
