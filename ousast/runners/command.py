"""Runs the target through a command that the user set in `target.toml`. The command reads the testcase as data."""

import shlex
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ousast.errors import CannotRun
from ousast.runners import registry
from ousast.runners.harness import COMMAND, Delivery
from ousast.runners.testcases.language import Language, Scripts, Toolchain, language_class, language_named
from ousast.runners.testcases.tracebacks import NEVER, FailureRules, Traceback
from ousast.settings.target import TargetSettings
from ousast.workspace import Target

# Node's reader accepts any line that starts with "at", so it is asked last.
_LANGUAGES = [language_class(name) for name in sorted(registry.LANGUAGES, key=lambda name: name == "node")]


def _of_any_language(rule: str) -> str:
    patterns = (getattr(language.rules, rule) for language in _LANGUAGES)
    return "|".join(pattern for pattern in patterns if pattern != NEVER)


class Command(Language):
    """Treats the user's command as one more language.

    The command may start code in any of the audited tree's languages. So it gets the tools, the setup and the traceback
    readers of all of them.
    """

    name = COMMAND
    delivery = Delivery.FILE
    rules = FailureRules(
        runtime_paths=_of_any_language("runtime_paths"),
        dependency_paths=_of_any_language("dependency_paths"),
        test_paths=_of_any_language("test_paths"),
        partial_paths=_of_any_language("partial_paths"),
        missing_at_run=_of_any_language("missing_at_run"),
        missing_at_build=_of_any_language("missing_at_build"),
    )

    def __init__(self, target: Target, settings: TargetSettings) -> None:
        super().__init__(target, settings)
        self._command = settings.runner.command
        self.testcase_description = f"the input of `{shlex.join(self._command)}`"
        self.environment = None

    def own_scripts(self) -> Scripts:
        quoted = ([shlex.quote(part) if part else "" for part in word.split("{}")] for word in self._command)
        run = " ".join('"$HOME/input"'.join(parts) or "''" for parts in quoted)
        if "{}" not in "".join(self._command):
            run += ' <"$HOME/input"'
        return Scripts("input", f"env -C tree {run}", "\n".join(one.scripts.setup for one in self._usable_languages))

    def find_toolchain(self) -> Toolchain:
        if not self._command:
            raise CannotRun(f"Set `command` under [runner] in {self.target.settings_file}.")
        toolchains, first = [language.toolchain for language in self._usable_languages], self._command[0]
        programs = [program for toolchain in toolchains for program in toolchain.programs]
        if "/" not in first and not any(Path(program).with_name(first).exists() for program in programs):
            owner = next((language for language in _LANGUAGES if first in language.programs), Language)
            programs.append(owner.real_program(first))
        folders = [*map(str, self.named_environments), *(folder for one in toolchains for folder in one.folders)]
        return Toolchain(tuple(programs), tuple(dict.fromkeys(folders)))

    @staticmethod
    def read_traceback(text: str) -> Traceback | None:
        return next(filter(None, (language.read_traceback(text) for language in _LANGUAGES)), None)

    def covers(self, file: str) -> bool:
        return True

    @cached_property
    def _usable_languages(self) -> list[Language]:
        usable = []
        for name in registry.languages_in(self.target.source):
            with suppress(CannotRun):
                if (language := language_named(name, self.target, self.settings)).toolchain:
                    usable.append(language)
        return usable
