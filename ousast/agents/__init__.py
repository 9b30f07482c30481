"""The session loop and the tools that a model works with."""
