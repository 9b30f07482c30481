"""The review funnel: triage, hunts and votes for what no sanitizer sees, and the engine that orders them."""
