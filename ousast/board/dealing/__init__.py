"""Writes the cards: a source for each strategy, and what they share."""
