"""Scores of linked tables: those of one record per person, and the checks between tables."""
