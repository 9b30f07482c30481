"""Chooses the drivers that together reach the most of a library, and writes them."""

import os
from collections.abc import Iterator, Mapping, Sequence

from ousast.probe.build.compiler import Compiler, Symbols, in_parallel
from ousast.probe.build.library import with_user_flags
from ousast.probe.build.loose import Layout
from ousast.probe.build.manifest import DRIVERS, Harness, Origin, Unit
from ousast.probe.drivers import headers, naming
from ousast.probe.drivers.api import Api
from ousast.probe.drivers.catalog import Catalog
from ousast.probe.drivers.headers import Header
from ousast.probe.drivers.plans import Plan, plans
from ousast.probe.drivers.usage import Usage, caveat
from ousast.probe.recipe import Recipe
from ousast.source import tree
from ousast.source.index import Index

MOST_DRIVERS = 24

_WORTH_OF_A_REACHED_FUNCTION = 0.15


class Generator:
    def __init__(
        self,
        compiler: Compiler,
        layout: Layout,
        library: Mapping[Unit, Symbols],
        index: Index,
        recipe: Recipe,
    ) -> None:
        self._compiler = compiler
        self._layout = layout
        self._library = library
        self._recipe = recipe
        self._usage = Usage(layout, index)
        self.notes: list[str] = []

    def write_drivers(self) -> list[Harness]:
        paths = [
            path
            for path in self._layout.files
            if path.endswith(tree.HEADERS) and not self._recipe.excludes(path)
        ]
        found, declared = headers.candidates(self._layout, list(self._library), paths)
        readable = self._preprocessed(found)
        candidates = [
            plan
            for catalog in self._catalogs(readable, declared)
            for entry in catalog.slots
            for plan in plans(catalog, entry)
        ]
        ranked = list(self._ranked(candidates))
        if left_out := sorted(
            {plan.entry.name for plan in candidates} - {plan.entry.name for plan in ranked}
        ):
            self.notes.append(f"No driver for {', '.join(left_out)}: {MOST_DRIVERS} others reach more.")
        units = {header.path: header.unit for header in readable}
        harnesses: dict[str, Harness] = {}
        for plan in ranked:
            name = stem = "-".join(
                function.name.replace("::", ".") for function in (plan.entry, plan.step) if function
            )
            for number in range(2, MOST_DRIVERS + 2):
                name = f"{stem}-{number}" if name in harnesses else name
            harnesses[name] = self._write(name, plan, units[plan.entry.header])
        return list(harnesses.values())

    def _preprocessed(self, found: Sequence[Header]) -> dict[Header, str]:
        found = [header._replace(unit=with_user_flags(header.unit, self._recipe)) for header in found]
        texts = in_parallel(lambda header: headers.preprocess(header, self._compiler), found)
        readable = {header: text for header, text in zip(found, texts, strict=True) if text}
        self.notes += [
            f"{header.path} cannot be included by itself." for header in found if header not in readable
        ]
        return readable

    def _catalogs(self, readable: Mapping[Header, str], declared: bool) -> Iterator[Catalog]:
        for cpp in (False, True):
            api = Api(cpp)
            own = {header.path for header in readable if header.unit.is_cpp == cpp}
            for header, text in readable.items():
                if header.path in own:
                    headers.read_header(api, header, text)
            functions = [function for function in api.functions if function.header in own]
            api.functions = list(
                map(self._usage.completed, headers.public_functions(functions, self._library, declared))
            )
            yield Catalog(api, self._usage)

    def _ranked(self, candidates: list[Plan]) -> Iterator[Plan]:
        """Greedily, by the functions that a driver may reach and no earlier one does."""
        unique = {plan.script.render(): plan for plan in reversed(candidates)}
        waiting = [(plan, self._usage.reach(*plan.script.called)) for plan in reversed(unique.values())]
        covered: set[str] = set()
        entries: list[str] = []

        def worth(plan: Plan, reach: set[str]) -> float:
            functions = len(reach - covered) + _WORTH_OF_A_REACHED_FUNCTION * len(reach)
            exact = any("ousast_buffer" in line for line in plan.script.lines)
            fitness = (2 if plan.entry.short_name in naming.PARSES else 1) * (1.5 if exact else 1)
            fitness *= 0.3 if plan.entry.short_name in naming.CHANGES or caveat(plan.entry) else 1
            return functions * fitness / (1 + entries.count(plan.entry.name))

        while waiting and len(entries) < MOST_DRIVERS:
            plan, reach = waiting.pop(max(range(len(waiting)), key=lambda at: worth(*waiting[at])))
            covered |= set() if caveat(plan.entry) else reach
            entries.append(plan.entry.name)
            yield plan

    def _write(self, name: str, plan: Plan, like: Unit) -> Harness:
        file = DRIVERS + name + os.path.splitext(like.file)[1]
        (self._compiler.folder / file).write_bytes(os.fsencode(plan.script.render()))
        return Harness(
            name,
            plan.entry.name,
            Origin.RULE,
            like._replace(file=file),
            caveat=caveat(plan.entry),
            destructors=tuple(dict.fromkeys(plan.script.destructors)),
        )
