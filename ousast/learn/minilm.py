"""Runs a sentence encoder such as MiniLM on this machine. Its libraries are optional, and load on first use."""

from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from ousast.errors import CannotRun, UsageError, missing_extra
from ousast.storage import digest

_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_LONGEST_INPUT = 256
"""MiniLM was trained on inputs of at most this many tokens."""


class MiniLM:
    def __init__(self, name: str, relative_to: Path) -> None:
        """Find the model. `name` is a folder, or the hub name of a model that has been downloaded."""
        folder = relative_to / Path(name).expanduser()
        folder = folder if folder.is_dir() else _snapshot(name, download=False)
        weights = next((folder / path for path in _WEIGHTS if (folder / path).is_file()), None)
        if weights is None or not (folder / _TOKENIZER).is_file():
            raise UsageError(f"{folder} must hold {_TOKENIZER}, and {' or '.join(_WEIGHTS)}.")
        self._folder, self._weights = folder, weights
        self._runtime, self._tokenizers = _library("onnxruntime"), _library("tokenizers")

    @cached_property
    def key(self) -> str:
        return digest(self._weights.read_bytes(), (self._folder / _TOKENIZER).read_bytes())

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Embed the texts one at a time, so that a vector does not depend on the other texts in its batch."""
        session, tokenizer = self._loaded
        vectors = []
        for text in texts:
            encoded = tokenizer.encode(text)
            ids = [int(token) for token, real in zip(encoded.ids, encoded.attention_mask, strict=True) if real]
            ids = ids[:-1][: _LONGEST_INPUT - 1] + ids[-1:]
            given = {"input_ids": ids, "attention_mask": [1] * len(ids), "token_type_ids": [0] * len(ids)}
            states = session.run(None, {one.name: [given[one.name]] for one in session.get_inputs()})[0][0]
            vectors.append(states.mean(axis=0).tolist())
        return vectors

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        try:
            tokenizer = self._tokenizers.Tokenizer.from_file(str(self._folder / _TOKENIZER)).compile()
            return self._runtime.InferenceSession(self._weights, providers=["CPUExecutionProvider"]), tokenizer
        except Exception as error:  # Neither library has a narrower type for its failures.
            raise UsageError(f"The model in {self._folder} cannot be loaded: {error}") from error


def download(name: str) -> Path:
    return _snapshot(name, download=True)


def _snapshot(name: str, *, download: bool) -> Path:
    hub = _library("huggingface_hub")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=[_TOKENIZER, *_WEIGHTS], local_files_only=not download))
    except Exception as error:  # The hub client raises the errors of three libraries.
        if download:
            raise CannotRun(f"`{name}` could not be downloaded: {error}") from error
        raise UsageError(
            f"`{name}` is neither a folder nor a downloaded model. `ousast learn download {name}` fetches it."
        ) from error


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise missing_extra(f"Local embeddings need {name}", "huggingface-hub onnxruntime tokenizers") from error
