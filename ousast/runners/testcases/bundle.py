"""A folder that reproduces a runner's finding without ousast."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ousast.runners import secret_values
from ousast.runners.native.bundle import PATIENCE_SECONDS, SHOW, write_files
from ousast.runners.native.runner import Trial
from ousast.runners.testcases.launching import REPORT, TestcaseLaunch, launch_of
from ousast.runners.testcases.rules import MISSING_DEPENDENCY
from ousast.runners.testcases.setup import RunnerSetup
from ousast.sandbox import bubblewrap
from ousast.settings.target import TargetSettings
from ousast.source import secrets, snapshot
from ousast.source.redaction import REDACTED
from ousast.weaknesses import Injection, RejectReason

_SPECIAL = r"[][\\.^$*+?(){}|]"
_TELLING_CHARACTERS = 80


def write_bundle(folder: Path, setup: RunnerSetup, trial: Trial, settings: TargetSettings, tree: Path) -> None:
    launch = launch_of(setup, trial.data)
    steps = {"build.sh": setup.scripts.build, "compile.sh": launch.compile, "run.sh": launch.run}
    words = [settings.runner.build or "", *settings.runner.command]
    hidden = secret_values.among([*settings.runner.env, *secret_values.assigned_in(" ".join(words))])
    preamble = setup.scripts.setup
    for name, value in settings.runner.env:
        preamble = preamble.replace(f"export {name}={shlex.quote(value)}", f"export {name}={hidden.quote(value)}")
    # Only the user's own words lose their secrets: a value such as `test` is also a part of our file names.
    parts = [words[0], *(part for word in settings.runner.command for part in word.split("{}"))]
    hiding = {shlex.quote(part): hidden.quote(part) for part in parts if hidden.is_in(part)}
    files = {name: f"{preamble}\n{_replaced(script, hiding)}\n" for name, script in steps.items()}
    hidden.write(folder)
    shown = bubblewrap.installations(setup.toolchain.programs, setup.toolchain.folders)
    script = _script(setup, launch, trial, settings.timeout, snapshot.emptied_secrets(tree))
    write_files(folder, trial, script, {**launch.files, **files}, shown)


def _replaced(script: str, replacements: dict[str, str]) -> str:
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda found: replacements[found[0]], script) if pattern else script


def _script(
    setup: RunnerSetup, launch: TestcaseLaunch, trial: Trial, timeout: float, emptied: list[str]
) -> Iterator[str]:
    assert trial.crash
    path = ":".join(dict.fromkeys(str(Path(program).parent) for program in setup.toolchain.programs))
    is_hang = trial.crash.reason is RejectReason.HANG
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
