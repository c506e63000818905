"""Validity: whether the synthetic values could occur in the real trial."""
