"""Probes on behalf of a card, and notes whether the card's code was reached."""

from collections.abc import Sequence

from ousast.cards.cards import Card
from ousast.cards.closing import Closings
from ousast.findings.probes import ProbeRequest, ProbeService
from ousast.findings.verdict import Verdict


def probe_for_card(
    probes: ProbeService, inputs: Sequence[bytes], request: ProbeRequest, card: Card | None
) -> list[Verdict]:
    if not card:
        return probes.probe(inputs, request)
    request = request._replace(card=card.id, watch=card.function)
    verdicts = probes.probe(inputs, request)
    is_measured = request.want == card.aim and any(one.reached is not None for one in verdicts)
    if any(one.reached for one in verdicts) if is_measured else probes.reaches(card.aim, inputs, request):
        Closings(probes.board).note_reached(card)
    return verdicts
