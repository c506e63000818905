"""Utility: whether analyses of the synthetic trial give the real trial's results."""
