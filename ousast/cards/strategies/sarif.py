"""Cards that ask an agent to prove a scanner's or a review's lead by running it, which is surer than models' votes."""

from collections.abc import Iterator
from functools import partial

from ousast.cards.brief import Brief
from ousast.cards.directions import MARKERS_EXPLAINED
from ousast.cards.draft import Capability, CardContext, CardDraft, Drafter, named
from ousast.findings.results import Results
from ousast.source.caps import clip
from ousast.source.leads.lead import LeadStatus

_LONGEST_REVIEW = 400


def _from_scanners(context: CardContext) -> Iterator[CardDraft]:
    probes = context.probes
    for lead in Results(probes.target, probes.board).leads(LeadStatus.UNREVIEWED):
        if lead.needs_sanitizer and (function := context.codebase.function_at(lead.file, lead.line)):
            ask = f"A scanner reports line {lead.line} of {named(function)}: {lead.evidence}"
            show = partial(Brief.code, function=function, line=lead.line)
            yield CardDraft(
                function, lead.score, ask, show, line=lead.line, must_run_line=True, has_strong_evidence=True
            )


def _from_reviews(context: CardContext) -> Iterator[CardDraft]:
    functions = {(one.name, one.file): one for one in reversed(context.language_code.routines)}
    for lead in context.reviewed:
        if function := functions.get((lead.function, lead.file)):
            review = clip(lead.why, _LONGEST_REVIEW)
            ask = f"A review calls line {lead.line} {lead.kind}: {review}\nProve it. {MARKERS_EXPLAINED}"
            show = partial(Brief.lone_function, function=function)
            yield CardDraft(function, lead.score, ask, show, kind=lead.kind, stands_alone=True)


DRAFTERS = (
    Drafter(_from_scanners, (Capability.SANITIZERS,), open_cards=12, ignores_findings=True),
    Drafter(_from_reviews, (Capability.ORACLE,), open_cards=48, is_live=True),
)
