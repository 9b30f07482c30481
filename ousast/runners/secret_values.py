"""Finds secrets in compiler flags, `[runner] env` and build commands, and keeps them out of findings' folders."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ousast.sandbox.local import remove
from ousast.source.privacy import secrets, withheld
from ousast.storage import write_atomically

STAND_INS = "stand-ins"
"""The subfolder of a finding's bundle that holds a file with a placeholder value for each secret.

reproduce.sh swaps in the real values if it can find them.
"""
_REAL_VALUES = "secret-values"

_DEFINE = r"(?s)-D(\w+)=\"?(.+?)\"?"
_ASSIGNMENT = r"""(?:-D|\b)(\w+)=[\\"']*([^\s\\"']+)|--([\w-]+) +([^\s\\"'-][^\s\\"']*)"""
_NUMBER = r"(?i)(\d+|0x[\da-f]+)[ul]*"
_CAMEL_CASE = r"(?:[A-Z][a-z]{2,})+"
_GROUPED_KEY = r"[A-Za-z0-9]{4,}(?:-[A-Za-z0-9]{4,}){3,}"
_SHORTEST_UNNAMED = 8
_LONGEST_INT = 10

Setting = tuple[str, str]


class SecretValues(NamedTuple):
    names: Mapping[str, str]
    """Maps each secret value to the name of the setting that holds it."""

    def write(self, bundle: Path) -> None:
        """Write a placeholder for each secret into a finding's bundle, which may be shared with others.

        The real values go outside the bundle, into the target's folder in the workspace.
        """
        real = bundle.parent.parent / _REAL_VALUES / bundle.name
        for folder in (real, bundle / STAND_INS):
            remove(folder)
        for value, name in self.names.items():
            write_atomically(bundle / STAND_INS / name, _stand_in(value))
            write_atomically(real / name, value)

    def quote(self, word: str) -> str:
        """Quote a word for a shell script, replacing each secret in it with a command that reads it from a file."""
        pattern = "|".join(map(re.escape, sorted(self.names, key=len, reverse=True)))
        pieces = filter(None, re.split(f"({pattern})", word) if pattern else [word])
        read = f'"$(cat "$HOME/{STAND_INS}/{{}}")"'.format
        return "".join(read(self.names[one]) if one in self.names else quote(one) for one in pieces) or "''"

    def join(self, words: Iterable[str]) -> str:
        return " ".join(map(self.quote, words))

    @property
    def as_printed(self) -> list[str]:
        """The strings to redact from a program's output: each secret value, and the password alone if it is a URL."""
        return [part for value in self.names for part in (value, *secrets.passwords_in(value))]

    def is_in(self, text: str) -> bool:
        return any(value in text for value in self.names)


def quote(word: str) -> str:
    """Quote a word for the shell. Control characters become escapes, so that printing the script is safe."""
    if word.replace("\n", "").replace("\t", "").isprintable() or word.endswith("\n"):
        return shlex.quote(word)
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b"\\%'-" else f"\\{byte:03o}" for byte in os.fsencode(word))
    return f"\"$(printf '{''.join(plain)}')\""


def defined_in(flags: Iterable[str]) -> list[Setting]:
    found = (re.fullmatch(_DEFINE, flag) for flag in dict.fromkeys(flags))
    return [(define[1], define[2]) for define in found if define]


def assigned_in(command: str) -> list[Setting]:
    return [(one[0] or one[2].replace("-", "_"), one[1] or one[3]) for one in re.findall(_ASSIGNMENT, command)]


def among(settings: Iterable[Setting], tree: Path | None = None) -> SecretValues:
    """Return the values among these (name, value) settings that seem to be secrets.

    If `tree` is given, its files are searched too. A value that the code itself spells out is usually no secret, and an
    unusual word found in no file that a model may read is one.
    """
    settings = list(settings)
    named = {value for name, value in settings if secrets.is_secret_setting(name, value)}
    words = {value: _telling_words(value) for _, value in settings}
    if tree:
        # `-DPASSWORD_HASH=sha256_crypt` names a part of the code, which does not build with a stand-in.
        identifiers = {value for value in named if value.isidentifier()}
        homes = withheld.locate_words(identifiers.union(*words.values()), tree)
        secret = (named - homes.code) | {value for value, own in words.items() if own - homes.served}
    else:
        secret = named | {value for value, own in words.items() if any(map(secrets.is_opaque, own))}
    names: dict[str, str] = {}
    for name, value in settings:
        if value not in names and (value in secret or _without_tokens(value) != value):
            spellings = (f"{name}_{number}" if number > 1 else name for number in count(1))
            names[value] = next(one for one in spellings if one not in names.values())
    return SecretValues(names)


def in_flags(flags: Iterable[str], tree: Path | None = None) -> list[str]:
    return among(defined_in(flags), tree).as_printed


def _telling_words(value: str) -> set[str]:
    if re.fullmatch(_GROUPED_KEY, value) and secrets.is_opaque(value):
        return {value}
    words = () if value.startswith("/") else withheld.distinctive_words(value.replace("_", " "))
    long = (word for word in words if len(word) >= _SHORTEST_UNNAMED)
    return {word for word in long if not (re.fullmatch(_NUMBER, word) or re.fullmatch(_CAMEL_CASE, word))}


def _without_tokens(value: str) -> str:
    return os.fsdecode(secrets.without_keys_and_tokens(os.fsencode(value)))


def _stand_in(value: str) -> str:
    """Return a placeholder for a secret. A URL or a number keeps its form, and any other value keeps its length.

    The length is kept because a buffer overflow may depend on it.
    """
    if "://" in value and (masked := _without_tokens(value)) != value:
        return masked
    if number := re.fullmatch(_NUMBER, value):
        return "1" * min(len(number[1]), _LONGEST_INT) + value.removeprefix(number[1])
    return "x" * len(value)
