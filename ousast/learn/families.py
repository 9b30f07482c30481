"""One name for each family of flaws, whatever a sanitizer, a scanner or a person calls it."""

import re

UNSPECIFIED = "unspecified"

_FAMILIES = {
    "command-injection": ((77, 78, 88), r"(command|shell|argument).?inj"),
    "sql-injection": ((89, 564, 943), r"sql.?inj|\bsqli\b"),
    "code-injection": ((94, 95, 1336), r"(code|eval|template).?inj|\bssti\b"),
    "path-traversal": ((22, 23, 36, 73), r"(path|directory).?traversal|zip.?slip"),
    "unsafe-deserialization": ((502,), r"deseriali[sz]"),
    "request-forgery": ((918,), r"\bssrf\b|server.side.request|^request.forgery"),
    "open-redirect": ((601,), r"open.?redirect"),
    "output-encoding": ((79, 80, 116), r"\bxss\b|cross.site.scripting|output.encoding"),
    "access-control": ((284, 285, 306, 639, 862, 863), r"access.control|authori[sz]ation|\bidor\b"),
    "integer-overflow": ((190, 191), r"integer.(over|under)flow"),
    "out-of-bounds": (
        (119, 120, 121, 122, 124, 125, 126, 127, 129, 787),
        r"(buffer|heap).(over|under)|out.of.bound|\boob\b|over.?read|off.by.one",
    ),
    "lifetime": ((415, 416, 562, 590, 825), r"use.after.(free|return|scope)|\buaf\b|double.free"),
    "null-dereference": ((476,), r"null.(pointer.|ptr.)?deref"),
}


def family_of(kind: str, cwe: str = "") -> str:
    """The CWE decides where it is a known one. A kind that is not known is a family of its own."""
    stated = re.search(r"\d{1,6}", cwe) or re.search(r"(?i)(?<=cwe\W)\d{1,6}", kind)
    number = int(stated[0]) if stated else None
    by_cwe = next((name for name, (cwes, _) in _FAMILIES.items() if number in cwes), None)
    own = re.sub(r"[\W_]+", "-", kind.lower()).strip("-")[:60]
    return by_cwe or family_named_in(own) or own or (f"cwe-{number}" if number else UNSPECIFIED)


def family_named_in(text: str) -> str | None:
    return next((name for name, (_, words) in _FAMILIES.items() if re.search(words, text, re.IGNORECASE)), None)
