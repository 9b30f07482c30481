"""Finds which of a library's functions create, use and destroy each type of object."""

import re
from collections import defaultdict

from ousast.runners.native.drivers import naming
from ousast.runners.native.drivers.api import UNKNOWN, ApiFunction, LibraryApi, Struct, Type, TypeKind
from ousast.runners.native.drivers.roles import INPUTS, Role, Slot, pair_sizes, slots
from ousast.runners.native.drivers.usage import ApiUsage, caveat

_OBSOLETE = re.compile(r"(?i)deprecated|obsolete")
_INTERNAL = re.compile(r"(?i)\binternal(ly)? (use|only|function)|; internal\b|\bdo not (use|call) (this|it|direct)")
_CALLBACKS_OF_A_TABLE = 3
_REACH_OF_REAL_WORK = 5
_MOST_CONSTRUCTORS = 6


class ApiCatalog:
    def __init__(self, api: LibraryApi, usage: ApiUsage) -> None:
        self.api = api
        self.usage = usage
        current = (one for one in api.functions if caveat(one) or not _is_off_limits(one))
        self.slots: dict[ApiFunction, list[Slot]] = {one: found for one in current if (found := slots(one)) is not None}
        self._handed_out = {product(function).tag for function in api.functions}
        self._taking: dict[str, list[ApiFunction]] = defaultdict(list)
        self._giving: dict[str, list[ApiFunction]] = defaultdict(list)
        for function in self.slots:
            self._taking[subject(function).tag].append(function)
            self._giving[product(function).tag].append(function)

    def roles(self, function: ApiFunction) -> set[Role]:
        return {slot.role for slot in self.slots[function]}

    def record(self, declared: Type) -> Struct | None:
        return self.api.records.get(declared.tag)

    def operations(self, declared: Type, beside: ApiFunction) -> list[ApiFunction]:
        """Return the functions that work on an object of this type, except those documented as unsafe.

        If the names of some start with the same word as the function `beside`, only those are usually returned. This
        keeps a decoder's handle from being passed to the encoder.
        """
        tags = self.api.lineage(declared.tag) if declared.tag else []
        everyone = [one for tag in tags for one in self._taking[tag] if not caveat(one) and one.name != beside.name]
        family = [one for one in everyone if naming.words(one.name)[:1] == naming.words(beside.name)[:1]]
        return family if family and beside.short_name.partition("_")[0] not in naming.PARSES else everyone

    def taking_later(self, declared: Type) -> list[ApiFunction]:
        """Return the functions that take an object of this type, but mainly work on an object of another type."""
        return [
            function
            for function in self.slots
            if subject(function).tag not in ("", declared.tag) and not caveat(function)
            if any(one.type.object.tag == declared.tag for one in function.parameters)
        ]

    def can_be_zeroed(self, declared: Type, purpose: ApiFunction) -> bool:
        """Return whether a zero-filled struct of this type is a valid argument for the function `purpose`.

        It is not if the library has functions that create or initialise such structs. The exceptions are a struct that
        `purpose` only writes its result to, and one that only holds options for creating something else.
        """
        record = self.record(declared)
        if not record or record.declares_constructor or record.abstract:
            return False
        set_up = any(one.short_name in naming.MAKES and not one.owner for one in self._fillers(declared))
        is_later = subject(purpose).tag not in ("", declared.tag)
        is_result = is_later and purpose.short_name in naming.PULLS
        is_template = (
            purpose.short_name in naming.MAKES and not set_up and not any(map(self._makes, self._giving[declared.tag]))
        )
        return record.is_class or is_result or is_template or not (declared.tag in self._handed_out or set_up)

    def is_allocator(self, declared: Type) -> bool:
        record = self.record(declared)
        return bool(record and any(one.type.is_callback and one.name in naming.MANAGES_MEMORY for one in record.fields))

    def is_table_of_callbacks(self, declared: Type) -> bool:
        record = self.record(declared)
        callbacks = [one for one in record.fields if one.type.is_callback] if record else []
        return len(callbacks) >= _CALLBACKS_OF_A_TABLE and declared.tag not in self._handed_out

    def constructors(self, declared: Type, purpose: ApiFunction) -> list[ApiFunction]:
        """Return the functions that can create an object of this type without the fuzzer's input.

        Those that best suit `purpose`, the function that will take the object, come first.
        """
        record = self.record(declared)
        giving = [one for one in self._giving[declared.tag] if self._makes(one)]
        suitable = [
            one
            for one in (*giving, *self._fillers(declared))
            if one is not purpose and not self.roles(one) & (INPUTS - {Role.STRING, Role.CPP_TEXT})
            if one.short_name not in naming.DESTROYS and one.short_name not in naming.CHANGES and not caveat(one)
            if not (one.is_constructor and record and record.abstract)
        ]

        def order(one: ApiFunction) -> tuple[int, int, bool]:
            plainness = len(one.parameters) if one.short_name in naming.MAKES else -len(self.usage.reach(one))
            return -naming.affinity(one.name, purpose.name), plainness, not self.usage.is_used(one)

        return sorted(suitable, key=order)[:_MOST_CONSTRUCTORS]

    def starter(self, declared: Type, constructor: ApiFunction, purpose: ApiFunction) -> ApiFunction | None:
        """Return the function, such as an `init` or a `begin`, to call on a new object before `purpose` uses it.

        One is needed if `constructor` only allocates, or if the API wants the work to be begun explicitly.
        """
        only_allocates = len(self.usage.reach(constructor)) < _REACH_OF_REAL_WORK and not re.search(
            r"->|calloc|memset|\bnew\b|(?i:init)", self.usage.definition(constructor).partition("{")[2] or "->"
        )
        verbs = {"begin", "start", *(("init", "initialize", "reset", "setup") if only_allocates else ())}
        suitable = [
            one
            for one in self.operations(declared, purpose)
            if verbs & set(naming.words(one.short_name)) and not self.roles(one) & {*INPUTS, Role.CALLBACK}
            if not product(one).tag and not subject(one).const and one.short_name not in naming.LOOKS_UP
            if only_allocates or self.usage.follows(one, purpose) or purpose.short_name in naming.FEEDS
        ]
        return max(
            suitable, key=lambda one: (naming.affinity(one.name, purpose.name), -len(one.parameters)), default=None
        )

    def destructor(self, declared: Type, maker: ApiFunction, *, on_heap: bool) -> ApiFunction | None:
        suitable = [
            one
            for one in self._taking[declared.tag]
            if not one.owner and not product(one).tag and all(slot.role is Role.OUT for slot in self.slots[one][1:])
            if (on_heap if self.frees_its_argument(one) else one.short_name in naming.DESTROYS)
        ]

        def merit(one: ApiFunction) -> tuple[bool, int, bool, int]:
            is_named_so = one.short_name in naming.DESTROYS
            return is_named_so, naming.affinity(one.name, maker.name), self.usage.follows(maker, one), -len(one.name)

        return max(suitable, key=merit, default=None)

    def frees_its_argument(self, function: ApiFunction) -> bool:
        name = (
            re.escape(self.usage.parameter_names(function)[0]) if function.parameters and not function.owner else "this"
        )
        freeing = rf"(?i)(free|dealloc|delete|close|destroy|release|cleanup|dispose)[^;{{\n]*?(?<![>.\w]){name}\s*[,);]"
        return re.search(freeing, self.usage.definition(function).partition("{")[2]) is not None

    def buffers(self, declared: Type) -> list[tuple[int, int]]:
        """Return the index of the pointer field and of the size field for each buffer in a struct of this type."""
        record = self.record(declared)
        fields = record.fields if record and not record.is_class else []
        return sorted(
            (pointer, size)
            for size, pointer in pair_sizes(fields).items()
            if fields[pointer].type.is_bytes and fields[size].type.is_scalar and abs(size - pointer) == 1
        )

    def view_of_input(self, function: ApiFunction) -> int | None:
        """Return the index of a struct parameter whose fields can carry the fuzzer's input, as zlib's `z_stream` does.

        Return None if there is none, or if the function can take the input directly.
        """
        if self.roles(function) & INPUTS or function.short_name in naming.MAKES:
            return None
        tags = [one.type.object.tag for one in function.parameters]
        for at, (role, parameter, _) in enumerate(self.slots[function]):
            declared = parameter.type.object
            buffers, record = self.buffers(declared), self.record(declared)
            if role is not Role.OBJECT or not buffers or not record or parameter.name in naming.OUTPUT:
                continue
            if len(buffers) == 2 and record.fields[buffers[1][0]].name in naming.OUTPUT:
                mentions_it = record.fields[buffers[0][0]].name in self.usage.definition(function)
                return at if mentions_it or len(self.usage.reach(function)) > 2 * _REACH_OF_REAL_WORK else None
            is_read = declared.const or tags.count(declared.tag) > 1 or function.short_name in naming.PARSES
            if is_read and sum(not one.type.is_scalar for one in record.fields) == 1:
                return at
        return None

    def does_real_work(self, function: ApiFunction) -> bool:
        return len(self.usage.reach(function)) > 1 or self.usage.definition(function).count(";") > _REACH_OF_REAL_WORK

    def allocates(self, function: ApiFunction) -> bool:
        return any("alloc" in callee.lower() for callee in self.usage.reach(function))

    def _makes(self, function: ApiFunction) -> bool:
        from_nothing = not function.parameters and not function.owner and self.allocates(function)
        return function.is_constructor or function.short_name in naming.MAKES or from_nothing

    def _fillers(self, declared: Type) -> list[ApiFunction]:
        """Return the functions that initialise a struct of this type that their caller has allocated.

        They are mostly known by names such as `init`. For a struct of callbacks, any function that returns void counts.
        """
        is_table = self.is_table_of_callbacks(declared)
        return [
            one
            for one in self._taking[declared.tag]
            if self.record(declared) and not one.owner and not subject(one).const and not product(one).tag
            if "new" not in naming.words(one.short_name) or declared.tag not in self._handed_out
            if one.short_name in naming.MAKES or (is_table and one.result.kind is TypeKind.VOID)
        ]


def _is_off_limits(function: ApiFunction) -> bool:
    """Return whether a function gets no driver, because it is documented as internal or deprecated.

    Deprecated functions often have rules that are no longer documented. Deprecated C++ constructors and parsing methods
    are allowed, since old parser classes are still given real input.
    """
    is_still_used = function.owner and (function.short_name in naming.PARSES or function.is_constructor)
    return bool(_INTERNAL.search(function.doc) or (_OBSOLETE.search(function.doc) and not is_still_used))


def subject(function: ApiFunction) -> Type:
    """Return the type of object that a function works on: a method's class, or else its first parameter."""
    if function.owner and not function.is_constructor:
        return function.owner
    first = function.parameters[0].type if function.parameters else UNKNOWN
    takes_address = function.short_name in naming.DESTROYS and first.pointee.kind is TypeKind.POINTER
    return _own((first.pointee if takes_address else first).object)


def product(function: ApiFunction) -> Type:
    """Return the type of object that a function gives its caller, as its result or through a pointer to a pointer."""
    if function.owner and function.is_constructor:
        return function.owner
    outputs = (one.type.pointee for one in function.parameters if function.short_name not in naming.DESTROYS)
    kinds = (function.result.object, *(one.object for one in outputs if one.kind is TypeKind.POINTER))
    return next((one for one in map(_own, kinds) if one.tag), UNKNOWN)


def _own(declared: Type) -> Type:
    return UNKNOWN if declared.tag == "FILE" or declared.tag.startswith("std::") else declared
