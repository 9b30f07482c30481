"""Following a large tree's data flow takes many seconds, so what came of it is kept until the tree changes."""

from collections.abc import Callable
from typing import Any

from ousast.source.index import Index
from ousast.source.memo import remembered
from ousast.storage import digest
from ousast.version import our_code
from ousast.workspace import Target

MADE_BY = ("source/leads", "source/polyglot")
"""The code of ousast that finds leads. A change to it makes the cached ones stale."""


def kept(target: Target, index: Index, name: str, work_out: Callable[[], object], question: str = "") -> Any:
    key = digest(index.modules_key(), question, *our_code(*MADE_BY))
    return remembered(target.folder / "flows" / f"{name}.json", key, work_out)
