"""Chooses the agent CLIs that an audit uses, and their models."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from ousast.agents.backends.antigravity import Antigravity
from ousast.agents.backends.claude import Claude
from ousast.agents.backends.cli import Cli
from ousast.agents.backends.codex import Codex
from ousast.agents.backends.folders import neutral_root
from ousast.agents.backends.gemini import GeminiCli
from ousast.agents.backends.grok import Grok
from ousast.agents.backends.opencode import OpenCode
from ousast.agents.backends.source import CliSource
from ousast.errors import CannotRun, UsageError
from ousast.models.billing import Ceiling
from ousast.models.config import CLIS, Config
from ousast.models.jobs import ModelJob
from ousast.models.routing import Assignment, Routes, capped, strong_name
from ousast.settings.table import suggestion

KINDS: dict[str, type[Cli]] = dict(zip(CLIS, (Claude, Codex, GeminiCli, OpenCode, Grok, Antigravity), strict=True))

_OPT_IN = "--allow-cli-tools"


def search_path(tree: Path | None = None) -> str:
    """Return PATH without the folders in which the audited tree could put a program of its own."""
    folders = filter(os.path.isabs, os.get_exec_path())
    return os.pathsep.join(one for one in folders if not (tree and Path(one).resolve().is_relative_to(tree)))


def on_path(path: str) -> list[str]:
    return [name for name, kind in KINDS.items() if shutil.which(kind.program, path=path)]


def choose(backend: str, tree: Path, *, allow_own_tools: bool, say: Callable[[str], None]) -> list[str]:
    """Return the CLIs that `--backend` names. Its value is `all`, or names separated by commas."""
    names = on_path(search_path(tree)) if backend == "all" else [*dict.fromkeys(map(str.strip, backend.split(",")))]
    for name in names.copy():
        if name not in KINDS:
            raise UsageError(f"`{name}` is not a backend. {suggestion(name, [*KINDS, 'all'])}")
        if KINDS[name].keeps_own_tools and not allow_own_tools:
            risk = f"{name} may keep its own shell and file tools, which run outside the sandbox."
            if backend != "all":
                raise UsageError(f"{risk} To accept that, add {_OPT_IN}.")
            say(f"{risk} It is left out without {_OPT_IN}.")
            names.remove(name)
    if not names:
        raise CannotRun(f"No agent CLI that can be used is on PATH. Install one of {', '.join(KINDS)}.")
    return names


def route_to_clis(
    config: Config, names: list[str], named: str | None, asked: Ceiling, jobs: Iterable[ModelJob]
) -> Routes:
    """Give every job all the named CLIs, to be used in rotation.

    The config's tiers of models are ignored, because a CLI serves only its own models.
    """
    named = named and strong_name(config, named)
    if named and names[1:] and not config.resolve_for_cli(names[0], named).base_url:
        raise UsageError(f"No model suits every CLI. Name one for each under [backends] in {config.path}.")
    first, *others = (config.resolve_for_cli(name, named or config.backends.get(name)) for name in names)
    tasks = {str(job): Assignment(first, config.budgets.get(job, Ceiling()), tuple(others)) for job in jobs}
    return capped(config, tasks, asked)


def find_installed(routes: Routes, tree: Path) -> CliSource:
    path = search_path(tree)
    for model in routes.models:
        if model.backend not in on_path(path):
            raise CannotRun(f"The backend {model.backend} needs `{KINDS[model.backend].program}` on PATH. Install it.")
    return CliSource({model.backend: KINDS[model.backend](model, path) for model in routes.models}, neutral_root(tree))
