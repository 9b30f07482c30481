"""Reads and writes the token meter's files: the vocabulary that ousast ships, and what the meter has learned.

They are handled here because `ousast.meter` touches no disk.
"""

import hashlib
import sys
import threading
import zlib
from binascii import a2b_base64
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path

from ousast.errors import CannotRun
from ousast.intake import Malformed
from ousast.meter.base import Counter
from ousast.meter.document import Document, TooNew, dump, parse
from ousast.meter.meter import Meter, ModelKey
from ousast.storage import digest, locked, write_atomically
from ousast.workspace import Workspace

_FILE = Path(__file__).with_name("data") / "o200k_base.tiktoken.gz"
_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# These patterns are a part of the vocabulary's definition: see data/NOTICE.
_LEADING_MARK = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_PIECES = (
    f"{_LEADING_MARK}{_UPPER}*{_LOWER}+{_CONTRACTION}",
    f"{_LEADING_MARK}{_UPPER}+{_LOWER}*{_CONTRACTION}",
    r"\p{N}{1,3}",
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    r"\s*[\r\n]+",
    r"\s+(?!\S)",
    r"\s+",
)

_loading = threading.Lock()


def base_counter() -> Counter:
    """Return this process's counter of o200k_base tokens. The first call takes about half a second and 100 MB.

    The vocabulary comes from the package's own data, because tiktoken's `get_encoding` would download it.
    """
    with _loading:
        return _load()


@cache
def _load() -> Counter:
    import tiktoken

    encoding = tiktoken.Encoding("o200k_base", pat_str="|".join(_PIECES), mergeable_ranks=_ranks(), special_tokens={})
    return Counter(encoding.encode_ordinary)


def _ranks() -> dict[bytes, int]:
    try:
        table = zlib.decompress(_FILE.read_bytes(), wbits=16 + zlib.MAX_WBITS)
    except (OSError, zlib.error) as error:
        raise CannotRun(f"{_FILE} cannot be read: {error}. Install ousast again.") from error
    if hashlib.sha256(table).hexdigest() != _SHA256:
        raise CannotRun(f"{_FILE} is not the vocabulary that ousast ships. Install ousast again.")
    tokens = table.split()[::2]  # Each token is followed by its rank, and the ranks count up from 0.
    return dict(zip(map(a2b_base64, tokens), count()))


Warn = Callable[[str], None]


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def meter_path(workspace: Workspace) -> Path:
    return workspace.logs / "meter.json"


def meter_in(content: bytes, path: Path) -> Document:
    """Parse the content of a meter file. Raise Malformed if nothing in it can be used."""
    try:
        return parse(content)
    except TooNew:
        raise CannotRun(f"{path} was written by a newer ousast. Upgrade ousast, or move the file away.") from None


def load_meter(workspace: Workspace, warn: Warn = _to_stderr) -> Meter:
    """Load what the token meter has learned in this workspace.

    A damaged entry is skipped with a warning, and relearned.
    """
    path = meter_path(workspace)
    try:
        stored = _salvage(path)
    except OSError as error:
        stored = Document({}, [f"it cannot be read ({error.strerror})"])
    for problem in stored.dropped:
        warn(f"{path}: {problem}, so the meter does without it.")
    return Meter(stored.models)


def save_meter(workspace: Workspace, meter: Meter, warn: Warn = _to_stderr) -> None:
    """Save the meter in the workspace. A failure is only a warning, because no finding or bill depends on the file."""
    try:
        merge_meter(workspace, meter, warn)
    except OSError as error:
        warn(f"{meter_path(workspace)} cannot be saved: {error.strerror}.")


def merge_meter(workspace: Workspace, meter: Meter, warn: Warn = _to_stderr) -> list[ModelKey]:
    """Write the token meter's calibration of each model to meter.json, and return the keys of the models written.

    A model is skipped if the file's calibration of it was learned from more replies.
    """
    path, ours = meter_path(workspace), meter.models()
    if not ours:
        return []
    with locked(path.with_name(f".{path.name}.lock")):
        theirs, damage = _salvage(path)
        if damage:
            content = path.read_bytes()
            copy = path.with_name(f"meter.damaged-{digest(content)[:8]}.json")
            write_atomically(copy, content)
            warn(f"The damaged {path.name} is kept as {copy}.")
        taken = {key: known for key, known in ours.items() if key not in theirs or known.replies >= theirs[key].replies}
        write_atomically(path, dump({key: known for key, known in theirs.items() if key not in taken} | taken))
    return list(taken)


def _salvage(path: Path) -> Document:
    try:
        return meter_in(path.read_bytes(), path)
    except FileNotFoundError:
        return Document({}, [])
    except Malformed as error:
        return Document({}, [f"it {error}"])
