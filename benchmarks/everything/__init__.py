"""Times every command and every agent tool, on a small tree and a million lines, with and without history."""
