"""Cards from a scanner's results in C and C++, which running the code judges better than a vote does."""

from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.draft import CardContext, CardDraft, named
from ousast.findings.leads import Standing
from ousast.findings.results import Results


def drafts(context: CardContext) -> Iterator[CardDraft]:
    probes = context.admission.probes
    for lead in Results(probes.target, probes.board).leads(Standing.UNREVIEWED):
        if lead.needs_sanitizer and (function := context.codebase.function_at(lead.file, lead.line)):
            ask = f"A scanner reports line {lead.line} of {named(function)}: {lead.evidence}"
            show = partial(Brief.code, function=function, line=lead.line)
            yield CardDraft(function, lead.score, ask, show, line=lead.line, must_run_line=True, is_worth_a_driver=True)
