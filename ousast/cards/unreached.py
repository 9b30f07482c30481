"""TEMPORARY: cli/rank.py moves to `frontier.unreached`, and this file is then deleted."""

from typing import Any

from ousast.cards import frontier


def unreached(target: Any, index: Any, ranking: Any, sandbox: Any) -> Any:  # TEMPORARY
    return frontier.unreached(target, index, sandbox)  # TEMPORARY
