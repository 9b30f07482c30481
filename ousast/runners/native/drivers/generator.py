"""Generates fuzz drivers for a compiled library, choosing those that together can reach the most functions."""

import os
import re
from collections import Counter
from collections.abc import Collection, Container, Iterator, Mapping, Sequence

from ousast.runners.crash import DRIVERS, TREE
from ousast.runners.harness import Origin
from ousast.runners.native.build.compiler import Compiler, Symbols
from ousast.runners.native.build.library import with_user_flags
from ousast.runners.native.build.linker import as_compiled
from ousast.runners.native.build.loose import HeaderLayout
from ousast.runners.native.build.manifest import CompileUnit, NativeHarness
from ousast.runners.native.drivers import headers, naming
from ousast.runners.native.drivers.api import LibraryApi
from ousast.runners.native.drivers.catalog import ApiCatalog, subject
from ousast.runners.native.drivers.headers import Preprocessed, preprocess
from ousast.runners.native.drivers.plans import DriverPlan, plans
from ousast.runners.native.drivers.script import without_optional_parts
from ousast.runners.native.drivers.usage import ApiUsage, caveat
from ousast.sandbox.parallel import in_parallel
from ousast.settings.target import TargetSettings
from ousast.source import tree
from ousast.source.c.reader import CFacts
from ousast.source.facts import Function, last_component

# A driver that includes much of the C++ library takes seconds to compile, and is compiled twice.
_HEAVY_HEADER_BYTES = 800_000
_REPAIR_ROUNDS = 3
_MOST_DRIVERS = 32
_MOST_HEAVY = 8
_MOST_MINOR = 6
_MOST_OVERLAPPING = 4
_WORTH_OF_A_REACHED_FUNCTION = 0.15


class Generator:
    def __init__(
        self,
        compiler: Compiler,
        layout: HeaderLayout,
        library: Mapping[CompileUnit, Symbols],
        index: CFacts,
        settings: TargetSettings,
    ) -> None:
        self._compiler = compiler
        self._layout = layout
        self._library = library
        self._settings = settings
        self._usage = ApiUsage(layout, index)
        self.notes: list[str] = []

    def public_apis(self) -> tuple[list[Preprocessed], list[LibraryApi]]:
        """Return the public headers, and the APIs that they declare in C and in C++."""
        included = [path for path in self._layout.files if not self._settings.excludes(path)]
        paths = [path for path in included if path.endswith(tree.HEADERS) and path != "config.h"]
        # In a tree without headers, the functions that the sources export are the interface.
        paths = paths or [unit.file.removeprefix(TREE) for unit in self._library]
        found, declared = headers.candidates(self._layout, list(self._library), paths)
        readable = self._public_headers(found, declared)
        return readable, [self._api(readable, cpp, declared) for cpp in (False, True)]

    def write_drivers(self, changed: Collection[Function]) -> list[NativeHarness]:
        readable, apis = self.public_apis()
        catalogs = [ApiCatalog(api, self._usage) for api in apis]
        candidates = [plan for catalog in catalogs for entry in catalog.slots for plan in plans(catalog, entry)]
        heavy = {one.header.path for one in readable if one.size > _HEAVY_HEADER_BYTES}
        chosen = list(_best_plans(candidates, self._usage, heavy))
        chosen += _plans_for_change(candidates, chosen, self._usage, changed)
        if left_out := sorted({plan.entry.name for plan in candidates} - {plan.entry.name for plan in chosen}):
            self.notes.append(f"Other drivers reach more than would those for {', '.join(left_out)}.")
        units = {one.header.path: one.header.unit for one in readable}
        return in_parallel(lambda pair: self._write(*pair, units[pair[1].entry.include]), _named(chosen))

    def _public_headers(self, found: Sequence[headers.Header], declared: bool) -> list[Preprocessed]:
        found = [header._replace(unit=with_user_flags(header.unit, self._settings)) for header in found]
        results = in_parallel(lambda header: preprocess(header, self._compiler), found)
        self.notes += [f"{one.path} cannot be included." for one, text in zip(found, results, strict=True) if not text]
        readable = list(filter(None, results))
        if declared or len(readable) < 2:
            # The parts of an umbrella header often do not work without each other.
            parts = {path for one in readable if one.is_umbrella for path in one.includes}
            return [one for one in readable if one.header.path not in parts]
        functions = [function for cpp in (False, True) for function in self._api(readable, cpp, declared).functions]
        public = headers.outward_facing(functions, {one.header.path: one.includes for one in readable}, self._usage)
        return [one for one in readable if one.header.path in public]

    def _api(self, readable: Sequence[Preprocessed], cpp: bool, declared: bool) -> LibraryApi:
        api = LibraryApi(cpp)
        own = {one.header.path: one for one in readable if one.header.unit.is_cpp == cpp}
        for header in own.values():
            header.add_to(api)
        # A header that an installed header includes must be installed too, so it is public.
        brought = {path for one in own.values() for path in one.includes} if declared else set()
        visible = own.keys() | {path for path in brought if not headers.says_private(path, self._layout)}
        # A header that declares no function itself exists to gather other headers.
        gathering = own.keys() - {function.header for function in api.declared.values()} if declared else set()
        public = [one for one in api.declared.values() if one.header in visible or one.include in gathering]
        api.functions = list(map(self._usage.completed, headers.existing(public, self._library)))
        return api

    def _write(self, name: str, plan: DriverPlan, like: CompileUnit) -> NativeHarness:
        unit = like._replace(file=DRIVERS + name + os.path.splitext(like.file)[1])
        destructors = tuple(dict.fromkeys(plan.script.destructors))
        harness = NativeHarness(name, plan.entry.name, Origin.RULE, unit, (), caveat(plan.entry), destructors)
        source = plan.script.render()
        for _ in range(_REPAIR_ROUNDS):
            (self._compiler.folder / unit.file).write_bytes(os.fsencode(source))
            complaint = self._compiler.compile(as_compiled(harness)) or ""
            refused = map(int, re.findall(rf"{re.escape(unit.file)}:(\d+):\d+: error", complaint))
            source, before = without_optional_parts(source, set(refused)), source
            if source == before:
                break
        return harness


def _named(chosen: Sequence[DriverPlan]) -> Iterator[tuple[str, DriverPlan]]:
    taken = Counter[str]()
    for plan in chosen:
        name = plan.entry.name.replace("::", ".") + (f"-{plan.step.short_name}" if plan.step else "")
        taken[name] += 1
        yield name + (f"-{taken[name]}" if taken[name] > 1 else ""), plan


def _best_plans(
    candidates: Sequence[DriverPlan], usage: ApiUsage, heavy_headers: Container[str]
) -> Iterator[DriverPlan]:
    """Yield the planned drivers worth building, each time preferring one that may reach the most new functions."""
    unique = {plan.script.render(): plan for plan in reversed(candidates)}
    waiting = [(plan, usage.reach(*plan.script.called)) for plan in reversed(unique.values())]
    widest = max((len(reach) for _, reach in waiting), default=0)
    covered: set[str] = set()
    entries = Counter[str]()
    heavy = minor = overlapping = 0

    def worth(plan: DriverPlan, reach: frozenset[str]) -> float:
        functions = len(reach - covered) + _WORTH_OF_A_REACHED_FUNCTION * len(reach)
        return functions * _fitness(plan) / (1 + entries[plan.entry.name])

    while waiting and entries.total() < _MOST_DRIVERS:
        plan, reach = waiting.pop(max(range(len(waiting)), key=lambda at: worth(*waiting[at])))
        # The same functions under other options are worth a driver only if they are much of the library.
        overlaps = reach <= covered and plan.entry.name in entries
        if overlaps and (overlapping == _MOST_OVERLAPPING or len(reach) < widest / 4):
            continue
        if _is_minor(plan) and (minor == _MOST_MINOR or plan.entry.name in entries):
            continue
        if plan.entry.include in heavy_headers and heavy == _MOST_HEAVY:
            continue
        overlapping += overlaps
        minor += _is_minor(plan)
        heavy += plan.entry.include in heavy_headers
        covered.update(() if caveat(plan.entry) else reach)
        entries[plan.entry.name] += 1
        yield plan


def _plans_for_change(
    candidates: Sequence[DriverPlan], chosen: Sequence[DriverPlan], usage: ApiUsage, changed: Collection[Function]
) -> list[DriverPlan]:
    """Return extra planned drivers, so that each function in `changed` has one that reaches it.

    Of the drivers that can reach a function, the one that reaches the least other code is chosen.
    """
    reaches = [(plan, usage.reach(*plan.script.called)) for plan in candidates if changed and not caveat(plan.entry)]
    reaches.sort(key=lambda pair: (len(pair[1]), -_fitness(pair[0])))
    entries = {plan.entry.name for plan in chosen}
    covered = {name for plan in chosen for name in usage.reach(*plan.script.called)}
    added: dict[str, DriverPlan] = {}
    for name in sorted({last_component(function.name) for function in changed}):
        nearest = next((plan for plan, reach in reaches if name in reach), None)
        if nearest and (nearest.entry.name not in entries or name not in covered):
            added[nearest.script.render()] = nearest
    return list(added.values())[:_MOST_DRIVERS]


def _fitness(plan: DriverPlan) -> float:
    if _is_minor(plan) or caveat(plan.entry):
        return 0.2
    return (2 if plan.entry.short_name in naming.PARSES else 1) * (1.5 if _is_exact(plan) else 1)


def _is_exact(plan: DriverPlan) -> bool:
    """Return whether the driver passes the input with no NUL byte after it, so that a read past its end is detected."""
    return any("ousast_buffer" in line for line in plan.script.lines)


def _is_minor(plan: DriverPlan) -> bool:
    """Return whether the driver is of little worth: it only stores or looks up its input in a new, empty object.

    Such an input is mostly just a name or a key.
    """
    name = plan.entry.short_name
    if plan.step or name in naming.PARSES or name in naming.FEEDS or not subject(plan.entry).tag:
        return False
    return not _is_exact(plan) or name in naming.CHANGES or name in naming.LOOKS_UP
