"""Missingness diagnostics: what a column's missingness depends on (Weberpals et al. 2024).

The three groups are balance (standardized mean differences, Hotelling's T², Little's test),
prediction (a random forest's AUC and permutation importance), and association with the outcome.
The last fits outcome models, so this package lies above `analysis` and not within `missingness`.
"""
