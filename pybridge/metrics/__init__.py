"""Evaluation of a synthetic trial against the real one.

`similarity` (fidelity), `utility`, `validity` and `disclosure` hold the scores, `assessment` runs
them all, and `verdict` draws the conclusions. `descriptive` has what reports draw. These share the
other modules.
"""
