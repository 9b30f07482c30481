"""How Node prepares a tree, runs a testcase and reports a failure."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ousast.runners.crash import Frame
from ousast.runners.oracles.launcher import Oracle
from ousast.runners.testcases.installing import FETCHED, MALFORMED, call, manifest_text
from ousast.runners.testcases.language import Language, Scripts
from ousast.runners.testcases.tracebacks import FailureRules, Traceback
from ousast.weaknesses import Fault, RejectReason

_SCRIPTS = Scripts(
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

# Any argument may be of any type, so a TypeError is how a library says no.
_RULES = FailureRules(
    faults={
        r"^RangeError.*(ERR_BUFFER_OUT_OF_BOUNDS|\"offset\" is out of range|outside the bounds)": Fault.INDEX,
        r"^ReferenceError: (?!(window|document|navigator|self) )": Fault.UNDEFINED,
    },
    limits={r"Maximum call stack": RejectReason.RECURSION, r"out of memory": RejectReason.MEMORY},
    deliberate=r"\bthrow\b|\bnew \w*(Error|Exception)\b|\bassert\b|\breject\(",
    documented=r"(?i)\bthrows?\b",
    wrong_type=r"^TypeError",
    rigging=r"\bousast_launcher\b",
    runtime_paths=r"^node:",
    dependency_paths=r"(^|/)node_modules/",
    missing_at_run=r"^Error.*Cannot find (module|package)",
)

_IS_A_MODULE = rb"(?m)^\s*(import\s*[\w{*'\"]|export\s)"
_PACKAGE = r"(@\w[\w.-]*/)?\w[\w.-]*"
_VERSIONS = r"(?!\.)[\w\s.^~<>=*|+-]*(?<!\.tgz)(?<!\.gz)(?<!\.tar)"


class Node(Language):
    name = "node"
    rules = _RULES
    programs = ("node",)
    oracle = Oracle(Path(__file__).with_name("oracle"), ".cjs", "{folder}/{program}.cjs")
    testcase_description = 'a Node script that loads the tree, as in require("./tree")'
    syntax_check = "node --check"
    dependencies_folder = "node_modules"

    def own_scripts(self) -> Scripts:
        return _SCRIPTS

    def testcase_name(self, data: bytes) -> str:
        return "testcase.mjs" if re.search(_IS_A_MODULE, data) else _SCRIPTS.testcase

    @staticmethod
    def read_traceback(text: str) -> Traceback | None:
        head, found, rest = text.partition("\n    at ")
        if not found:
            return None
        named = re.findall(r"(?m)^(?:Uncaught )?([\w$]*(?:Error|Exception)\b.*)", head)
        calls = re.split(r"\n(?!    at )", found[1:] + rest, maxsplit=1)[0]
        places = re.findall(r"(?m)^    at (?:async )?(?:(.*?) \()?(?:file://)?([^()\n]+):(\d{1,9}):(\d{1,9})\)?", calls)
        stack = [Frame(_plain_name(name), path, int(line), int(column)) for name, path, line, column in places]
        return Traceback(_RULES, named[-1] if named else head.rpartition("\n")[2], stack)

    def test_command(self, source: Path) -> str | None:
        return "npm test" if re.search(r'"test"\s*:\s*"(?!echo )', manifest_text(source, "package.json")) else None

    def install(self, draft: Path) -> Sequence[str]:
        wanted, passed_over = dependencies(self.target.source)
        if wanted:
            (draft / "package.json").write_text(json.dumps({"private": True, "dependencies": wanted}))
            # npm prepares a dependency that comes from git by running its scripts, whatever it is told.
            options = ["--ignore-scripts", "--git=false", "--no-audit", "--no-fund", "--no-bin-links", "--prefix=."]
            call([self.real_program("npm"), "install", *options], draft)
            (draft / "node_modules").rename(draft / FETCHED)
        return passed_over


def dependencies(source: Path) -> tuple[dict[str, str], list[str]]:
    """Return the packages to install with their versions, and the dependencies to skip, such as URLs and paths.

    Both come from package.json. The lock file is used only to pin versions.
    """
    found: dict[str, str] = {}
    with suppress(*MALFORMED):
        manifest = json.loads(manifest_text(source, "package.json"))
        for section in ("peerDependencies", "dependencies"):
            found |= {name: str(version) for name, version in manifest.get(section, {}).items()}
    wanted = {name: one for name, one in found.items() if re.fullmatch(_PACKAGE, name) and re.fullmatch(_VERSIONS, one)}
    with suppress(*MALFORMED):
        locked = json.loads(manifest_text(source, "package-lock.json"))["packages"]
        pins = {name: str(locked[f"node_modules/{name}"]["version"]) for name in wanted}
        wanted |= {name: version for name, version in pins.items() if re.fullmatch(_VERSIONS, version)}
    return wanted, [f"{name} {version}" for name, version in found.items() if name not in wanted]


def _plain_name(printed: str) -> str:
    return re.sub(r"^(new |Object\.|(module\.)?exports\.)+| \[as .*", "", printed) or "<anonymous>"
