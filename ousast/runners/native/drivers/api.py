"""Defines the types that describe a library's public interface, with its typedefs resolved."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto


class TypeKind(Enum):
    VOID = auto()
    BYTE = auto()
    INTEGER = auto()
    FLOAT = auto()
    BOOL = auto()
    ENUM = auto()
    RECORD = auto()
    POINTER = auto()
    REFERENCE = auto()
    FUNCTION = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Type:
    kind: TypeKind
    name: str = ""
    """The type's name as a program writes it. It is empty for a pointer or function type without a typedef."""
    tag: str = ""
    """The name of the type once all typedefs are resolved, such as `unsigned char` or a struct's or enum's name."""
    const: bool = False
    inner: "Type | None" = None
    """The type that a pointer points to, or that a function returns."""
    parameters: "tuple[ApiParameter, ...]" = ()

    @property
    def pointee(self) -> "Type":
        return self.inner if self.inner and self.kind in (TypeKind.POINTER, TypeKind.REFERENCE) else UNKNOWN

    @property
    def object(self) -> "Type":
        """The struct, union or class that this type is, points to or refers to. It is UNKNOWN if there is none."""
        return next((one for one in (self, self.pointee) if one.kind is TypeKind.RECORD), UNKNOWN)

    @property
    def is_bytes(self) -> bool:
        return self.kind is TypeKind.POINTER and self.pointee.kind in (TypeKind.BYTE, TypeKind.VOID)

    @property
    def is_text(self) -> bool:
        return self.is_bytes and (self.pointee.tag == "char" or "Char" in self.pointee.name)

    @property
    def is_whole_number(self) -> bool:
        return self.kind is TypeKind.INTEGER or (self.kind is TypeKind.BYTE and self.tag != "char")

    @property
    def is_scalar(self) -> bool:
        return self.kind in (TypeKind.BYTE, TypeKind.INTEGER, TypeKind.FLOAT, TypeKind.BOOL, TypeKind.ENUM)

    @property
    def is_callback(self) -> bool:
        return self.pointee.kind is TypeKind.FUNCTION

    def writable(self) -> "Type":
        return replace(self, const=False)

    def declare(self, variable: str = "") -> str:
        if self.name or not self.inner:
            return f"{'const ' if self.const else ''}{self.name} {variable}".rstrip()
        if self.kind is TypeKind.FUNCTION:
            parameters = ", ".join(parameter.type.declare() for parameter in self.parameters)
            return self.inner.declare(f"({variable})({parameters or 'void'})")
        mark = "*" if self.kind is TypeKind.POINTER else "&"
        return self.inner.declare(f"{mark}{'const ' if self.const else ''}{variable}")


IMPLICIT = "implicit"
"""A placeholder for the value of an enum member that is declared without `= value`."""
UNKNOWN = Type(TypeKind.UNKNOWN)
VOID = Type(TypeKind.VOID, "void", "void")


@dataclass(frozen=True)
class ApiParameter:
    name: str
    type: Type
    optional: bool = False
    """Whether the parameter has a default value."""


@dataclass(frozen=True)
class ApiFunction:
    name: str
    """The name by which the function is called. It is qualified in C++, and may be that of a macro."""
    symbol: str
    result: Type
    parameters: tuple[ApiParameter, ...]
    header: str
    line: int
    inline: bool = False
    """Whether a call links without a library symbol, as the function is defined in the header or is pure virtual."""
    owner: Type | None = None
    """The class that this constructor or method belongs to. It is None for static methods and plain functions."""
    doc: str = field(default="", compare=False)
    include: str = ""
    """The header that a driver must include to see this function."""
    constants: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The enum members and simple macros that a driver sees once it includes `include`, each with its value's text."""

    def __hash__(self) -> int:
        return hash((self.name, self.line))

    @property
    def short_name(self) -> str:
        return self.name.rpartition("::")[2]

    @property
    def is_constructor(self) -> bool:
        return bool(self.owner and self.owner.tag.rpartition("::")[2] == self.short_name)


@dataclass
class Struct:
    fields: list[ApiParameter] = field(default_factory=list)
    bases: list[str] = field(default_factory=list)
    is_class: bool = False
    declares_constructor: bool = False
    abstract: bool = False


@dataclass
class LibraryApi:
    cpp: bool
    functions: list[ApiFunction] = field(default_factory=list)
    types: dict[str, Type] = field(default_factory=dict)
    records: dict[str, Struct] = field(default_factory=dict)
    """The structs, unions and classes whose fields the headers show, keyed by their `Type.tag`."""
    enums: dict[str, list[str]] = field(default_factory=dict)
    declared: dict[object, ApiFunction] = field(default_factory=dict)
    """Every function that the headers declare, with one entry for each overload. `functions` has the public ones."""

    def add(self, function: ApiFunction) -> None:
        key = (function.name, function.owner, *(one.type for one in function.parameters))
        known = self.declared.setdefault(key, function)
        if known.include != known.header and function.include == function.header:
            self.declared[key] = function
        elif function.inline:
            self.declared[key] = replace(known, inline=True)

    def lineage(self, tag: str) -> list[str]:
        bases = self.records[tag].bases if tag in self.records else []
        return [tag, *(ancestor for base in bases if base != tag for ancestor in self.lineage(base))]
