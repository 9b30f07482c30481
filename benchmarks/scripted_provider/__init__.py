"""Test equipment: a model server on loopback that speaks five APIs and says what a script tells it to.

It shares no code with ousast and keeps its own bill, so that the ledger can be checked against it.
"""

from benchmarks.scripted_provider.bill import PRICE, Bill
from benchmarks.scripted_provider.embeddings import EMBEDDER
from benchmarks.scripted_provider.provider import MODEL, ScriptedProvider
from benchmarks.scripted_provider.steps import (
    BrokenStream,
    Call,
    Garbage,
    HttpError,
    NoUsage,
    Raw,
    Say,
    Stall,
    Step,
    Thinking,
)
from benchmarks.scripted_provider.wire import Json

__all__ = [
    "EMBEDDER",
    "MODEL",
    "PRICE",
    "Bill",
    "BrokenStream",
    "Call",
    "Garbage",
    "HttpError",
    "Json",
    "NoUsage",
    "Raw",
    "Say",
    "ScriptedProvider",
    "Stall",
    "Step",
    "Thinking",
]
