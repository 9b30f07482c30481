"""OpenAI's Chat Completions API, and the servers that copy it."""
