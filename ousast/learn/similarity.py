"""Measures how similar two pieces of code are, by their embeddings or else by the words that they share."""

import math
import operator
import re
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from ousast.errors import UsageError
from ousast.learn.minilm import MiniLM
from ousast.learn.store import Store
from ousast.models.billing import Ceiling
from ousast.models.client import Client
from ousast.models.config import Config
from ousast.models.jobs import ModelJob
from ousast.models.routing import Assignment
from ousast.storage import digest

_BATCH = 16


class Similarity(ABC):
    name: str
    assignments: Mapping[str, Assignment] = {}
    """The models that a Run needs in order to compute this similarity."""

    def prepare(self, client: Client, texts: Iterable[str]) -> None:  # noqa: B027
        """Do any slow or paid work, such as embedding these texts.

        Call this for every text before `closeness` gets it.
        """

    @abstractmethod
    def closeness(self, text: str, others: Sequence[str]) -> list[float]: ...


class Lexical(Similarity):
    name = "shared words (no embeddings are configured)"

    def __init__(self) -> None:
        self._words = cache(_words)

    def closeness(self, text: str, others: Sequence[str]) -> list[float]:
        """Score each of `others` by the words that it shares with `text`. A word counts more if few of them have it."""
        shared = [self._words(text) & self._words(other) for other in others]
        holders = Counter(word for words in shared for word in words)
        weights = {word: math.log(1 + len(others) / count) for word, count in holders.items()}
        return [
            math.fsum(weights[word] for word in words) / math.sqrt(1 + len(self._words(other)))
            for words, other in zip(shared, others, strict=True)
        ]


@dataclass(eq=False)
class _Embedded(Similarity):
    name: str
    store: Store
    key: Callable[[], str]
    """A function that returns the embedding model's key in the store.

    It is lazy, as it may have to hash the weights.
    """
    embed: Callable[[Client, Sequence[str]], list[list[float]]]
    assignments: Mapping[str, Assignment] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._vectors: dict[str, Sequence[float]] = {}
        self._lock = threading.Lock()

    def prepare(self, client: Client, texts: Iterable[str]) -> None:
        with self._lock:
            missing = [text for text in dict.fromkeys(texts) if not self._load(text)]
            for batch in batches(missing):
                vectors = map(_unit, self.embed(client, batch))
                self.store.keep_vectors(self.key(), dict(zip(batch, vectors, strict=True)))
                # The store rounds the vectors. Reading them back makes this run rank as every later run will.
                for text in batch:
                    self._load(text)

    def closeness(self, text: str, others: Sequence[str]) -> list[float]:
        return [sum(map(operator.mul, self._vectors[text], self._vectors[other])) for other in others]

    def _load(self, text: str) -> bool:
        if text not in self._vectors and (vector := self.store.vector(self.key(), text)):
            self._vectors[text] = vector
        return text in self._vectors


def similarity_for(config: Config, store: Store) -> Similarity:
    if name := config.learn.embeddings:
        from ousast.models.api_source import embed  # It is slow to import.

        model = config.resolve(name)
        if not model.api.startswith("openai"):
            raise UsageError(f'{config.path}: `learn.embeddings` needs a model with `api = "openai-chat"`.')
        needed = Assignment(model, config.budgets.get(ModelJob.EMBED, Ceiling()))
        key = partial(digest, model.provider, model.id)
        return _Embedded(f"embeddings from {name}", store, key, embed, {ModelJob.EMBED: needed})
    if name := config.learn.local_embeddings:
        local = MiniLM(name, config.path.parent)
        return _Embedded(f"local embeddings from {name}", store, lambda: local.key, lambda _, texts: local.embed(texts))
    return Lexical()


def batches(texts: Sequence[str]) -> list[Sequence[str]]:
    return [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]


def _words(text: str) -> frozenset[str]:
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])", text))


def _unit(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector) or 1.0
    return [value / length for value in vector]
