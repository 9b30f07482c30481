"""TEMPORARY: its importers move to `manual_claims`, and this file is then deleted."""

from ousast.cards.manual_claims import recent as recent  # TEMPORARY
