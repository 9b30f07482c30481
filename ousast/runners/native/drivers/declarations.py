"""Parses the functions and types in C and C++ headers. The preprocessor has already resolved macros and `#if`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from ousast.runners.native.drivers.api import (
    IMPLICIT,
    UNKNOWN,
    VOID,
    ApiFunction,
    ApiParameter,
    LibraryApi,
    Struct,
    Type,
    TypeKind,
)

Place = tuple[str, int]

_BYTES = {"char": "char", "uint8_t": "unsigned char", "int8_t": "signed char", "u_char": "unsigned char"}
_SYSTEM_INTEGER = re.compile(r"(std::)?(u?int\w*_t|s?size_t|ptrdiff_t|off(64)?_t|time_t|u_(int|long|short)|int)")
_RECORD_NODES = ("struct_specifier", "class_specifier", "union_specifier")
_NAME_NODES = ("identifier", "field_identifier", "type_identifier", "primitive_type")
_PLAIN_MEMORY = re.compile(r"(?i)void|ptr|pointer|data|buf|mem|addr")


def read_declarations(api: LibraryApi, text: str, places: Sequence[Place]) -> tuple[list[ApiFunction], dict[str, str]]:
    """Add the types in `text` to `api`, and return its functions and enumerators.

    `places` gives the header and line of each line of the text.
    """
    grammar = tree_sitter_cpp if api.cpp else tree_sitter_c
    root = Parser(Language(grammar.language())).parse(text.encode(errors="replace")).root_node
    reader = _Reader(api, places)
    reader.scope(root, "")
    return reader.functions, reader.constants


def _text(node: Node | None) -> str:
    return " ".join((node.text or b"").decode().split()) if node else ""


class _Reader:
    def __init__(self, api: LibraryApi, places: Sequence[Place]) -> None:
        self._api = api
        self._places = places
        self._read: set[str] = set()
        self.functions: list[ApiFunction] = []
        self.constants: dict[str, str] = {}

    def scope(self, node: Node, prefix: str) -> None:
        for child in node.named_children:
            body = child.child_by_field_name("body")
            if child.type == "namespace_definition" and body:
                name = _text(child.child_by_field_name("name"))
                if name and not re.search(r"(?i)detail|internal|impl|priv", name):
                    self.scope(body, f"{prefix}{name}::")
            elif child.type in ("linkage_specification", "declaration_list", "ERROR"):
                self.scope(child, prefix)
            else:
                self._member(child, prefix, None)

    def _member(self, node: Node, prefix: str, owner: Type | None) -> None:
        if node.type in (*_RECORD_NODES, "enum_specifier"):
            self._specified(node, prefix)
        elif node.type == "alias_declaration" and (descriptor := node.child_by_field_name("type")):
            self._alias(prefix + _text(node.child_by_field_name("name")), self._typed(descriptor, prefix)[1])
        elif node.type in ("type_definition", "declaration", "field_declaration", "function_definition"):
            for name, declared in self._declared(node, prefix):
                if node.type == "type_definition":
                    self._alias(prefix + name, declared)
                elif declared.kind is TypeKind.FUNCTION and name:
                    self._function(node, prefix + name, declared, owner)
                elif owner:
                    self._api.records[owner.tag].fields.append(ApiParameter(name, declared))

    def _alias(self, name: str, meaning: Type) -> None:
        if not _PLAIN_MEMORY.search(name):
            # A typedef of void is how many libraries hide a handle.
            if meaning.kind is TypeKind.VOID:
                meaning = Type(TypeKind.RECORD, name, name)
            elif meaning.kind is TypeKind.POINTER and meaning.pointee == VOID:
                meaning = replace(meaning, inner=Type(TypeKind.RECORD, "void", name))
        self._api.types[name] = replace(meaning, name=name)

    def _function(self, node: Node, name: str, signature: Type, owner: Type | None) -> None:
        words = _text(node).partition("{")[0]
        is_pure = bool(re.search(r"\)[^()]*= ?0 ?;", words))
        if owner and is_pure:
            self._api.records[owner.tag].abstract = True
        if re.search(r"= ?delete", words) or any(one.name == "..." for one in signature.parameters):
            return
        if owner and re.match(r"(\w+ )*(static|friend) ", words):
            owner = None
        elif owner and re.search(r"\) ?const\b", words):
            owner = replace(owner, const=True)
        header, line = self._places[node.start_point.row]
        inline = is_pure or node.type == "function_definition"
        function = ApiFunction(name, name, signature.inner or VOID, signature.parameters, header, line, inline, owner)
        self.functions.append(function)

    def _declared(self, node: Node, prefix: str) -> Iterator[tuple[str, Type]]:
        base = self._base(node, prefix)
        for declarator in node.children_by_field_name("declarator"):
            yield self._derive(declarator, base, prefix)

    def _typed(self, node: Node, prefix: str) -> tuple[str, Type]:
        return self._derive(node.child_by_field_name("declarator"), self._base(node, prefix), prefix)

    def _base(self, node: Node, prefix: str) -> Type:
        specifier = node.child_by_field_name("type")
        base = self._specified(specifier, prefix) if specifier else VOID
        return replace(base, const=True) if _is_const(node) else base

    def _derive(self, node: Node | None, base: Type, prefix: str) -> tuple[str, Type]:
        """Return the name that a C declarator such as `*name[]` declares, and the full type that it makes of `base`."""
        if node is None or node.type in _NAME_NODES:
            return _text(node), base
        inner = node.child_by_field_name("declarator")
        form = node.type.removeprefix("abstract_").removesuffix("_declarator")
        if form in ("reference", "parenthesized", "attributed"):
            inner = next(iter(node.named_children), None)
        if form == "pointer":
            base = Type(TypeKind.POINTER, const=_is_const(node), inner=base)
        elif form == "reference":
            base = Type(TypeKind.REFERENCE, inner=base)
        elif form == "array":
            # The number of elements that a sized array needs is not known here.
            sized = node.child_by_field_name("size") or (node.parent and node.parent.type == "field_declaration")
            base = UNKNOWN if sized else Type(TypeKind.POINTER, inner=base)
        elif form == "function":
            parameters = self._parameters(node.child_by_field_name("parameters"), prefix)
            base = Type(TypeKind.FUNCTION, inner=base, parameters=tuple(parameters))
        elif form not in ("parenthesized", "attributed", "init"):
            return "", UNKNOWN
        return self._derive(inner, base, prefix)

    def _parameters(self, node: Node | None, prefix: str) -> Iterator[ApiParameter]:
        for child in node.children if node else ():
            if _text(child) == "...":
                yield ApiParameter("...", UNKNOWN)
            elif child.type.endswith("parameter_declaration"):
                name, declared = self._typed(child, prefix)
                if declared.kind is TypeKind.FUNCTION:
                    declared = Type(TypeKind.POINTER, inner=declared)
                if declared.kind is not TypeKind.VOID:
                    yield ApiParameter(name, declared, optional=child.type.startswith("optional"))

    def _specified(self, node: Node, prefix: str) -> Type:
        if node.type in _RECORD_NODES:
            return self._record(node, prefix)
        if node.type == "enum_specifier":
            return self._enum(node, prefix)
        name = _text(node)
        if pointer := re.fullmatch(r"std::(?:unique|shared)_ptr<\s*([\w:]+)\s*>", name):
            return Type(TypeKind.POINTER, "auto", "smart", inner=self._look_up(pointer[1], prefix) or UNKNOWN)
        return self._look_up(name, prefix) or _built_in(name)

    def _look_up(self, name: str, prefix: str) -> Type | None:
        scopes = prefix.split("::")[:-1]
        for depth in range(len(scopes), -1, -1):
            if found := self._api.types.get("::".join([*scopes[:depth], name.removeprefix("::")])):
                return found
        return None

    def _tagged(self, node: Node, kind: TypeKind, prefix: str) -> Type:
        name = _text(node.child_by_field_name("name"))
        if not name:
            header, line = self._places[node.start_point.row]
            return Type(kind, tag=f"{header}:{line}")
        if not self._api.cpp:
            return Type(kind, f"{node.type.removesuffix('_specifier')} {name}", name)
        known = None if node.child_by_field_name("body") else self._look_up(name, prefix)
        return known or self._api.types.setdefault(prefix + name, Type(kind, prefix + name, prefix + name))

    def _enum(self, node: Node, prefix: str) -> Type:
        declared = self._tagged(node, TypeKind.ENUM, prefix)
        if body := node.child_by_field_name("body"):
            scoped = re.match(r"enum (class|struct)\b", _text(node))
            scope = f"{declared.tag}::" if scoped else prefix
            fields = (member.child_by_field_name for member in body.named_children)
            values = {scope + _text(field("name")): _text(field("value")) or IMPLICIT for field in fields}
            self._api.enums[declared.tag] = list(values)
            self.constants |= values
        return declared

    def _record(self, node: Node, prefix: str) -> Type:
        declared = self._tagged(node, TypeKind.RECORD, prefix)
        body = node.child_by_field_name("body")
        if not body or declared.tag in self._read:
            return declared
        self._read.add(declared.tag)
        record = self._api.records[declared.tag] = Struct(is_class=node.type == "class_specifier")
        for clause in node.named_children:
            if clause.type == "base_class_clause":
                bases = (self._look_up(_text(base), prefix) for base in clause.named_children)
                record.bases = [base.tag for base in bases if base and base.tag in self._api.records]
        public = not record.is_class
        constructor = re.compile(rf"(\w+ )*{re.escape(declared.tag.rpartition('::')[2])} ?\(")
        for member in body.named_children:
            record.declares_constructor |= bool(constructor.match(_text(member)))
            if member.type == "access_specifier":
                public = _text(member).startswith("public")
            elif public:
                self._member(member, f"{declared.tag}::" if self._api.cpp else "", declared)
        record.is_class |= record.declares_constructor
        return declared


def _is_const(node: Node) -> bool:
    return any(child.type == "type_qualifier" and _text(child) == "const" for child in node.children)


def _built_in(name: str) -> Type:
    words = name.removeprefix("std::").split()
    if words == ["void"]:
        return VOID
    if words[-1] in _BYTES or words == ["byte"]:
        return Type(TypeKind.BYTE, name, _BYTES.get(" ".join(words), "unsigned char"))
    if words[-1] in ("float", "double"):
        return Type(TypeKind.FLOAT, name, name)
    if words[-1] in ("bool", "_Bool"):
        return Type(TypeKind.BOOL, name, "bool")
    if _SYSTEM_INTEGER.fullmatch(words[-1]) or words[0] in ("unsigned", "signed", "long", "short"):
        return Type(TypeKind.INTEGER, name, " ".join(words))
    if words == ["FILE"]:
        return Type(TypeKind.RECORD, name, "FILE")
    if standard := re.fullmatch(r"std::basic_(string|string_view|[io]stream)<char\b.*", name):
        return Type(TypeKind.RECORD, name, f"std::{standard[1]}")
    return Type(TypeKind.RECORD, name, name) if name.startswith("std::") else replace(UNKNOWN, name=name)
