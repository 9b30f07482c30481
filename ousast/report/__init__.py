"""What a person reads: live progress, summaries and tables."""
