"""Statistical disclosure control, for saved models and for pages alike.

The minimum cell size and the other thresholds are in `pybridge.base.disclosure_policy`.

disclosure_control  what is done to a trial before any generator is fitted to it
winsorizing         extreme values: replaced before a fit, and clipped before a summary
tails               the extrapolated tails that replace them, and the ranges that a model may keep
suppression         rare labels and small counts: merged, masked or withheld
microaggregation    margins and residuals as cells of several people
summaries           histograms, means and survival curves for pages

The disclosure risk of a synthetic table is measured in `pybridge.metrics.disclosure`.
"""
