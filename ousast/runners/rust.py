"""How Rust builds a tree, runs a testcase and reports a failure."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ousast.errors import CannotRun
from ousast.runners.crash import Frame
from ousast.runners.testcases.installing import FETCHED, call, manifest_text
from ousast.runners.testcases.language import PROGRAM, Language, Scripts
from ousast.runners.testcases.staging import copy_tree
from ousast.runners.testcases.tracebacks import FailureRules, Traceback
from ousast.sandbox.toolchain import locate
from ousast.settings.table import Table
from ousast.source import access, tree
from ousast.weaknesses import Fault, RejectReason

_SCRIPTS = Scripts(
    testcase="testcase.rs",
    setup="export RUST_BACKTRACE=1 CARGO_INCREMENTAL=0",
    build="""\
export RUSTFLAGS="-C overflow-checks=on -C debuginfo=1 -C opt-level=0 --cap-lints allow"
mkdir -p .cargo
if [ -d "$DEPENDENCIES/registry" ]; then
    ln -s "$DEPENDENCIES/registry" .cargo/registry
elif [ "$DEPENDENCIES" ]; then
    printf '[source.crates-io]\\nreplace-with = "named"\\n[source.named]\\ndirectory = "%s"\\n' "$DEPENDENCIES" \\
        >.cargo/config.toml
fi
cd tree && cargo build --offline --quiet --workspace --target-dir "$HOME/built\"""",
    compile=f"""\
set --
for library in built/debug/lib*.rlib; do
    name=${{library#built/debug/lib}}
    [ ! -f "$library" ] || set -- "$@" --extern "${{name%.rlib}}=$library"
done
rustc --edition 2021 -C debuginfo=1 -A warnings -F unsafe_code -L built/debug/deps "$@" -o {PROGRAM} testcase.rs""",
    run=f"./{PROGRAM}",
    compiled_ahead=(".rs",),
)

_RULES = FailureRules(
    faults={
        r"^(index out of bounds|range \w+ index|slice index|(\w+ )?byte index|begin <= end|mid > len)": Fault.INDEX,
        r"^attempt to .* with overflow": Fault.OVERFLOW,
        r"^attempt to (divide by zero|calculate the remainder)": Fault.DIVISION,
        r"^capacity overflow|source slice length": Fault.SIZE,
        r"^called `(Option|Result)::unwrap\(\)`": Fault.UNWRAP,
    },
    limits={r"^stack overflow": RejectReason.RECURSION, r"out of memory|^memory allocation of": RejectReason.MEMORY},
    deliberate=r"\b(panic|unreachable|unimplemented|todo|(debug_)?assert\w*)!|\.expect\(",
    documented=r"(?i)\bpanic",
    rigging=r"#\[path\b|\binclude!|\bset_hook\b|\bBacktrace::",
    runtime_paths=r"^(/rustc/|/usr/src/rustc)|/library/(core|std|alloc)/",
    dependency_paths=r"(^|/)registry/src/",
    missing_at_build=r"no matching package|--offline",
)


class Rust(Language):
    name = "rust"
    rules = _RULES
    programs = ("cargo", "rustc", "gcc")
    testcase_description = "a Rust program (fn main, edition 2021, no unsafe) that uses the tree's crates"
    takes_text = r"\[u8\b|Vec<u8>|\bstr\b|\bString\b|\bRead\b"

    @property
    def is_buildable(self) -> bool:
        return (self.target.source / "Cargo.toml").exists()

    def own_scripts(self) -> Scripts:
        return _SCRIPTS

    @staticmethod
    def real_program(name: str) -> str:
        """Return the path of the real program, such as `cargo`, rather than of rustup's proxy for it.

        The proxy cannot work in the sandbox, and would let the audited tree choose the toolchain.
        """
        path = Path(locate(name))
        if name != "gcc" and path.with_name("rustup").exists():
            return _behind_rustup(path)
        return Language.real_program(name)

    @staticmethod
    def read_traceback(text: str) -> Traceback | None:
        if re.search(r"(?m)^thread .* has overflowed its stack", text):
            return Traceback(_RULES, "stack overflow", [], is_panic=True)
        if exhausted := re.search(r"(?m)^memory allocation of \d+ bytes failed", text):
            return Traceback(_RULES, exhausted[0], [], is_panic=True)
        # Before Rust 1.73 the message stood in quotes, ahead of the place.
        head = re.search(r"(?m)^thread .*? panicked at (?:'(.*)|.*:\n(.*))", text)
        if not head:
            return None
        trace = text[head.end() :].partition("\nnote: ")[0]
        places = re.findall(r"(?m)^ +\d+: (.*)\n +at (.*?):(\d{1,9})(?::\d+)?$", trace)
        stack = [Frame(_plain_name(name), path, int(line), 0) for name, path, line in places]
        return Traceback(_RULES, re.sub(r"', \S+:\d+:\d+$", "", head[1] or head[2] or ""), stack, is_panic=True)

    def import_hint(self, tree: Path, file: str) -> str:
        named = next((line for line in access.lines(tree, "Cargo.toml") if re.match(r"name ?=", line)), None)
        return f"Cargo.toml says: {named}" if named else ""

    def test_command(self, source: Path) -> str | None:
        has_tests = any("#[test]" in manifest_text(source, path) for path, _ in tree.walk(source) if self.covers(path))
        return "cargo test --offline --workspace --no-fail-fast" if has_tests else None

    def install(self, draft: Path) -> Sequence[str]:
        if not self.is_buildable:
            return []
        copy_tree(self.target.source, draft / "tree")
        for path, entry in tree.walk(draft / "tree"):
            if entry.is_symlink():
                os.unlink(entry)  # Cargo would write its lock file through one.
            elif entry.name in ("Cargo.toml", "Cargo.lock") and _names_a_source("", Table.read(Path(entry)).values):
                raise CannotRun(f"{path} names a source of its own. Run `cargo vendor` yourself and name its folder.")
        cargo, rustc, *_ = self.find_toolchain().programs
        # Cargo reads its configuration from the working directory upwards, so the copy's is not seen.
        options = ["--quiet", "--respect-source-config", "--manifest-path", "tree/Cargo.toml"]
        call([cargo, "vendor", *options, FETCHED], draft, RUSTC=rustc)
        return []


def _names_a_source(key: str, value: object) -> bool:
    """Return whether this part of Cargo.toml or Cargo.lock would make Cargo fetch from outside the default registry."""
    if isinstance(value, dict):
        return key != "metadata" and any(_names_a_source(*item) for item in value.items())
    if isinstance(value, list):
        return any(_names_a_source("", item) for item in value)
    return key in ("git", "registry-index") or (key == "source" and not str(value).endswith("/crates.io-index"))


def _behind_rustup(proxy: Path) -> str:
    homes = (os.environ.get("RUSTUP_HOME"), Path.home() / ".rustup", proxy.parent.parent.parent / ".rustup")
    for home in (Path(home) for home in homes if home):
        if (settings := home / "settings.toml").exists():
            chosen = os.environ.get("RUSTUP_TOOLCHAIN") or Table.read(settings).get("default_toolchain", str)
            for program in sorted(home.glob(f"toolchains/{chosen}*/bin/{proxy.name}")):
                return str(program)
    raise CannotRun("rustup has no default toolchain. Run: rustup default stable")


def _plain_name(symbol: str) -> str:
    """Turn `<shop::Cart<T> as Display>::fmt::{{closure}}` into `Cart.fmt`."""
    symbol = re.sub(r"^<(.*?)(?: as .*)?>::(?=\w)", r"\1::", symbol)
    parts = re.sub(r"(::)?<.*>|::\{.*|::h[0-9a-f]{16}$", "", symbol).split("::")
    return ".".join([*(owner for owner in parts[-2:-1] if owner[:1].isupper()), parts[-1]])
