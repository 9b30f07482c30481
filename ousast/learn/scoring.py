"""The decision engine as the review funnel sees it."""

from typing import NamedTuple

from ousast.learn import prompt
from ousast.learn.excerpts import Excerpt
from ousast.learn.families import family_of
from ousast.learn.program import CompiledProgram
from ousast.learn.similarity import Lexical, similarity_for
from ousast.learn.store import Store
from ousast.learn.voting import poll, score_of
from ousast.models.config import Config
from ousast.models.failures import ProviderError
from ousast.models.jobs import ModelJob
from ousast.models.launch import Client, Launch
from ousast.storage import digest
from ousast.workspace import Target, Workspace


class Subject(NamedTuple):
    repository: Target
    kind: str
    cwe: str
    code: str
    line_offset: int
    """Of the line in question, from the first line of `code`."""


class Scorer:
    """Unlike an evaluation, it draws on the subject's own repository too: that history says the most."""

    def __init__(self, store: Store, program: CompiledProgram, config: Config) -> None:
        self._prefix = program.prefix
        self._k = config.learn.k or program.k
        self._contrasts = config.learn.contrasts
        self._examples = store.examples()
        self._names = store.identities()
        self._similarity = similarity_for(config, store)
        self._lexical = Lexical()
        self.assignments = self._similarity.assignments
        """What the Run's Routes need beside `ModelJob.SCORE`, unless it works through an agent CLI."""
        settings = f"{self._k} {self._contrasts} {self._similarity.name}"
        self.key = digest(program.id, settings, *(example.id for example in self._examples))
        """Changes with the program, the settings and the examples."""

    def score(self, client: Client[Launch], subject: Subject) -> float | None:
        """From 0 to 1, or None if no sample gave a vote. Threads may share a Scorer."""
        name, excerpt = subject.repository.name, Excerpt.of(subject.code, subject.line_offset)
        candidate = prompt.Question(self._names.get(name, name), family_of(subject.kind, subject.cwe), excerpt)
        cannot_embed = self.assignments and client.routes.tasks[ModelJob.SCORE].model.cli
        similarity = self._lexical if cannot_embed else self._similarity
        try:
            similarity.prepare(client, [excerpt.text, *(example.excerpt.text for example in self._examples)])
        except ProviderError:
            return None
        question = prompt.question(self._prefix, candidate, self._examples, similarity, self._contrasts)
        return score_of(poll(client, ModelJob.SCORE, self._prefix, question, range(self._k)))


def open_scorer(workspace: Workspace, config: Config) -> Scorer | None:
    """With the latest program. None until one has been compiled."""
    if not Store.path(workspace).exists():
        return None
    store = Store(workspace)
    if programs := store.programs():
        return Scorer(store, programs[0], config)
    store.close()
    return None
