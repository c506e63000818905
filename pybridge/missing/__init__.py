"""Gaps: imposing them, modelling who is observed, weighting for them and imputing them."""
