"""Describes what a finished build offers to a driver: its public headers and functions, and how the tree uses them."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from ousast.runners.native.build.compiler import Compiler
from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.build.manifest import Build, CompileUnit, Variant
from ousast.runners.native.drivers.api import ApiFunction
from ousast.runners.native.drivers.generator import Generator
from ousast.runners.native.drivers.usage import caveat
from ousast.sandbox.local import Sandbox
from ousast.settings.target import TargetSettings
from ousast.source import facts
from ousast.source.c.reader import CFacts
from ousast.source.caps import clip
from ousast.source.privacy.secrets import redact
from ousast.source.repository.ignoring import Ignored
from ousast.source.tools import reading
from ousast.source.tree import is_test
from ousast.workspace import Target

_LONGEST_DOC = 1200
_LINES_BEFORE_CALL = 12
_LINES_AFTER_CALL = 8


class Interface:
    def __init__(self, target: Target, build: Build, settings: TargetSettings, sandbox: Sandbox) -> None:
        self._target = target
        self.index = CFacts(target)
        self.compiler = Compiler(build.folder, Variant.EXACT, build.manifest.sanitizers, sandbox)
        library = self.compiler.symbols(build.manifest.library)
        layout = HeaderLayout(build.tree, self.index)
        headers, apis = Generator(self.compiler, layout, library, self.index, settings).public_apis()
        self.headers = {one.header.path: one.header.unit for one in headers}
        self.visible = set(self.headers).union(*(one.includes for one in headers))
        """The public headers, and the headers that they include."""
        self.functions = [function for api in apis for function in api.functions]
        self.defined = {name for names in library.values() for name in names.defined}

    @cached_property
    def by_definition(self) -> dict[facts.Function, ApiFunction]:
        """The public functions, keyed by their definitions.

        Those documented as unsafe for hostile input are left out.
        """
        return {
            found: function
            for function in reversed(self.functions)
            if not caveat(function)
            for found in self.index.definitions(function.symbol)[:1]
        }

    def unit(self, file: str, source: str) -> CompileUnit:
        """Return a driver's file with its compiler flags, taken from the first public header that `source` mentions."""
        like = min(self.headers.items(), key=lambda header: os.path.basename(header[0]) not in source)[1]
        flags = [flag for flag in like.flags if CompileUnit(file).is_cpp == like.is_cpp or not flag.startswith("-std=")]
        folders = (os.path.normpath(f"tree/{os.path.dirname(path)}") for path in self.headers)
        return CompileUnit(file, (*flags, *dict.fromkeys(f"-iquote{folder}" for folder in folders)))

    def contract(self, function: ApiFunction, callers: int) -> Iterator[str]:
        """Yield a function's declaration with its documentation, and then at most `callers` real calls of it."""
        # The documentation comes from the header and the definition, and git may ignore either.
        files = {function.header, *(found.file for found in self.index.definitions(function.symbol)[:1])}
        ignored = Ignored(self._target.source)
        doc = "" if any(file in ignored for file in files) else redact(function.doc)
        yield f"{function.name} ({function.header}:{function.line}): {clip(doc.strip(), _LONGEST_DOC)}"
        calls = [call for found in self.index.definitions(function.symbol)[:1] for call in self.index.callers(found)]
        # Tests and examples come first, since they call the library from outside, as a driver does.
        outside_first = sorted(calls, key=lambda call: not (is_test(call.caller.file) or call.caller.name == "main"))
        for caller, line in islice({call.caller: call.line for call in outside_first}.items(), callers):
            first = max(caller.first_line, line - _LINES_BEFORE_CALL)
            last = min(caller.last_line, line + _LINES_AFTER_CALL)
            yield f"A real caller:\n{reading.excerpt(self._target, caller.file, first, last)}"
