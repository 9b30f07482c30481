"""TEMPORARY: its importers move to `closing`, and this file is then deleted."""

from ousast.cards.closing import probe_for_card as probe_for_card  # TEMPORARY
