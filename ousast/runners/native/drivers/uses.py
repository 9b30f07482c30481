"""Which functions can fairly be called on whatever an entry point returns."""

import re
from collections.abc import Sequence

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import ApiFunction, Type
from ousast.runners.native.drivers.catalog import ApiCatalog, product, subject
from ousast.runners.native.drivers.roles import INPUTS, Role

_MOST_USES = 24
_ASSERTS_A_SUBTYPE = re.compile(r"(?i)assert\w*\s*\([^;]*(type|kind|\btag\b|_isa?_|\bis_?[a-z]+\()")
_NEVER = (naming.DESTROYS, naming.CHANGES, naming.RUNS, naming.MANAGES_MEMORY, naming.COMPLETES)


def uses(catalog: ApiCatalog, entry: ApiFunction, result: Type, *, is_finished: bool) -> list[ApiFunction]:
    """The ones that print first, then by how much they reach."""
    operations = catalog.operations(result, entry)
    # An accessor may expect one subtype, and the state of a context is not known; a plain result has neither.
    has_subtypes = any(one.short_name in naming.TELLS_SUBTYPE for one in operations)
    subtypes = _subtype_words(catalog, operations) - set(naming.words(entry.name)) - set(naming.words(result.name))
    anything_goes = is_finished and not has_subtypes and subject(entry).tag != result.tag
    later = [one for one in catalog.taking_later(result) if one.short_name in naming.USES]
    trusted = [
        use
        for use in (*operations, *later)
        if not _is_for_one_subtype(catalog, use, subtypes)
        if _is_harmless(catalog, use, result) and (_takes_it_whole(catalog, use, result) or anything_goes)
    ]
    trusted.sort(key=lambda use: (use.short_name not in naming.WRITES, -len(catalog.usage.reach(use))))
    return trusted[:_MOST_USES]


def others_of_its_kind(use: ApiFunction, result: Type) -> list[Type]:
    """The parameters for which a second result is needed, as in a comparison or a patch."""
    same = [one.type.object for one in use.parameters if one.type.object.tag == result.tag]
    return same if use.owner else same[1:]


def _subtype_words(catalog: ApiCatalog, operations: Sequence[ApiFunction]) -> set[str]:
    """From its predicates, such as `is_array`, and from the enum that says its type."""
    telling = [one for one in operations if one.short_name in naming.TELLS_SUBTYPE]
    members = [member for one in telling for member in catalog.api.enums.get(one.result.tag, ())]
    return {word for name in (*(one.short_name for one in telling), *members) for word in naming.words(name)[-1:]}


def _is_for_one_subtype(catalog: ApiCatalog, use: ApiFunction, subtypes: set[str]) -> bool:
    words = naming.words(use.short_name)
    # In `to_string`, the word says what comes out.
    about = set(words[: words.index("to")] if "to" in words else words)
    return bool(about & subtypes or _ASSERTS_A_SUBTYPE.search(catalog.usage.definition(use)))


def _is_harmless(catalog: ApiCatalog, use: ApiFunction, result: Type) -> bool:
    """It neither frees nor replaces the object, and needs no index into it."""
    name, others = use.short_name, others_of_its_kind(use, result)
    if any(name in verbs for verbs in _NEVER) or catalog.frees_its_argument(use):
        return False
    only_reads = subject(use).const or name in naming.LOOKS_UP or name in naming.COPIES
    may_replace_it = product(use).tag == result.tag and not only_reads
    may_take_over = any(not one.const for one in others) and name not in naming.USES
    takes_an_index = any(
        one.name in naming.POSITION or one.name in ("i", "n") for one in use.parameters if one.type.is_scalar
    )
    takes_more_input = catalog.roles(use) & (INPUTS - {Role.STRING})
    starts_over = name in naming.MAKES and not only_reads
    breaks_const = result.const and not subject(use).const
    return not (may_replace_it or may_take_over or takes_an_index or takes_more_input or starts_over or breaks_const)


def _takes_it_whole(catalog: ApiCatalog, use: ApiFunction, result: Type) -> bool:
    name, roles = use.short_name, catalog.roles(use)
    if name in naming.LOOKS_UP:
        return Role.STRING in roles and catalog.does_real_work(use)
    gives_text = any(one.type.pointee.is_text for one in use.parameters)
    is_conversion = "to" in naming.words(name)
    if is_conversion and not (use.result.is_text or gives_text or use.result.object.tag == "std::string"):
        return False
    return name in naming.USES or Role.SINK in roles or gives_text or bool(others_of_its_kind(use, result))
