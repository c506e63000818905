"""What each score is called where people read it."""

from pybridge.metrics.score import ALL, Reading

TITLES = {
    "ks_complement": "Distribution, 1 − KS",
    "tvd_complement": "Distribution, 1 − TVD",
    "spearman_score": "Spearman score",
    "pearson_score": "Pearson score",
    "association_score": "Association score",
    "contingency_score": "Contingency score",
    "pca_variance_share": "Share of variance",
    "missing_proportion": "Share missing",
    "pattern_score": "Patterns of gaps",
    "gap_dependence_score": "What gaps depend on",
    "dropout_score": "Gaps after the last value",
    "broken_dropout": "Return after a missed visit",
    "xgboost_complement": "XGBoost, one minus",
    "knn_complement": "KNN, one minus",
    "detection_auc": "Detection AUC",
    "arm_auc": "Arm from baseline, AUC",
    "arm_imbalance": "Imbalance between arms",
    "interval_overlap": "Overlap of effect intervals",
    "impossible_rows": "Rows with an impossible value",
    "cannot_exist": "A value where none can exist",
    "breaks_relation": "Breaks its exact relation to other columns",
    "out_of_bounds": "Out of bounds",
    "negative": "Negative, as no real value is",
    "out_of_order": "Earlier than the date it follows",
    "off_precision": "More decimals than the real values",
    "copied_rows": "Rows equal to a real row",
    "copied_unique_rows": "Rows equal to one person's alone",
    "matched_rows": "Rows matched one to one",
    "unique_values": "Values that one real person has",
    "nearest_distance": "Median distance to the nearest real row",
    "close_rows": "Rows very near a real row",
    "holdout_share": "Rows nearer the real table than the holdout",
}
RULES = (
    "cannot_exist",
    "breaks_relation",
    "out_of_bounds",
    "negative",
    "out_of_order",
    "off_precision",
)
DISCLOSURE = (
    "copied_rows",
    "copied_unique_rows",
    "matched_rows",
    "unique_values",
    "nearest_distance",
    "close_rows",
    "holdout_share",
)


def title(metric: str) -> str:
    """A metric in words."""
    return TITLES.get(metric, metric.replace("_", " ").capitalize())


def described(reading: Reading) -> str:
    """A reading's metric and subject in words."""
    subject = "" if reading.variable == ALL else f" ({reading.variable})"
    before_gaps = ", before gaps" if reading.comparison == "complete" else ""
    return title(reading.metric) + subject + before_gaps
