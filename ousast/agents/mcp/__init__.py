"""Serves the tools over the Model Context Protocol, to agent CLIs and to a user's own agent. Start at `protocol`."""
