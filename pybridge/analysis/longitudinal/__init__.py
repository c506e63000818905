"""Longitudinal trials: the MMRM, intercurrent events, and reference-based imputation."""
