"""A folder that reproduces a runner's finding without ousast."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ousast.probe import secret_values
from ousast.probe.bundle import PATIENCE_SECONDS, SHOW, write_files
from ousast.probe.kinds import Injection, Reason
from ousast.probe.prober import Trial
from ousast.probe.recipe import Recipe
from ousast.probe.runners.launching import REPORT, Launch, launch_of
from ousast.probe.runners.rules import MISSING_DEPENDENCY
from ousast.probe.runners.runner import Runner
from ousast.sandbox import bubblewrap
from ousast.source import secrets, snapshot
from ousast.source.redaction import REDACTED

_SPECIAL = r"[][\\.^$*+?(){}|]"
_TELLING_CHARACTERS = 80


def write_bundle(folder: Path, runner: Runner, trial: Trial, recipe: Recipe, tree: Path) -> None:
    launch = launch_of(runner, trial.data)
    steps = {"build.sh": runner.scripts.build, "compile.sh": launch.compile, "run.sh": launch.run}
    words = [recipe.runner.build or "", *recipe.runner.command]
    hidden = secret_values.among([*recipe.runner.env, *secret_values.assigned_in(" ".join(words))])
    setup = runner.scripts.setup
    for name, value in recipe.runner.env:
        setup = setup.replace(f"export {name}={shlex.quote(value)}", f"export {name}={hidden.quote(value)}")
    # Only the user's own words lose their secrets: a value such as `test` is also a part of our file names.
    parts = [words[0], *(part for word in recipe.runner.command for part in word.split("{}"))]
    hiding = {shlex.quote(part): hidden.quote(part) for part in parts if hidden.is_in(part)}
    files = {name: f"{setup}\n{_replaced(script, hiding)}\n" for name, script in steps.items()}
    hidden.write(folder)
    shown = bubblewrap.installations(runner.toolchain.programs, runner.toolchain.folders)
    script = _script(runner, launch, trial, recipe.timeout, snapshot.emptied_secrets(tree))
    write_files(folder, trial, script, {**launch.files, **files}, shown)


def _replaced(script: str, replacements: dict[str, str]) -> str:
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda found: replacements[found[0]], script) if pattern else script


def _script(runner: Runner, launch: Launch, trial: Trial, timeout: float, emptied: list[str]) -> Iterator[str]:
    assert trial.crash
    path = ":".join(dict.fromkeys(str(Path(program).parent) for program in runner.toolchain.programs))
    is_hang = trial.crash.reason is Reason.HANG
    yield "# Run by reproduce.sh in a scratch folder, where `tree` is a copy of the source. Its secrets go first."
    yield SHOW
    yield f'export HOME="$PWD" TMPDIR="$PWD" LC_ALL=C.UTF-8 PATH={shlex.quote(path)}"{":" * bool(path)}$PATH"'
    yield f"cp input {launch.testcase}" if launch.testcase != "input" else ""
    yield "chmod -R u+w tree && mkdir built"
    secret, needed = (shlex.quote(f".*{pattern}") for pattern in (secrets.SECRET, secrets.BUILD_FILE))
    yield f"find tree -regextype posix-extended -iregex {secret} ! -iregex {needed} ! -type d -delete"
    yield from (f"touch {secret_values.quote(f'tree/{path}')}" for path in emptied)
    yield '{ sh build.sh && sh compile.sh; } >said 2>&1 || { show said; echo "The build failed." >&2; exit 3; }'
    yield f"timeout {timeout if is_hang else timeout + PATIENCE_SECONDS} sh run.sh </dev/null >said 2>&1"
    yield "status=$?"
    yield '[ $status = 124 ] && echo "It hangs." >&2 && exit 1'
    yield f"{_still_there(trial)} && show said && exit 1"
    yield f"{{ [ $status = 126 ] || [ $status = 127 ] || grep -aqE {shlex.quote(MISSING_DEPENDENCY)} said; }} &&"
    yield '    show said && echo "A program or a dependency is missing." >&2 && exit 3'
    yield 'echo "No crash."'


def _still_there(trial: Trial) -> str:
    """A fix may well refuse the input with another exception, so only the same complaint counts."""
    assert trial.crash
    if trial.crash.kind in tuple(Injection):
        return f"[ $status = {int(not trial.crash.reason)} ] && grep -qsF {trial.crash.kind} {REPORT}"
    if not trial.detail:
        return "[ $status -gt 128 ]"
    start = re.split(rf"[^ -~]|\\|{REDACTED.decode()}", trial.detail)[0]
    escaped = re.sub(_SPECIAL, r"\\\g<0>", start[:_TELLING_CHARACTERS])
    return f"grep -aqE -e {shlex.quote(re.sub(r'0x[0-9a-f]+|[0-9]+', '[0-9a-fx]+', escaped))} said"
