"""Writes and reads the token meter's calibrations as JSON. They hold no prompt text, and are validated when read."""

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Any, NamedTuple

import orjson

from ousast.intake import Malformed, parse_json
from ousast.meter.calibration import MOST_WANDER, Calibration, Learner
from ousast.meter.families import ModelKey, family_of
from ousast.meter.fit import Fit, Vector

VERSION = 1

_LONGEST_NAME = 300
_MOST_REPLIES = 10**12
_ROUNDING = 1 + 1e-9


class TooNew(Exception):
    """The document is in a later version of the format."""


class Document(NamedTuple):
    models: dict[ModelKey, Calibration]
    dropped: list[str]
    """A message for each model's entry that was left out as invalid, with its name and the reason."""


def dump(models: Mapping[ModelKey, Calibration]) -> str:
    entries = [
        key._asdict()
        | {
            "family": family_of(key.model).name,
            "replies": known.replies,
            "fits": [learner.fit._asdict() | {"wander": learner.wander} for learner in known.learners],
        }
        for key, known in models.items()
        if all(map(_is_name, key))
    ]
    return orjson.dumps({"version": VERSION, "models": entries}).decode() + "\n"


def parse(content: bytes) -> Document:
    root = parse_json(content)
    version = root.get("version") if isinstance(root, dict) else None
    if type(version) is int and version > VERSION:
        raise TooNew
    if type(version) is not int or version != VERSION or not isinstance(root.get("models"), list):
        raise Malformed("is not a token meter")
    document = Document({}, [])
    for number, entry in enumerate(root["models"], 1):
        key = _key(entry)
        try:
            if key is None:
                raise Malformed("names no model")
            if key in document.models:
                raise Malformed("is listed twice")
            document.models[key] = _calibration(key, entry)
        except Malformed as error:
            document.dropped.append(f"{key or f'entry {number}'} {error}")
    return document


def _key(entry: object) -> ModelKey | None:
    names = [entry.get(field) for field in ModelKey._fields] if isinstance(entry, dict) else [None]
    return ModelKey._make(names) if all(map(_is_name, names)) else None


def _is_name(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and len(value) <= _LONGEST_NAME


def _calibration(key: ModelKey, entry: Any) -> Calibration:
    _check_fields(entry, *ModelKey._fields, "family", "replies", "fits")
    family = family_of(key.model)
    if entry["family"] != family.name:
        raise Malformed(f"is not marked as of the family {family.name}")
    if type(entry["replies"]) is not int or not 0 < entry["replies"] <= _MOST_REPLIES:
        raise Malformed("has an impossible number of replies")
    blank = Calibration.start(family).learners
    return Calibration(tuple(map(_learner, blank, _list(entry["fits"], len(blank)))), entry["replies"])


def _learner(blank: Learner, stored: Any) -> Learner:
    _check_fields(stored, *Fit._fields, "wander")
    prior = blank.form.prior(blank.family)
    weights = [
        _number(value, limits.lowest, limits.highest, "a weight")
        for value, limits in zip(_list(stored["weights"], len(prior)), prior, strict=True)
    ]
    doubts = [sqrt(weight.variance) * _ROUNDING for weight in prior]
    covariance = [
        [
            _number(cell, -one * other, one * other, "a covariance")
            for cell, other in zip(_list(row, len(prior)), doubts, strict=True)
        ]
        for row, one in zip(_list(stored["covariance"], len(prior)), doubts, strict=True)
    ]
    if covariance != [list(column) for column in zip(*covariance, strict=True)] or not _positive_definite(covariance):
        raise Malformed("has a covariance that is not positive definite")
    return blank._replace(fit=Fit(weights, covariance), wander=_number(stored["wander"], 0, MOST_WANDER, "a spread"))


def _positive_definite(matrix: Sequence[Vector]) -> bool:
    """Return whether a symmetric matrix is positive definite: Gaussian elimination meets only positive pivots."""
    while matrix:
        (pivot, *top), *rows = matrix
        if not pivot > 0:
            return False
        matrix = [[cell - first * above / pivot for cell, above in zip(row, top, strict=True)] for first, *row in rows]
    return True


def _check_fields(value: object, *names: str) -> None:
    if not isinstance(value, dict) or value.keys() != set(names):
        raise Malformed("has missing or unknown fields")


def _list(value: object, length: int) -> list[Any]:
    if not isinstance(value, list) or len(value) != length:
        raise Malformed("has a list of the wrong shape")
    return value


def _number(value: Any, lowest: float, highest: float, what: str) -> float:
    if type(value) not in (int, float) or not lowest <= value <= highest:
        raise Malformed(f"has {what} out of range")
    return float(value)
