"""The o200k_base vocabulary, from the package's own data. tiktoken's `get_encoding` would download it."""

import hashlib
import threading
import zlib
from binascii import a2b_base64
from functools import cache
from itertools import count
from pathlib import Path

from ousast.errors import CannotRun
from ousast.meter.base import Counter

_FILE = Path(__file__).with_name("data") / "o200k_base.tiktoken.gz"
_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# A part of the vocabulary's definition: see data/NOTICE.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_PIECES = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}",
    f"{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}",
    r"\p{N}{1,3}",
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    r"\s*[\r\n]+",
    r"\s+(?!\S)",
    r"\s+",
)

_loading = threading.Lock()


def base_counter() -> Counter:
    """The one Counter of this process. The first call takes about half a second and 100 MB."""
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
    tokens = table.split()[::2]  # Each is followed by its rank, and the ranks count up from 0.
    return dict(zip(map(a2b_base64, tokens), count()))
