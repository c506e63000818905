"""Regression models of one column on others, with the selection of their terms."""
