"""Agent CLIs as backends: the CLI talks to the model, and every tool call comes back to the coordinator."""
