"""Descriptive statistics of the real and the synthetic table, as reports draw them.

All are under disclosure control, of the synthetic table too, since it may be a copy.
"""
