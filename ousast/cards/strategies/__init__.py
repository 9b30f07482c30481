"""Each module here drafts the cards of one strategy."""
