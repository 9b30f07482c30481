"""Lists the harmless strings that are sent to the target to test for each kind of injection.

Each holds the marker, a made-up word that names no real command, function, module or host.
"""

from ousast.weaknesses import Injection

MARKER = "ousastmarker"

_CALL = f"{MARKER}(0)"
_HOST = f"{MARKER}.invalid"

MARKERS: dict[Injection, tuple[str, ...]] = {
    Injection.COMMAND: (
        *(f"x{quote}; {MARKER} {quote}" for quote in ("", "'", '"')),
        f"$({MARKER})",
        f"`{MARKER}`",
        f"x\n{MARKER} ",
    ),
    Injection.SQL: tuple(f"1{quote} OR {_CALL} --" for quote in ("'", '"', "", "`")),
    Injection.CODE: (_CALL, f"x, {_CALL}", *(f"{quote} + {_CALL} + {quote}" for quote in "'\""), f"${{{_CALL}}}"),
    Injection.TEMPLATE: (
        f"{{{{ {_CALL} }}}}",
        f"{{{{= {_CALL} }}}}",
        f"${{{_CALL}}}",
        f"<%= {_CALL} %>",
        f"#{{globalThis.{_CALL}}}",  # Pug would take the bare name for one of the template's own variables.
    ),
    Injection.PATH: (f"../../../{MARKER}", f"/../../../{MARKER}"),
    # Each only names a class or a function that does not exist.
    Injection.DESERIALIZATION: (
        f"c{MARKER}\n{MARKER}\n.",
        "Y291c2FzdG1hcmtlcgpvdXNhc3RtYXJrZXIKLg==",  # The same pickle, in Base64.
        f"!!python/name:{MARKER}.{MARKER} ''",
        f'{{"py/type": "{MARKER}.{MARKER}"}}',
        f'{{"a": "_$$ND_FUNC$$_{_CALL}"}}',
    ),
    Injection.REQUEST: (f"http://{_HOST}/", f"{_HOST}/#", f"@{_HOST}/", f"//{_HOST}/"),
    Injection.PROTOTYPE: (f"__proto__.{MARKER}",),
}
POLLUTING_JSON = f'{{"__proto__": {{"{MARKER}": 1}}}}'
