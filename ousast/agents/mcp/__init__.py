"""The tools over the Model Context Protocol, for agent CLIs and for a person's own agent."""
