"""Decides which of a tree's languages an audit builds and runs."""

from ousast.runners import registry
from ousast.runners.harness import NATIVE
from ousast.runners.testcases.language import language_named
from ousast.settings.target import load_settings
from ousast.source import tree
from ousast.source.polyglot.files import has_parser, is_foreign, language_of
from ousast.workspace import Target


class TreeLanguages:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._settings = settings = load_settings(target)
        code = (path for path, _ in tree.walk(target.source, skips=is_foreign) if has_parser(path))
        paths = [path for path in code if not settings.excludes(path)]
        self._product = [path for path in paths if not (tree.is_test(path) or tree.is_vendored(path))] or paths
        self._is_limited = registry.chosen_runner(target, settings) is not None
        self.main = registry.main_runner(target, settings)
        self.traced_files = sum(language_of(path) is not None for path in self._product)
        """The number of product files in the languages whose data flow is traced."""
        has_own_c = any(path.endswith(tree.SOURCES + tree.HEADERS) for path in self._product)
        # A tree of fuzz drivers or examples is C too, even if a script lies beside them.
        is_mostly_c = sum(path.endswith(tree.SOURCES) for path in paths) >= self.traced_files > 0
        is_c_target = self.main == NATIVE and (is_mostly_c or registry.is_known_as_c(target, settings))
        self.has_c = (has_own_c or is_c_target) and not self._is_limited
        """Whether the audit builds C or C++."""

    def others(self, *, insists: bool) -> list[str]:
        """Return the runners, other than that of C and C++, that are worth building. `insists` forces in the main one.

        Python and Node are listed only for a reason such as fuzzing, since the review of leads runs their code anyway.
        """
        present = set() if self._is_limited else set(map(registry.language_of_file, self._product))
        names = [name for name in registry.RUNNERS if name != NATIVE and (name == self.main or name in present)]
        return [name for name in names if (insists and name == self.main) or self._is_worth_building(name)]

    def to_build(self, *, has_agents: bool, insists: bool) -> list[str]:
        """Return the runners that the Tasks `build`, `fuzz` and `agents` work on. There is always at least one."""
        others = [name for name in self.others(insists=insists) if has_agents or self.has_free_work(name)]
        return ([NATIVE] if self.has_c else []) + others or [self.main]

    def can_fuzz(self, name: str) -> bool:
        return name == NATIVE or language_named(name, self._target, self._settings).can_fuzz

    def has_free_work(self, name: str) -> bool:
        """Return whether this runner is worth building even without a model.

        It is if it can fuzz, if earlier probes may have left findings to check again, or if the user has configured it
        under [runner], so that a mistake there is reported.
        """
        was_probed = (self._target.folder / "runners" / name).exists()
        return self.can_fuzz(name) or was_probed or (name == self.main and self._settings.runner.is_given)

    def _is_worth_building(self, name: str) -> bool:
        language = language_named(name, self._target, self._settings)
        if language.is_buildable or (language.environment and language.can_fuzz):
            return True
        return self._settings.runner.is_given and name == self.main
