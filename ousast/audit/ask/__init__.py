"""The scale gate: a request gets the smallest mode that can serve it."""
