"""How each language builds a tree and runs a testcase. The same shell text serves a probe and a bundle.

It runs in a folder that is also $HOME. `tree` is the source and `built` what the build left; both are read-only
afterwards. A build may see what the one before it left, as `earlier`. $DEPENDENCIES is the environment,
if there is one.
"""

from typing import NamedTuple

from ousast.settings.target import Language

PROGRAM = "program"
"""What `compile` leaves."""


class Scripts(NamedTuple):
    testcase: str
    """The name of its file."""
    run: str
    """For Python and Node only the interpreter, which starts the launcher of the sink oracles."""
    setup: str = ""
    """Comes before each of the others."""
    build: str = ""
    compile: str = ""
    wrapper: str = ""
    """Words that go in front of `run`."""
    rebuild: str = ""
    """Brings `built` up to date after an edit, in a language where neither `compile` nor `run` does.

    It is the language's own `build`, without the user's, which might undo the edit.
    """


_PYTHON = Scripts(
    testcase="testcase.py",
    setup='export PYTHONPATH="$HOME/tree:$HOME/tree/src:$HOME/tree/lib" PYTHONHASHSEED=0',
    build="python3 -I -m compileall -qq tree || true",
    run="python3",
)
PYTHON_WITH_EXTENSIONS = _PYTHON._replace(
    build=f"""\
flags="-fsanitize=address -g -O0 -fno-omit-frame-pointer -fdebug-prefix-map=$HOME/tree=."
(cd tree && CC=gcc CXX=g++ CFLAGS=$flags CXXFLAGS=$flags python3 setup.py -q build_ext --inplace --force) ||
    echo "Going on without the extensions, which many packages can do without."
ln -s "$(gcc -print-file-name=libasan.so)" built/libasan.so
{_PYTHON.build}""",
    # Python's own allocator would hide small overflows, and ASan finds the C++ runtime only if it is loaded already.
    wrapper='env LD_PRELOAD="$HOME/built/libasan.so libstdc++.so.6" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 ',
)
_NODE = Scripts(
    testcase="testcase.js",
    setup="""\
export NODE_PATH="$HOME/built/packages:$DEPENDENCIES"
[ -z "$DEPENDENCIES" ] || ln -sfn "$DEPENDENCIES" node_modules""",
    build="""\
name=$(node -p 'require("./tree/package.json").name || ""' 2>/dev/null)
case $name in
    "") ;;
    */*) mkdir -p "built/packages/${name%/*}" && ln -s ../../../tree "built/packages/$name" ;;
    *) mkdir -p built/packages && ln -s ../../tree "built/packages/$name" ;;
esac""",
    run="node",
)
GO_CACHE = '[ -d cache ] || { cp -Rs "$HOME/built/cache" cache && rm -f cache/trim.txt; }'
"""Go must be able to write to its cache, so it gets one of links to what the build left."""
_GO = Scripts(
    testcase="testcase.go",
    setup="""\
export GOCACHE="$HOME/cache" GOMODCACHE="${DEPENDENCIES:-$HOME/modules}" GOPROXY=off GOTOOLCHAIN=local
export GOFLAGS=-buildvcs=false CGO_ENABLED=1 CC=gcc GORACE="halt_on_error=1 atexit_sleep_ms=0" GOTMPDIR="$HOME"
unset TMPDIR""",
    build="""\
[ ! -d earlier/cache ] || cp -R earlier/cache cache
[ -f tree/go.mod ] || (cd tree && go mod init target) || exit
(cd tree && go build -race ./... bytes fmt os strings sync time) && mv cache built/cache""",
    compile=f'{GO_CACHE}\ncd tree && go build -race -ldflags=-w -o "$HOME/{PROGRAM}" "$HOME/testcase.go"',
    run=f"./{PROGRAM}",
)
_RUST = Scripts(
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
)
_JAVA = Scripts(
    testcase="Testcase.java",
    setup=f'export CLASSPATH="{PROGRAM}:built:tree/src/main/resources${{DEPENDENCIES:+:$DEPENDENCIES/*}}"',
    build="""\
find tree -name '*.java' ! -name module-info.java \\( -path '*/src/main/*' -o ! -path '*/test*/*' \\) |
    sed 's/.*/"&"/' >sources
javac -g -nowarn -proc:none -encoding UTF-8 -d built @sources""",
    compile=f"javac -J-XX:TieredStopAtLevel=1 -g -nowarn -proc:none -encoding UTF-8 -d {PROGRAM} Testcase.java",
    run="java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-OmitStackTraceInFastThrow Testcase",
)

SCRIPTS = {Language.PYTHON: _PYTHON, Language.NODE: _NODE, Language.GO: _GO, Language.RUST: _RUST, Language.JAVA: _JAVA}
