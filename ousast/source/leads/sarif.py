"""Reads another scanner's results, in SARIF 2.1.0, as leads. Nothing in the file is trusted."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ousast import intake
from ousast.errors import UsageError
from ousast.source import access, tree
from ousast.source.caps import clip
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.leads.lead import EVIDENCE_WIDTH, Lead, best_first
from ousast.source.polyglot.model import MODULE_CODE
from ousast.weaknesses import BY_RULE, OTHER_WEAKNESS, Weakness
from ousast.workspace import Target

_MOST_NOTES = 20
_MOST_BASES = 8
_MOST_TAGS = 100
_LONGEST_PATH = 4096
_NAME_WIDTH = 60
_LINES_AROUND = 10
_BY_LEVEL = {"error": 70, "warning": 50, "note": 25, "none": 10}
_WITH_A_FLOW = 15  # A result scores by its level, and this much more if it has a code flow.
_BY_CWE = {
    cwe: weakness
    for weakness in BY_RULE.values()
    for cwe in (weakness.cwe, *weakness.related, *weakness.scanner_cwes)
    if weakness.name != OTHER_WEAKNESS
}
# A rule is often tagged with the CWEs of related weaknesses too. These are the most specific, so they win, in order.
_SPECIFIC = [BY_RULE[rule] for rule in ("prototype", "template", "deserialization", "code")]
_ABSOLUTE = re.compile(r"/|[A-Za-z][\w+.-]*:")


class _LeftOut(Exception):
    """One of the scanner's results cannot be made into a lead. The message says why."""


def read_sarif(path: Path, target: Target, index: Index) -> tuple[list[Lead], list[str]]:
    """Return the leads in a SARIF file, the best first, and notes for the user on the results that were left out."""
    found, left_out, places = [], Counter[str](), _Places(target.source)
    name, has_failed = clip(path.name, _NAME_WIDTH), False
    for run in runs_in(path):
        scanner = _Scanner(run)
        has_failed |= scanner.has_failed
        for result in _list(run, "results"):
            try:
                found.append(_lead(run, scanner, result, places, index))
            except (_LeftOut, access.Refused) as reason:
                left_out[str(reason)] += 1
    notes = [f"{name}: {_counted(count, 'result')} left out: {why}" for why, count in left_out.most_common()]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{name}: more results were left out, for {len(notes) - _MOST_NOTES} other reasons."]
    if has_failed:
        notes.insert(0, f"{name}: the scanner did not finish its run, so results may be missing.")
    return best_first(found), notes


def surroundings(file: str, line: int, length: int) -> Function:
    """Return a made-up function that spans the lines around `line`, for a result that is in no real function.

    The source index does not list it.
    """
    return Function(MODULE_CODE, file, max(1, line - _LINES_AROUND), min(length, line + _LINES_AROUND), False)


def runs_in(path: Path) -> list[Any]:
    try:
        document = intake.parse_json(intake.read_bytes(path, intake.SARIF))
    except intake.Malformed as error:
        raise UsageError(f"{path} {error}. Have the tool write SARIF to a file of its own.") from error
    if not isinstance(_get(document, "runs"), list):
        raise UsageError(f"{path} is not SARIF: it has no list of `runs`. Ask the tool for SARIF output.")
    if (version := _text(document, "version")) != "2.1.0":
        raise UsageError(f"{path} is SARIF of version `{clip(version, _NAME_WIDTH)}`, and only 2.1.0 is read.")
    for number, run in enumerate(runs := _list(document, "runs")):
        if not isinstance(run, dict) or not isinstance(run.get("results"), list | None):
            raise UsageError(f"{path} is not SARIF: `runs[{number}]` has no list of `results`.")
    return runs


class _Scanner:
    """The scanner that made a SARIF run: its name, its rules, and whether it finished."""

    def __init__(self, run: Any) -> None:
        self._driver, self._extensions = _get(run, "tool", "driver"), _list(run, "tool", "extensions")
        rules = [rule for one in (self._driver, *self._extensions) for rule in _list(one, "rules")]
        self._by_id = {_text(rule, "id"): rule for rule in reversed(rules) if _text(rule, "id")}
        tool = re.search(r"[\w-]{1,20}", _text(self._driver, "name").lower())
        self.origin = f"sarif:{tool[0] if tool else 'unknown'}"
        # A scan that found nothing has an empty list.
        self.has_failed = run.get("results") is None or any(
            _get(one, "executionSuccessful") is False for one in _list(run, "invocations")
        )

    def rule_of(self, result: Any) -> Any:
        component = _get(self._extensions, _get(result, "rule", "toolComponent", "index")) or self._driver
        wanted = _text(result, "ruleId") or _text(result, "rule", "id")
        for number in (_get(result, "rule", "index"), _get(result, "ruleIndex")):
            if (rule := _get(component, "rules", number)) and wanted.startswith(_text(rule, "id") if wanted else ""):
                return rule
        return self._by_id.get(wanted)


def _lead(run: Any, scanner: _Scanner, result: Any, places: "_Places", index: Index) -> Lead:
    if any(_text(one, "status") in ("", "accepted") for one in _list(result, "suppressions")):
        raise _LeftOut("suppressed.")
    if _text(result, "kind") in ("pass", "notApplicable") or _text(result, "baselineState") == "absent":
        raise _LeftOut("marked as passed or gone.")
    location = _get(result, "locations", 0, "physicalLocation")
    uri, line = _uri(run, _get(location, "artifactLocation")), _line(location)
    if not uri or line is None:
        raise _LeftOut("no file and line.")
    file, length = places.find(uri)
    if not 1 <= line <= length:
        raise access.Refused(file, "has no such line. Was another version scanned?")
    rule, flow = scanner.rule_of(result), _flow(run, result)
    level = _text(result, "level") or _text(rule, "defaultConfiguration", "level")
    score = _BY_LEVEL.get(level, _BY_LEVEL["warning"]) + (_WITH_A_FLOW if flow else 0)
    message = _text(result, "message", "text") or _text(rule, "shortDescription", "text")
    # CodeQL writes links to related places as [text](1).
    message = re.sub(r"\[([^\[\]]*)\]\(\d+\)", r"\1", " ".join(message[: 4 * EVIDENCE_WIDTH].split()))
    name = clip((_text(result, "ruleId") or _text(rule, "id"))[-_LONGEST_PATH:].rpartition(".")[2], _NAME_WIDTH)
    evidence = clip(f"{name}{flow}: {message}".strip(": "), EVIDENCE_WIDTH)
    function = index.function_at(file, line) or surroundings(file, line, length)
    return Lead.at(function, line, _weakness(rule), evidence, score, scanner.origin)


def _weakness(rule: Any) -> Weakness:
    tags = " ".join(
        tag[:EVIDENCE_WIDTH] for tag in _list(rule, "properties", "tags")[:_MOST_TAGS] if isinstance(tag, str)
    )
    cwes = map(int, re.findall(r"(?i)\bcwe[-/ ](\d{1,5})\b", tags))
    tagged = [_BY_CWE[cwe] for cwe in cwes if cwe in _BY_CWE]
    return next((weakness for weakness in (*_SPECIFIC, *tagged) if weakness in tagged), BY_RULE["other"])


def _flow(run: Any, result: Any) -> str:
    steps = _list(result, "codeFlows", 0, "threadFlows", 0, "locations")
    source = _get(steps, 0, "location", "physicalLocation")
    if (line := _line(source)) is None:
        return ""
    file = clip(os.path.basename(_uri(run, _get(source, "artifactLocation"))), _NAME_WIDTH)
    return f", from {file}:{line} in {_counted(len(steps), 'step')}"


def _line(location: Any) -> int | None:
    """Return the line at which a SARIF location starts, or None. Some tools write the number as "3" or 3.0."""
    number = re.fullmatch(r"(\d{1,9})(\.0+)?", str(_get(location, "region", "startLine")).strip())
    return int(number[1]) if number else None


def _uri(run: Any, artifact: Any) -> str:
    """Return the path of a file that a SARIF result names, joined to its base folder if the SARIF run gives one."""
    if not _text(artifact, "uri"):
        artifact = _get(run, "artifacts", _get(artifact, "index"), "location")
    uri = _text(artifact, "uri")[:_LONGEST_PATH]
    for _ in range(_MOST_BASES):
        artifact = _get(run, "originalUriBaseIds", _text(artifact, "uriBaseId"))
        if uri and not _ABSOLUTE.match(uri) and (base := _text(artifact, "uri")):
            uri = f"{base[:_LONGEST_PATH].removesuffix('/')}/{uri}"[:_LONGEST_PATH]
    return re.sub(r"^file:(//[^/]*)?", "", uri).replace("\\", "/")


class _Places:
    """Finds the file of the audited tree for a path in a SARIF file, which may come from another machine."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.find = cache(self._find)

    @cached_property
    def _files(self) -> set[str]:
        return {path for path, _ in tree.walk(self._root)}

    def _find(self, uri: str) -> tuple[str, int]:
        """Return the tree's file for this URI, and its number of lines.

        The URI is also tried without decoding it, since Semgrep does not percent-encode its paths.
        """
        decoded = unquote(uri, errors="surrogateescape").replace("\\", "/")
        for path in map(os.path.normpath, (decoded, uri)):
            parts = path.split("/")
            is_here = os.path.isabs(path) and os.path.exists(path)
            if ".." in parts or (is_here and not Path(path).is_relative_to(self._root)):
                raise access.Refused(path, "is outside the target")
            for ending in self._endings(parts):
                if ending in self._files:
                    file = access.confine(self._root, ending)
                    return file, len(access.load(self._root, file).splitlines())
        raise access.Refused(decoded, "is not in the target")

    def _endings(self, parts: list[str]) -> Iterator[str]:
        """Yield the path, and then the path without more and more of its leading folders.

        A relative path is cut only after a folder that has the same name as the tree's root.
        """
        is_absolute = _ABSOLUTE.match("/".join(parts))
        for start in range(len(parts)):
            if not start or is_absolute or parts[start - 1] == self._root.name:
                yield "/".join(parts[start:])


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def _get(value: Any, *keys: object) -> Any:
    """Return the value under these keys, or None if the document lacks it or has another shape."""
    for key in keys:
        if isinstance(value, dict) and isinstance(key, str):
            value = value.get(key)
        elif isinstance(value, list) and type(key) is int and 0 <= key < len(value):
            value = value[key]
        else:
            return None
    return value


def _text(value: Any, *keys: object) -> str:
    return found if isinstance(found := _get(value, *keys), str) else ""


def _list(value: Any, *keys: object) -> list[Any]:
    return found if isinstance(found := _get(value, *keys), list) else []
