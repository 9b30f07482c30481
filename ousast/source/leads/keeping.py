"""Following a large tree's data flow takes many seconds, so what came of it is kept until the tree changes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ousast.source.index import Index
from ousast.source.memo import remembered
from ousast.storage import digest
from ousast.workspace import Target


def kept(target: Target, index: Index, name: str, work_out: Callable[[], object], question: str = "") -> Any:
    our_code = (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    key = digest(index.modules_key(), question, *our_code)
    return remembered(target.folder / "flows" / f"{name}.json", key, work_out)
