"""The decision engine: it learns from ground truth which candidates deserve a hunt first."""
