"""Similarity (fidelity): how close the synthetic table's distribution is to the real one's."""
