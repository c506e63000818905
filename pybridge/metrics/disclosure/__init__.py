"""Disclosure risk: whether the synthetic table reveals real participants."""
