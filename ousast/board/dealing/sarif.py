"""Cards from a scanner's results in C and C++, which running the code judges better than a vote does."""

from collections.abc import Iterator
from functools import partial

from ousast.board.dealing.brief import Brief
from ousast.board.dealing.prospect import Prospect, Scene, named
from ousast.board.leads import Standing
from ousast.board.results import Results


def prospects(scene: Scene) -> Iterator[Prospect]:
    probes = scene.admission.probes
    for lead in Results(probes.target, probes.board).leads(Standing.UNREVIEWED):
        if lead.needs_sanitizer and (function := scene.codebase.function_at(lead.file, lead.line)):
            ask = f"A scanner reports line {lead.line} of {named(function)}: {lead.evidence}"
            show = partial(Brief.code, function=function, line=lead.line)
            yield Prospect(function, lead.score, ask, show, line=lead.line, must_run_line=True, is_worth_a_driver=True)
