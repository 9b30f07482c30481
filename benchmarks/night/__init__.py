"""A seeded night of faults through the real `bin/audit`, checked against the provider's own bill."""
