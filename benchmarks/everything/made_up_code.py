"""Source files of varied size and shape, drawn from a seeded generator. The C builds, and is free of memory faults."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

NOUNS = (
    *("account", "archive", "batch", "block", "bucket", "chunk", "cursor", "entry", "event", "field", "frame", "glyph"),
    *("header", "invoice", "journal", "layer", "member", "node", "order", "packet", "page", "queue", "record", "route"),
    *("sample", "segment", "session", "slot", "stream", "table", "ticket", "tile", "token", "track", "volume", "zone"),
)
VERBS = (
    *("apply", "check", "collect", "convert", "count", "decode", "emit", "expand", "find", "fold", "load", "merge"),
    *("pack", "read", "render", "resolve", "scan", "select", "skip", "split", "store", "trim", "update", "visit"),
)
LATER = "\0"
"""Starts a line that a later commit adds."""

_ROUTE_SHARE, _SINK_SHARE, _OPEN_SHARE = 0.06, 0.1, 0.01
_LOG_IN = '    if "member" not in request.cookies:\n        abort(403)'
"""Keeps a lead from being proved by running it, as most are in real code."""

_C_STATEMENTS = (
    "if (size > {n} && data[{n}] == {big})\n    state->flags |= {big}u;",
    "for (size_t at = 0; at < size && at < {n}; at++)\n    total = total * {big}u + data[at];",
    "/* The {noun} may be shorter than its {other} says. */\nif (size < {n})\n    return total;",
    'if (size >= 4 && memcmp(data, "{tag}", 4) == 0) {{\n    data += 4;\n    size -= 4;\n    state->count++;\n}}',
    "if (size <= sizeof state->name) {{\n    memcpy(state->name, data, size);\n    state->used = size;\n}}",
    "switch (size ? data[0] % 8 : 0) {{\ncase 1:\n    total += {big};\n    break;\ncase 2:\n    total ^= state->flags;"
    "\n    break;\ndefault:\n    state->count += {n};\n}}",
    "total += WEIGHTS[(total + {n}) % LENGTH_OF(WEIGHTS)];",
    "{{\n    uint8_t *{noun} = malloc(size + 1);\n    if (!{noun})\n        return 0;\n    memcpy({noun}, data, size);"
    "\n    {noun}[size] = 0;\n    total += (unsigned)strlen((char *){noun});\n    free({noun});\n}}",
    "while (size > {n} && *data == ' ') {{\n    data++;\n    size--;\n}}",
    "#ifdef TRACE_{tag}\nstate->flags = total;\n#endif",
)
_C_CALL = "if (size > 1 && data[0] == {big})\n    return total + {callee}(state, data + 1, size - 1);"
_PYTHON_STATEMENTS = (
    '{noun} = options.get("{other}", {n})',
    'if not value:\n    raise ValueError("The {noun} has no {other}.")',
    'value = "-".join(part.strip() for part in str(value).split(",")[:{n}])',
    'for {noun} in options.get("{other}s", ()):\n    if {noun} in seen:\n        continue\n    seen.append({noun})',
    'try:\n    options["{noun}"] = int(value) % {big}\nexcept ValueError:\n    log.debug("no {noun} in %s", value)',
    "# A {noun} keeps the order of its {other}.\nseen.sort(key=str)",
    'options = {{**options, "{noun}": len(seen), "{other}": value}}',
)
_PYTHON_SINKS = (
    "value = store.connection().execute(f\"SELECT * FROM {noun} WHERE name = '{{value}}'\").fetchall()",
    'value = store.connection().execute("SELECT * FROM {noun} WHERE name = ?", (value,)).fetchall()',
    'subprocess.run(f"{noun}-tool {{value}}", shell=True)',
    'subprocess.run(["{noun}-tool", "--", value])',
    'with open(os.path.join("/srv/{noun}", value)) as file:\n    value = file.read()',
)
_JS_STATEMENTS = (
    "options.{noun} = options.{other} ?? {n};",
    "if (!value) {{\n  throw new Error('The {noun} has no {other}.');\n}}",
    "value = String(value).split(',').slice(0, {n}).map((part) => part.trim()).join('-');",
    "for (const {noun} of options.{other}s || []) {{\n  if (!seen.includes({noun})) seen.push({noun});\n}}",
    "// A {noun} keeps the order of its {other}.\nseen.sort((a, b) => a.length - b.length);",
    "options = {{ ...options, {noun}: seen.length }};",
)
_JS_SINKS = (
    "value = childProcess.execSync(`{noun}-tool ${{value}}`);",
    "value = childProcess.execFileSync('{noun}-tool', ['--', value]);",
    "value = fs.readFileSync(path.join('/srv/{noun}', value));",
)


class Module(NamedTuple):
    folder: str
    name: str
    functions: list[str]


class Writer:
    """A module uses one of the first that were written in its language, so a few are used by many."""

    def __init__(self, random: Random) -> None:
        self._random = random

    def names(self, count: int) -> list[str]:
        pairs = self._random.sample(range(len(VERBS) * len(NOUNS)), count)
        return [f"{VERBS[pair % len(VERBS)]}_{NOUNS[pair // len(VERBS)]}" for pair in pairs]

    def c(self, module: Module, used: Module | None) -> dict[str, str]:
        name, guard = module.name, module.name.upper()
        entry = f"unsigned {name}_parse(const uint8_t *data, size_t size)"
        header = [f"#ifndef {guard}_H", f"#define {guard}_H", "", "#include <stddef.h>", "#include <stdint.h>", ""]
        header += ["/* Returns a checksum of the fields in the data. */", f"{entry};", "", "#endif"]
        includes = [f'"{one.folder}/{one.name}.h"' for one in (module, used) if one] + ["<stdlib.h>", "<string.h>"]
        weights = ", ".join(str(self._random.randrange(999)) for _ in range(16))
        lines = [*(f"#include {one}" for one in includes), "", "#define LENGTH_OF(a) (sizeof(a) / sizeof *(a))", ""]
        lines += [f"struct {name} {{", "    char name[32];", "    size_t used;", "    unsigned count, flags;", "};", ""]
        lines += [f"static const unsigned WEIGHTS[] = {{{weights}}};", ""]
        functions = [f"{name}_{function}" for function in module.functions]
        for number, function in enumerate(functions):
            lines += [f"static unsigned {function}(struct {name} *state, const uint8_t *data, size_t size) {{"]
            lines += ["    unsigned total = 0;", *[f"{LATER}    if (size > 4096) return 0;"] * (number == 0)]
            lines += self._body(_C_STATEMENTS, 4)
            for callee in self._some(functions[:number]):
                lines += self._statement(_C_CALL, 4, callee=callee)
            lines += ["    return total;", "}", ""]
        lines += [f"{entry} {{", f"    struct {name} state = {{0}};", "    switch (size ? data[0] : -1) {"]
        for number, function in enumerate(functions):
            lines += [f"    case {number}:", f"        return {function}(&state, data + 1, size - 1);"]
        lines += ["    }", f"    return {f'{used.name}_parse(data, size)' if used else 0};", "}"]
        return {f"src/{module.folder}/{name}.c": _text(lines), f"src/{module.folder}/{name}.h": _text(header)}

    def python(self, module: Module, used: Module | None) -> dict[str, str]:
        lines = [
            "import logging",
            "import os",
            "import subprocess",
            "",
            "from flask import Blueprint, abort, request",
            "",
        ]
        lines += ["from shop import store", *([f"from shop.{used.folder} import {used.name}"] if used else []), ""]
        lines += ["log = logging.getLogger(__name__)", f'pages = Blueprint("{module.name}", __name__)', "", ""]
        callees = [f"{used.name}.{function}" for function in used.functions[:2]] if used else []
        for number, function in enumerate(module.functions):
            is_route = self._random.random() < _ROUTE_SHARE
            is_method = number > 1 and not is_route and self._random.random() < 0.4
            body = ["    seen, options = [], options or {}", *[f"{LATER}    value = value or 0"] * (number == 0)]
            body += self._body(_PYTHON_STATEMENTS, 4, _PYTHON_SINKS if is_route else ())
            body += [f"    value = {callee}(value, options)" for callee in self._some(callees)] + ["    return value"]
            if is_route:
                lines += [f'@pages.route("/{module.name}/{function}")', f"def {function}(value=None, options=None):"]
                lines += [_LOG_IN] * (self._random.random() > _OPEN_SHARE)
                lines += [f'    value = request.args["{self._random.choice(NOUNS)}"]', *body, "", ""]
            elif is_method:
                lines += [f"class {function.title().replace('_', '')}:", f"    def {function}(self, value, options):"]
                lines += [*(line.replace("    ", " " * 8, 1) for line in body), "", ""]
            else:
                lines += [f"def {function}(value, options=None):", *body, "", ""]
                callees.append(function)
        package = f"shop/{module.folder}"
        return {f"{package}/{module.name}.py": _text(lines), f"{package}/__init__.py": ""}

    def javascript(self, module: Module, used: Module | None) -> dict[str, str]:
        lines = ["const childProcess = require('child_process');", "const fs = require('fs');"]
        lines += ["const path = require('path');", "const router = require('express').Router();"]
        lines += [*([f"const {used.name} = require('../{used.folder}/{used.name}');"] if used else []), ""]
        callees = [f"{used.name}.{function}" for function in used.functions[:2]] if used else []
        for number, function in enumerate(module.functions):
            is_route = self._random.random() < _ROUTE_SHARE
            lines += [f"function {function}(value, options = {{}}) {{", "  const seen = [];"]
            lines += [f"{LATER}  value = value || 0;"] * (number == 0)
            lines += self._body(_JS_STATEMENTS, 2, _JS_SINKS if is_route else ())
            lines += [f"  value = {callee}(value, options);" for callee in self._some(callees)]
            lines += ["  return value;", "}", ""]
            if is_route:
                lines += [f"router.get('/{module.name}/{function}', (req, res) => {{"]
                lines += [f"  res.json({function}(req.query.{self._random.choice(NOUNS)}));", "});", ""]
            else:
                callees.append(function)
        lines += [f"module.exports = {{ router, {', '.join(module.functions[:2])} }};"]
        return {f"web/{module.folder}/{module.name}.js": _text(lines)}

    def _body(self, statements: Sequence[str], indent: int, sinks: Sequence[str] = ()) -> list[str]:
        chosen = self._random.choices(statements, k=1 + int(self._random.lognormvariate(1.3, 0.7)))
        chosen += [sink for sink in sinks if self._random.random() < _SINK_SHARE]
        return [line for template in chosen for line in self._statement(template, indent)]

    def _statement(self, template: str, indent: int, **fields: str) -> list[str]:
        random = self._random
        noun, other = random.sample(NOUNS, 2)
        numbers = {"n": random.randrange(1, 24), "big": random.randrange(24, 256)}
        text = template.format(noun=noun, other=other, tag=other[:4].upper(), **numbers, **fields)
        return [" " * indent + line for line in text.split("\n")]

    def _some(self, callees: Sequence[str]) -> list[str]:
        return self._random.sample(callees, min(len(callees), self._random.randrange(3)))


def _text(lines: Sequence[str]) -> str:
    return "\n".join(lines).rstrip() + "\n"
