"""Synthetic trials by sequential synthesis: the stages, the methods and the saved model."""
