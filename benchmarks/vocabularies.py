"""Measures the token meter against real vocabularies, on prompts that are built like an audit's from real source.

It needs packages that ousast does not. docs/benchmarks.md#the-token-meter shows how to run it.
"""

import argparse
import json
import platform
import random
import re
import statistics
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from benchmarks.beside_peer import commit
from benchmarks.fetch_targets import fetch, libraries
from benchmarks.script import CHECKOUT, exit_with
from ousast.meter.base import Count
from ousast.meter.meter import Estimate, Meter, ModelKey, Seen
from ousast.models.meter_files import base_counter
from ousast.source.caps import READ, SEARCH
from ousast.storage import write_atomically

Tokenize = Callable[[str], int]
Session = list[list[str]]
"""The messages that each of its requests adds."""

TUNING_LIBRARIES = ("cjson", "md4c", "discount", "tinyxml2", "wasm3", "lz4", "zlib")
TUNING_PACKAGES = ("asyncio", "email", "xml")
REPORTED_PACKAGES = ("http", "importlib", "logging", "multiprocessing", "unittest")
AUDITS, SESSIONS, LONGEST_SESSION = 8, 12, 16
LEARNED = 20

# What a server adds, and the meter is not told.
_HIDDEN_TOKENS, _TEMPLATE_TOKENS = 300, 7
_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".py")


class Outcome(NamedTuple):
    reported: int
    replies: int
    alone: Estimate
    growing: Estimate | None
    """None for the first prompt of a session."""


def vocabularies() -> dict[str, Tokenize]:
    """By the model id that the meter is given, from which it picks its prior."""
    llama_3, llama_4 = (import_module(f"llama_models.llama{n}.tokenizer").Tokenizer.get_instance() for n in (3, 4))
    mistral = Path(str(files("mistral_common"))) / "data"
    tekken = import_module("mistral_common.tokens.tokenizers.tekken").Tekkenizer.from_file(
        mistral / "tekken_240911.json"
    )
    pieces = import_module("sentencepiece").SentencePieceProcessor(str(mistral / "tokenizer.model.v1"))
    return {
        "llama-3": lambda text: len(llama_3.encode(text, bos=False, eos=False)),
        "llama-4": lambda text: len(llama_4.encode(text, bos=False, eos=False)),
        "mistral-tekken": lambda text: len(tekken.encode(text, bos=False, eos=False)),
        "mistral-7b": lambda text: len(pieces.encode(text)),
        "smollm2": _from_hub("HuggingFaceTB/SmolLM2-135M-Instruct"),
        "xlm-roberta": _from_hub("FacebookAI/xlm-roberta-base"),
        "gpt2": _from_hub("openai-community/gpt2"),
        "o200k-doubled": lambda text: 2 * base_counter().text(text),
    }


def _from_hub(repository: str) -> Tokenize:
    path = import_module("huggingface_hub").hf_hub_download(repository, "tokenizer.json")
    tokenizer = import_module("tokenizers").Tokenizer.from_file(path).compile()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False, truncation=None))


class Tree:
    """Source from which seeded sessions are made up: cards, tool calls and tool results."""

    def __init__(self, root: Path) -> None:
        paths = [path for path in sorted(root.rglob("*")) if path.suffix in _SUFFIXES and path.is_file()]
        self._files = {str(path.relative_to(root)): path.read_text(errors="replace").splitlines() for path in paths}
        self._random = random.Random(root.name)

    def session(self) -> Session:
        card = f"Get past the condition in this code.\n{self._excerpt()}"
        tools = self._random.choices((self._read, self._search, self._probe), (5, 3, 2), k=LONGEST_SESSION - 1)
        turns = [tool() for tool in tools[: self._random.randint(1, len(tools))]]
        return [[(CHECKOUT / "prompts/system.md").read_text(), card], *turns]

    def _read(self) -> list[str]:
        excerpt = self._excerpt()
        return [_call("read", ref=excerpt.partition("\n")[0]), excerpt]

    def _search(self) -> list[str]:
        word = self._word()
        hits = [
            f"{file}:{number} {line.strip()[: SEARCH.width]}"
            for file, lines in self._files.items()
            for number, line in enumerate(lines, 1)
            if word in line
        ]
        return [_call("search", pattern=word), "\n".join(hits[: SEARCH.lines])[: SEARCH.bytes]]

    def _probe(self) -> list[str]:
        data = self._random.randbytes(self._random.randint(4, 200)).hex()
        frames = [{"function": self._word(), "line": self._random.randint(1, 3000)} for _ in range(6)]
        return [_call("probe", script=f"emit(bytes.fromhex('{data}'))"), json.dumps({"reached": frames})]

    def _word(self) -> str:
        words: list[str] = re.findall(r"[A-Za-z_]\w{4,}", self._excerpt())
        return self._random.choice(words or ["return"])

    def _excerpt(self) -> str:
        [file] = self._random.choices([*self._files], [*map(len, self._files.values())])
        first = self._random.randrange(len(self._files[file]))
        lines = self._files[file][first : first + min(READ.lines, round(self._random.lognormvariate(4.2, 0.8)))]
        numbered = (f"{number} {line[: READ.width]}" for number, line in enumerate(lines, first + 1))
        return "\n".join([f"{file}:{first + 1}-{first + len(lines)}", *numbered])[: READ.bytes]


def _call(tool: str, **arguments: str) -> str:
    return json.dumps({"name": tool, "arguments": arguments})


def audits(roots: Sequence[Path]) -> list[list[Session]]:
    return [[tree.session() for _ in range(SESSIONS)] for tree in map(Tree, roots) for _ in range(AUDITS)]


def prompts(session: Session, tokenize: Tokenize) -> Iterator[Seen]:
    count, reported = Count(), _HIDDEN_TOKENS
    for added in session:
        for text in added:
            count = count.plus(base_counter().message(text))
            reported += tokenize(text) + _TEMPLATE_TOKENS
        yield Seen(count, reported)


def replay(model: str, sessions: Sequence[Sequence[Seen]], agents: int) -> Iterator[Outcome]:
    """One audit with a new meter. The agents of a round all ask before any of them is answered."""
    meter, key = Meter(), ModelKey("127.0.0.1", model)
    queues = [
        [step for session in sessions[agent::agents] for step in zip((None, *session), session, strict=False)]
        for agent in range(agents)
    ]
    for turn in zip_longest(*queues):
        asked = [*filter(None, turn)]
        for earlier, prompt in asked:
            growing = meter.estimate(key, prompt.count, earlier) if earlier else None
            yield Outcome(prompt.reported, meter.replies(key), meter.estimate(key, prompt.count), growing)
        for _, prompt in asked:
            meter.learn(key, prompt.count, prompt.reported)


def figures(model: str, counted: Sequence[Sequence[Sequence[Seen]]]) -> dict[str, object]:
    """Audits have one agent and four by turns."""
    groups: dict[str, list[tuple[Estimate, int]]] = defaultdict(list)
    for number, sessions in enumerate(counted):
        for reported, replies, alone, growing in replay(model, sessions, agents=4 if number % 2 else 1):
            estimates = {
                "every_prompt_alone": alone,
                "before_any_reply": None if replies else alone,
                "after_20_replies": alone if replies >= LEARNED else None,
                "new_session_after_20_replies": alone if replies >= LEARNED and not growing else None,
                "growing_session": growing,
            }
            for name, estimate in estimates.items():
                groups[name] += [(estimate, reported)] if estimate else []
    ratios = (prompt.reported / prompt.count.total for sessions in counted for *_, prompt in sessions)
    return {"ratio": round(statistics.median(ratios), 2)} | {name: _summary(group) for name, group in groups.items()}


def _summary(group: Sequence[tuple[Estimate, int]]) -> dict[str, float]:
    return {
        "prompts": len(group),
        "covered_percent": round(100 * statistics.mean(each.upper >= real for each, real in group), 2),
        "median_error_percent": round(
            100 * statistics.median(abs(each.midpoint / real - 1) for each, real in group), 2
        ),
        "median_bound_over_real": round(statistics.median(each.upper / real for each, real in group), 2),
    }


def trees(folder: Path, tuning: bool) -> list[Path]:
    names = [name for name in libraries() if (name in TUNING_LIBRARIES) == tuning]
    packages = TUNING_PACKAGES if tuning else REPORTED_PACKAGES
    return [*(fetch(name, folder) for name in names), *(Path(sysconfig.get_path("stdlib"), name) for name in packages)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "libraries", type=Path, help="a folder outside the checkout; they are fetched into it if need be"
    )
    parser.add_argument("--tuning", action="store_true", help="use the code that the meter was tuned on; no record")
    parser.add_argument("--record", type=Path, default=CHECKOUT / "benchmarks/records/vocabularies.json")
    arguments = parser.parse_args()
    roots = trees(arguments.libraries, arguments.tuning)
    made_up = audits(roots)
    results = {}
    for model, tokenize in vocabularies().items():
        remembered = cache(tokenize)
        counted = [[[*prompts(session, remembered)] for session in audit] for audit in made_up]
        results[model] = figures(model, counted)
    setting = {
        "commit": commit(CHECKOUT),
        "python": platform.python_version(),
        "trees": [root.name for root in roots],
        "audits": len(made_up),
    }
    record = json.dumps(setting | {"vocabularies": results}, indent=2)
    print(record)
    if not arguments.tuning:
        write_atomically(arguments.record, record + "\n")


if __name__ == "__main__":
    exit_with(main)
