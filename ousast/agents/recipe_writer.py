"""Gives a model a few tries at writing the build recipe for a tree that does not build."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from ousast.agents import toolbox
from ousast.agents.converse import ConversationEnd, converse
from ousast.errors import BuildFailed, CannotRun, UsageError
from ousast.models.client import Client, Launch
from ousast.models.conversation import UNANSWERED, Conversation, Finish, Reply
from ousast.models.failures import BudgetExhausted, ContextOverflow, ProviderError
from ousast.models.jobs import ModelJob
from ousast.runners import secret_values
from ousast.runners.crash import TREE
from ousast.runners.native.build.cache import current_build
from ousast.runners.native.build.manifest import NOT_BUILT, Build
from ousast.sandbox.local import Sandbox
from ousast.settings.target import TargetSettings, advice, load_settings, save_learned
from ousast.source import access, tree
from ousast.source.privacy import secrets, snapshot, withheld
from ousast.source.repository.ignoring import Ignored
from ousast.storage import digest, write_atomically
from ousast.text import Say, harmless
from ousast.workspace import Target

ROUNDS = 3

_LISTED_FILES = 200
_BUILD_FILES = 5
_HEAD_BYTES = 2000
_ERROR_CHARACTERS = 2500
_EXPLAINS_THE_BUILD = re.compile(
    r"(?i)(^|/)((gnu)?makefile[\w.-]*|cmakelists\.txt|meson\.build|configure\.(ac|in)|sconstruct|build(ing)?(\.\w+)?"
    r"|install(\.md|\.txt)?|readme(\.\w+)?|(autogen|bootstrap|compile|make)[\w.-]*\.sh|[\w.-]+\.mk)$"
)


class Trouble(NamedTuple):
    complaint: str
    fatal: bool
    """Whether nothing was built. Otherwise a smaller part of the tree did build, and can be audited."""


class Proposal(NamedTuple):
    build: str | None
    flags: tuple[str, ...]


def propose(
    *,
    build: Annotated[str | None, "A shell command. Default: the tree's own build, or else its loose sources."] = None,
    flags: Annotated[str | None, "Compiler flags and libraries, such as -DX -Iinc -lz."] = None,
) -> Proposal:
    """Try a recipe."""
    if "\0" in f"{build}{flags}" or not (build or flags):
        raise UsageError("Give `build`, `flags` or both, as plain text.")
    try:
        return Proposal(build or None, tuple(shlex.split(flags or "")))
    except ValueError as error:
        raise UsageError(f"`flags` cannot be split into words: {error}.") from error


class RecipeWriter(NamedTuple):
    target: Target
    sandbox: Sandbox
    client: Client
    say: Say

    def trouble(self) -> Trouble | None:
        """Build the tree with its present settings, and return what went wrong, if anything did."""
        try:
            with current_build(self.target, load_settings(self.target), self.sandbox, self.say) as build:
                return Trouble(complaint, fatal=False) if (complaint := _shortfall(build)) else None
        except BuildFailed as failure:
            return Trouble(str(failure), fatal=True)

    def mend(self, trouble: Trouble) -> bool:
        """Ask the model for a build command and flags, and return whether a working recipe was saved.

        The model gets only a few tries. Failed tries are remembered across audits, until the tree's content changes.
        """
        own = load_settings(self.target, learned=False)
        if own.build:
            return False
        content = tree.content_key(self.target.source, self.target.folder / "builds" / "hashes.json")
        name = digest(content, repr((own.flags, own.exclude)))[:16]
        marks = (self._marks / f"{name}.{number}" for number in range(ROUNDS))
        if not (rounds := [mark for mark in marks if not mark.exists()]):
            self.say(f"A model has already tried to build this tree. To try again, delete {self._marks}")
            return False
        conversation = toolbox.opening("recipe", [propose])
        conversation.add_user("\n\n".join(self._briefing(own, trouble)))
        try:
            with self.client.launch(ModelJob.RECIPE, "mechanic") as launch:
                return self._work(launch, conversation, own, rounds)
        except (BudgetExhausted, ContextOverflow, ProviderError) as error:
            self.say(f"{ModelJob.RECIPE}: {error}")
            return False

    @property
    def _marks(self) -> Path:
        """Return the folder that holds one file for each failed try at a recipe, with that try's error."""
        return self.target.folder / "recipe-rounds"

    def _work(self, launch: Launch, conversation: Conversation, own: TargetSettings, rounds: list[Path]) -> bool:
        record, asking = launch.record, f"Asking {launch.model.name} for a recipe"

        def try_proposal(reply: Reply) -> list[str]:
            try:
                proposal = toolbox.sole_call(propose, reply)
                self._try(own._replace(build=proposal.build, flags=own.flags or proposal.flags))
            except (CannotRun, UsageError) as error:
                write_atomically(rounds[record.turns - 1], complaint := self._for_model(str(error)))
                if record.turns < len(rounds):
                    self.say(asking)
                return [complaint] * len(reply.tool_calls)
            self.say(f"The recipe works, and is saved in {save_learned(self.target, *proposal)}")
            record.outcome = "built"
            return ["Built."]

        record.turn_soft_cap = ROUNDS
        self.say(asking)
        match converse(
            launch, conversation, try_proposal, turns=len(rounds), is_done=lambda: record.outcome == "built"
        ):
            case ConversationEnd.OUT_OF_TURNS:
                record.outcome = "failed"
            case ConversationEnd.NO_CALL:
                record.outcome = "gave_up"
                for unused in (mark for mark in rounds if not mark.exists()):
                    write_atomically(unused, record.outcome)
            case ConversationEnd.REFUSED | ConversationEnd.CUT_OFF:
                # This says nothing about the tree, so no round is marked and the next audit asks again.
                self.say(f"{ModelJob.RECIPE}: {UNANSWERED[Finish(record.outcome)]}")
        return record.outcome == "built"

    def _try(self, settings: TargetSettings) -> None:
        """Build with these settings, and raise BuildFailed unless the tree's own sources were compiled unchanged.

        Otherwise a recipe could make any tree build, and give it any bug, by putting other code in its place.
        """
        with current_build(self.target, settings, self.sandbox, self.say) as build:
            if complaint := _shortfall(build):
                raise BuildFailed(complaint)
            units = (*build.manifest.library, *(harness.unit for harness in build.manifest.harnesses))
            shipped = [path for path, entry in tree.walk(self.target.source) if not entry.is_symlink()]
            sources = [path for path in shipped if path.endswith(tree.SOURCES) and not secrets.is_secret(path)]
            if changed := [path for path in sources if not snapshot.is_intact(build.tree, path)]:
                raise BuildFailed(f"The recipe changed {harmless(min(changed))}.")
            if sources and not {unit.file.removeprefix(TREE) for unit in units}.intersection(shipped):
                raise BuildFailed("The recipe compiled none of the tree's sources.")

    def _briefing(self, own: TargetSettings, trouble: Trouble) -> Iterator[str]:
        ignored = Ignored(self.target.source)
        paths = [path for path, _ in tree.walk(self.target.source) if not (secrets.is_secret(path) or path in ignored)]
        paths.sort(key=lambda path: (tree.is_test(path), path.count("/")))
        others = f"\nand {len(paths) - _LISTED_FILES} more" if paths[_LISTED_FILES:] else ""
        yield "Files:\n" + "\n".join(map(harmless, paths[:_LISTED_FILES])) + others
        build_files = sorted(
            filter(_EXPLAINS_THE_BUILD.search, paths), key=lambda path: (path.count("/"), "README" in path)
        )
        for path in build_files[:_BUILD_FILES]:
            with suppress(access.Refused):
                head = access.load(self.target.source, path)[:_HEAD_BYTES].decode(errors="replace")
                yield f"The head of {harmless(path)}:\n{head}"
        if own.flags:
            yield f"The user has set the flags, so yours are not used: {self._for_model(shlex.join(own.flags))}"
        yield f"The last error:\n{self._for_model(trouble.complaint)}"

    def _for_model(self, complaint: str) -> str:
        values = secret_values.in_flags(load_settings(self.target).flags, self.target.source)
        end = complaint.replace(advice(self.target), "").strip()[-2 * _ERROR_CHARACTERS :]
        return withheld.for_a_model(end, self.target.source, values)[-_ERROR_CHARACTERS:]


def _shortfall(build: Build) -> str:
    """Return the compile errors if at least half of the sources failed or no harness was built, else an empty text."""
    manifest = build.manifest
    failures = [note for note in manifest.notes if NOT_BUILT in note]
    names = (note.partition(NOT_BUILT)[0] for note in failures)
    lost = [name for name in names if name.endswith(tree.SOURCES) and not tree.is_test(name)]
    built = len(manifest.library) + sum(harness.unit.file.startswith(TREE) for harness in manifest.harnesses)
    return "\n".join(failures) if not manifest.harnesses or (lost and len(lost) >= built) else ""
