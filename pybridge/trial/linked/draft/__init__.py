"""Drafting the spec of linked tables: their structure, then their columns, then their analyses."""
