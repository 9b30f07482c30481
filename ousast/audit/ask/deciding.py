"""The mode `decide` of `ousast ask`: a model answers a question from the findings and code that the question names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from ousast.agents.model_run import Receipt
from ousast.audit.ask.questions import run_questions
from ousast.board import open_board
from ousast.errors import UsageError
from ousast.findings.finding import Finding
from ousast.findings.results import Results
from ousast.models.billing import Ceiling
from ousast.models.config import Config
from ousast.models.jobs import ModelJob
from ousast.models.routing import Routes, route
from ousast.report.findings import findings_text
from ousast.source.caps import Caps, Page, clip
from ousast.source.facts import Function
from ousast.source.index import Index
from ousast.source.tools import reading
from ousast.text import Say
from ousast.workspace import Target

UNDER_TOKENS = 30_000

_BOARD = "the board"
_ROOM = Caps(lines=1000, bytes=16_000, width=400, tokens=7_000)
"""The size limit for all the summaries in the prompt together.

The budget reserves one token for each byte of a prompt. The question and the reply must fit in `UNDER_TOKENS` too.
"""
_MOST_NAMED = 6
_CALLERS = 4
_LINES_ABOVE_A_CALL = 6
_UNNAMED_FINDINGS = 3
_CUT = "[cut]"
_FIELDS = ("status", "severity", "cwe", "reason", "frames", "evidence", "why", "review_why", "decision", "decision_why")
_WORD = r"\w+(?:(?:::|[./:-])\w+)*"
_SPELLED_AS_CODE = r"[_./:\d]|[a-z][A-Z]"
_SHORTEST_PLAIN_NAME = 4


class Judgment(NamedTuple):
    answer: str | None
    shown: list[str]
    """The titles of the summaries that the model was shown."""
    receipt: Receipt


def deciding_routes(config: Config, model: str, asked: Ceiling) -> Routes:
    """Return the model and the budget for a question.

    The user may set a lower limit than `UNDER_TOKENS`, not a higher.
    """
    tokens = UNDER_TOKENS - 1 if asked.tokens is None else min(asked.tokens, UNDER_TOKENS - 1)
    return route(config, model, asked._replace(tokens=tokens), [ModelJob.DECIDE])


def decide(target: Target, question: str, routes: Routes, say: Say) -> Judgment:
    shown, answers = _summaries(target, Results(target, open_board(target)), question), list[str]()
    text = "\n\n".join([*(f"== {title}\n{summary}" for title, summary in shown.items()), f"Question: {question}"])
    receipt = run_questions(target, routes, ModelJob.DECIDE, lambda ask: answers.append(ask(text)), say)
    return Judgment(next(iter(answers), None), list(shown), receipt)


def named_findings(results: Results, text: str) -> list[Finding]:
    """Return the findings and leads that the text names by an id, or by the start of an id."""
    findings = {}
    for word in dict.fromkeys(re.findall(r"\b[0-9a-f]{4,}\b", text.lower())):
        with suppress(UsageError):
            finding = results.with_id(word)
            findings[finding.id] = finding
    return list(findings.values())


def _summaries(target: Target, results: Results, question: str) -> dict[str, str]:
    """Return the prompt's sections by title: the findings and code in the question, their callers, and all findings."""
    with closing(Index(target)) as index:
        index.refresh()
        findings = named_findings(results, question)[:_MOST_NAMED]
        code = list(islice(_named_code(target, index, question), _MOST_NAMED))
        if not findings and not code:
            findings = results.open_findings[:_UNNAMED_FINDINGS]
        sections = {finding.id: _facts(results, finding) for finding in findings}
        functions = [function for ref, _ in code for function in index.definitions(ref)[:1]]
        for finding in findings:
            if finding.file and finding.line:
                place = f"{finding.file}:{finding.line}"
                code += _read_code(target, place)
                functions += filter(None, [index.function_at(finding.file, finding.line)])
        # A finding and a name may lead to the same function, which is shown only once.
        sections |= {ref: text for text, ref in {text: ref for ref, text in code}.items()}
        for function in dict.fromkeys(functions):
            if callers := _callers(target, index, function):
                sections[f"callers of {function.name}"] = callers
    return _fitted(sections | {_BOARD: "\n".join(findings_text(results, in_full=False))})


def _named_code(target: Target, index: Index, question: str) -> Iterator[tuple[str, str]]:
    """Yield each name in the question that refers to code, with that code.

    Words that look like code come first, since a plain word may be a function's name by chance.
    """

    def is_code(word: str) -> bool:
        return bool(re.search(_SPELLED_AS_CODE, word)) or f"`{word}" in question or f"{word}(" in question

    names = set(index.names())
    words = [word for word in dict.fromkeys(re.findall(_WORD, question)) if word in names or not word.isidentifier()]
    for word in sorted(words, key=is_code, reverse=True):
        if is_code(word) or (word in names and len(word) >= _SHORTEST_PLAIN_NAME):
            yield from _read_code(target, word)


def _read_code(target: Target, ref: str) -> Sequence[tuple[str, str]]:
    """Return `[(ref, code)]` for the name of a function or a place in a file, or `[]` if it cannot be read."""
    try:
        return [(ref, reading.read(target, ref))]
    except UsageError:
        return []


def _facts(results: Results, finding: Finding) -> str:
    fields = results.fields_of(finding)
    return "\n".join([finding.title, *(f"{name}: {fields[name]}" for name in _FIELDS if fields.get(name))])


def _callers(target: Target, index: Index, function: Function) -> str:
    calls = index.callers(function)
    shown = [
        f"In {caller.name}, "
        + reading.excerpt(target, caller.file, max(caller.first_line, line - _LINES_ABOVE_A_CALL), line)
        for caller, _, line in calls[:_CALLERS]
    ]
    if len(calls) > _CALLERS:
        shown.append(f"[{len(calls) - _CALLERS} more calls]")
    return "\n".join(shown)


def _fitted(sections: Mapping[str, str]) -> dict[str, str]:
    """Cut the prompt's sections to fit `_ROOM`. Each gets an equal share, and long ones get what short ones leave."""
    fitted, left = dict(sections), _ROOM.bytes
    for done, title in enumerate(sorted(sections, key=lambda title: len(sections[title]))):
        share = left // (len(sections) - done)
        page = Page(_ROOM._replace(bytes=share, tokens=_ROOM.tokens * share // _ROOM.bytes), _CUT)
        fitted[title] = page.filled(([clip(line, _ROOM.width)] for line in sections[title].split("\n")), _CUT)
        left -= len(fitted[title].encode())
    return fitted
