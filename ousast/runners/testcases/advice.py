"""Writes the advice that a user gets when a runner cannot run some code. It names the settings file to edit."""

from pathlib import Path

INSTALL = "`ousast install`"


def for_a_dependency(settings: Path) -> str:
    return f"Run {INSTALL}, or name an `environment` under [runner] in {settings}."


def for_a_failure(settings: Path) -> str:
    return f"Give it what it needs with `env` or `build` under [runner] in {settings}, or `exclude` it there."
