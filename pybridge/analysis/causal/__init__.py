"""Observational data: propensity scores and marginal structural models."""
