"""What is timed, and what a right answer holds. A name in braces stands for one of `Site.values`."""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

from ousast.agents.toolbox import TOOLS
from ousast.cli.main import COMMANDS
from ousast.errors import CannotRun

LEFT_OUT = {
    "install": "its time is that of a package registry",
    "learn download": "its time is that of a download",
}


class Command(NamedTuple):
    line: str
    expected: str = ""
    status: int = 0
    before: tuple[str, ...] = ()
    """Commands that precede each run, untimed."""
    once: bool = False
    """A second run would find the work done."""
    stdin: str = ""

    @property
    def name(self) -> str:
        return next(name for name in COMMANDS if f"{self.line} ".startswith(f"{name} "))


class Tool(NamedTuple):
    name: str
    arguments: Mapping[str, str]
    expected: str
    once: bool = False

    @property
    def line(self) -> str:
        shown = (key if "\n" in value else f"{key}={value}" for key, value in self.arguments.items())
        return " ".join([self.name, *shown])


_DECLARATION = b"\x01\x00\x00"
_SEALED = b"PRCLC\x07" + _DECLARATION + zlib.crc32(_DECLARATION).to_bytes(4, "little")
DRIVER = f"""#include "parcel.h"
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{
    uint8_t label[] = {{{", ".join(map(str, _SEALED))}}};
    parcel *parsed = size ? parcel_parse(data, size) : parcel_parse(label, sizeof label);
    if (parsed)
        parcel_free(parsed);
    return 0;
}}
"""
"""It gets past a checksum, which a fuzzer does not."""
FLAWED, MENDED = "memcpy(name, body, length);", "memcpy(name, body, length < sizeof name ? length : sizeof name);"

_MODEL = "--model scripted"
_HOOK_EVENT = '{{"tool_name": "Read", "tool_input": {{"file_path": "{text}"}}}}'
_CLAIM = "state claim --agent closer"
_GREETING = '{{"id": 1, "method": "initialize"}}\n{{"id": 2, "method": "tools/list"}}\n'

IN_AN_EMPTY_WORKSPACE = [
    Command("peek parcel.c:30-60 --target {tree}", "read_sender"),
    Command("peek parcel_parse --target {tree}", "PRCL"),
    Command("search MAX_ITEMS --target {tree}", "read_customs"),
    Command("findings --target {tree}", "Findings: none"),
    Command("cost"),
]
"""Each has a workspace of its own, and pays for what it needs of parsing."""

THROUGH_BIN = [
    Command("peek parcel.c:30-60", "read_sender"),
    Command("peek parcel_parse", "PRCL"),
    Command("peek connection", "sqlite3"),
    Command("peek parcel_pars", "parcel_parse", status=2),
    Command("peek parcel_parse --show callers", "show.c"),
    Command("search MAX_ITEMS", "read_customs"),
    Command("search 'value = '", "[cut"),
    Command("show-patch HEAD", "4096"),
    Command("probe {clean}", "clean"),
    Command("probe {clean} --want read_note", "missed"),
    Command("probe {crash} --confirm", "already filed", status=1),
    Command("facts", "parcel_parse"),
    Command("rank", "shown"),
    Command("findings", "read_sender"),
    Command("findings {finding}", "read_sender"),
    Command("report", "read_sender"),
    Command("report --format sarif", "read_sender"),
    Command("report --format md", "read_sender"),
    Command("dismiss {finding} --why harmless", "Dismissed"),
    Command("accept {finding}", "Accepted"),
    Command("plane status", "agents"),
    Command("cost", "scripted"),
    Command("cost latest", "scripted"),
    Command("state show-recent", "findings"),
    Command("state claim --agent reader", "Card"),
    Command("state note 'Nothing yet.' --agent reader", "Noted", before=("state claim --agent reader",)),
    Command(
        "state close unreachable 'No input gets past the check above it.' --agent closer",
        "losed",
        before=(_CLAIM,),
        once=True,
    ),
    Command("state add-driver {driver}", "Kept as harness", once=True),
    Command("mcp", "add_driver", stdin=_GREETING),
    Command(f"ask 'Is read_sender safe?' {_MODEL}", "Judgment"),
    Command("fix {finding} --check {patch}", "The patch passes", once=True),
    Command("learn add {labels}", "Examples added"),
    Command("learn forget file:{labels}", "forgotten", before=("learn add {labels}",)),
    Command("learn examples", "Examples", before=("learn add {labels}",)),
    Command(f"learn compile {_MODEL} --limit 4", "Program", before=("learn add {labels}",), once=True),
    Command("learn programs", "instruction"),
    Command(f"learn evaluate {_MODEL} --limit 8", "held-out", once=True),
    Command(f"learn compare latest latest:contrasts=0 {_MODEL} --limit 8", "Verdict", once=True),
    Command("tokens count {text}", "Base count"),
    Command("tokens meter", "scripted"),
    Command("tokens guard", "deny", stdin=_HOOK_EVENT),
    Command(f"tokens bulk-read 'What is {{fresh}}?' {{text}} {_MODEL}", "Nothing"),
    Command("tokens report {transcript}", "tool results"),
    Command("doctor", "ok", once=True),
    Command(f"audit {_MODEL} --dry-run", "$"),
    Command("plane run {review}", "Findings", once=True),
    Command(f"audit {_MODEL} --agents 1 --iterations 1 --wall {{wall}}", "iterations", once=True),
    Command("clean", once=True),
]

AGENT_TOOLS = [
    Tool("read", {"ref": "parcel_parse"}, "parcel_parse"),
    Tool("search", {"pattern": "MAX_ITEMS"}, "read_customs"),
    Tool("show_patch", {"rev": "HEAD"}, "overflow"),
    Tool("probe", {"text": "PRCL{fresh}", "harness": "show", "want": "parcel_parse"}, "clean"),
    Tool("note", {"text": "{fresh}"}, "Noted"),
    Tool("add_driver", {"source": DRIVER.replace("{", "{{").replace("}", "}}")}, "Kept as harness", once=True),
    Tool("close", {"outcome": "unreachable", "why": "No input gets past the check above it."}, "losed", once=True),
]
CLAIM = Tool("claim", {}, "Card")
"""Only MCP has it: a session starts with its card."""


def check_complete() -> None:
    untimed = COMMANDS.keys() - {command.name for command in THROUGH_BIN} - LEFT_OUT.keys()
    untimed |= TOOLS.keys() - {tool.name for tool in AGENT_TOOLS}
    if untimed:
        raise CannotRun(f"Neither timed nor left out with a reason: {', '.join(sorted(untimed))}. See {__file__}.")
