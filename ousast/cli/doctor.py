"""`ousast doctor`: tries what an audit depends on, and says how to mend what fails."""

import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ousast.agents.backends import selection
from ousast.cli import trial
from ousast.cli.options import ConfigOption, JsonOption, SandboxOption
from ousast.cli.output import print_json
from ousast.errors import CannotRun, OusastError
from ousast.models.config import load_config
from ousast.sandbox.local import Sandbox


class Diagnostic(NamedTuple):
    name: str
    ok: bool
    detail: str
    """What was found, or what is wrong and how to mend it."""


def doctor(*, config: ConfigOption = None, sandbox: SandboxOption = "bubblewrap", json: JsonOption = False) -> int:
    """Check the toolchain, the sandbox and the config, and say how to mend each.

    It installs nothing and calls no model. The exit status is 3 if a check fails.
    """
    with tempfile.TemporaryDirectory(prefix="ousast-doctor-") as scratch:
        runner = Sandbox(Path(scratch), isolated=sandbox != "none")
        isolation = _check("sandbox", lambda: trial.try_sandbox(runner))
        toolchain = _check("toolchain", lambda: trial.try_toolchain(runner if isolation.ok else None))
    checks = [toolchain, isolation, _check("config", lambda: _try_config(config))]
    healthy = all(check.ok for check in checks)
    if json:
        print_json({"ok": healthy, "checks": [check._asdict() for check in checks]})
    else:
        for check in checks:
            heading = f"{'ok' if check.ok else 'FAILED':8}{check.name:11}"
            print(heading + textwrap.indent(check.detail, " " * len(heading)).lstrip())
    return 0 if healthy else CannotRun.exit_status


def _check(name: str, attempt: Callable[[], str]) -> Diagnostic:
    try:
        return Diagnostic(name, True, attempt())
    except OusastError as error:
        return Diagnostic(name, False, str(error))


def _try_config(path: Path | None) -> str:
    config = load_config(path)
    through_clis = [config.resolve_for_cli(cli, name) for cli, name in config.backends.items()]
    names = [*(name for name in config.models if name not in config.backends.values()), *config.tiers.values()]
    models = [*map(config.resolve, names), *through_clis]
    for model in models:
        model.read_key()
    clis = f" Agent CLIs on PATH: {', '.join(found)}." if (found := selection.on_path(selection.search_path())) else ""
    if not models:
        return f"No models are described in {config.path}. An audit needs none.{clis}"
    return f"{config.path} is valid. Ready to call: {', '.join(dict.fromkeys(model.name for model in models))}.{clis}"
