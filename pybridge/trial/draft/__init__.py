"""Guessing a spec from a table, for `pybridge init`."""
