"""What is known about a target: cards, tried inputs, findings and the rejected index."""
