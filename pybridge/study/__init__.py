"""Simulation studies: a source × a mechanism × methods × measures, repeated.

A kind of study is one module that subclasses `design.Study`, and a line in `kinds`. The runner,
the store, the summaries and the report serve every kind.
"""
