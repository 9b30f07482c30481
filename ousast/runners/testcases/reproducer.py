"""Writes the shell scripts in a finding's folder that run its testcase in the same way as ousast did."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ousast.runners import secret_values
from ousast.runners.rate import tries_for
from ousast.runners.runner import PATIENCE_SECONDS, Reproducer, Trial
from ousast.runners.testcases.language import REPORT, Language, TestcaseLaunch
from ousast.runners.testcases.tracebacks import NEVER
from ousast.sandbox import bubblewrap
from ousast.source import tree
from ousast.source.privacy import secrets, snapshot
from ousast.source.privacy.secrets import REDACTED
from ousast.weaknesses import Injection, RejectReason

_SPECIAL = r"[][\\.^$*+?(){}|]"
_TELLING_CHARACTERS = 80


def reproducer(language: Language, tree: Path, trial: Trial) -> Reproducer:
    launch, settings = language.launch(trial.data), language.settings
    steps = {"build.sh": language.scripts.build, "compile.sh": launch.compile, "run.sh": launch.run}
    words = [settings.runner.build or "", *settings.runner.command]
    hidden = secret_values.among([*settings.runner.env, *secret_values.assigned_in(" ".join(words))])
    preamble = language.scripts.setup
    for name, value in settings.runner.env:
        preamble = preamble.replace(f"export {name}={shlex.quote(value)}", f"export {name}={hidden.quote(value)}")
    # Only the user's own words lose their secrets: a value such as `test` is also a part of our file names.
    parts = [words[0], *(part for word in settings.runner.command for part in word.split("{}"))]
    hiding = {shlex.quote(part): hidden.quote(part) for part in parts if hidden.is_in(part)}
    files = {name: f"{preamble}\n{_replaced(script, hiding)}\n" for name, script in steps.items()}
    script = list(_script(language, launch, trial, snapshot.emptied_secrets(tree)))
    return Reproducer(script, {**launch.files, **files}, hidden, bubblewrap.installations(*language.toolchain))


def _replaced(script: str, replacements: dict[str, str]) -> str:
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda found: replacements[found[0]], script) if pattern else script


def _script(language: Language, launch: TestcaseLaunch, trial: Trial, emptied: list[str]) -> Iterator[str]:
    assert trial.crash
    path = ":".join(dict.fromkeys(str(Path(program).parent) for program in language.toolchain.programs))
    seconds = language.settings.timeout
    if trial.crash.reason is not RejectReason.HANG:
        seconds += PATIENCE_SECONDS
    yield "# Run by reproduce.sh in a scratch folder, where `tree` is a copy of the source. Its secrets go first."
    yield 'export HOME="$PWD" TMPDIR="$PWD" LC_ALL=C.UTF-8'
    yield f'export PATH={shlex.quote(path)}":$PATH"' if path else ""
    yield f"cp input {launch.testcase}" if launch.testcase != "input" else ""
    yield "chmod -R u+w tree && mkdir built"
    secret, needed = (shlex.quote(f".*{pattern}") for pattern in (secrets.SECRET, tree.BUILD_FILE))
    yield f"find tree -regextype posix-extended -iregex {secret} ! -iregex {needed} ! -type d -delete"
    yield from (f"touch {secret_values.quote(f'tree/{path}')}" for path in emptied)
    yield '{ sh build.sh && sh compile.sh; } >said 2>&1 || { show said; echo "The build failed." >&2; exit 3; }'
    yield f"for try in $(seq {tries_for(trial.rate)}); do"
    yield f"    timeout {seconds} sh run.sh </dev/null >said 2>&1"
    yield "    status=$?"
    yield '    [ $status = 124 ] && echo "It hangs." >&2 && exit 1'
    yield f"    {_still_there(trial)} && show said && exit 1"
    yield "done"
    missing = language.rules.missing_at_run
    says_missing = "false" if missing == NEVER else f"grep -aqE {shlex.quote(missing)} said"
    yield f"{{ [ $status = 126 ] || [ $status = 127 ] || {says_missing}; }} &&"
    yield '    show said && echo "A program or a dependency is missing." >&2 && exit 3'
    yield 'echo "No crash."'


def _still_there(trial: Trial) -> str:
    """Return a shell condition that holds if a run failed in the same way as `trial`.

    Just any failure would not do, since fixed code may well refuse the input with another exception.
    """
    assert trial.crash
    if trial.crash.kind in tuple(Injection):
        return f"[ $status = {int(not trial.crash.reason)} ] && grep -qsF {trial.crash.kind} {REPORT}"
    if not trial.detail:
        return "[ $status -gt 128 ]"
    start = re.split(rf"[^ -~]|\\|{REDACTED.decode()}", trial.detail)[0]
    escaped = re.sub(_SPECIAL, r"\\\g<0>", start[:_TELLING_CHARACTERS])
    return f"grep -aqE -e {shlex.quote(re.sub(r'0x[0-9a-f]+|[0-9]+', '[0-9a-fx]+', escaped))} said"
