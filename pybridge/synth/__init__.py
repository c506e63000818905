"""Synthetic trials: the baseline, the stages, the methods and the saved model."""
