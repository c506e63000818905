"""The titles of scores, and the labels of what they are about."""

import re
from collections.abc import Iterable

from pybridge.metrics.profile import Profile
from pybridge.metrics.score import ALL, GradedScore

TITLES = {
    "effect_difference": "Difference in effect, in real SEs",
    "residual_sd_ratio": "Residual SD over the real one",
    "mean_shift": "Shift of the mean, in real SDs",
    "sd_ratio": "SD over the real one",
    "arm_sd_ratio": "SD within an arm, over the real one",
    "change_sd_ratio": "SD of change, over the real one",
    "arm_difference": "Correlation with the arm",
    "nonlinear_dependence": "Non-linear dependence",
    "effect_modification": "Difference between arms in a correlation",
    "multiple_correlation": "Correlation with its prediction from the rest",
    "survival_share": "Share without the event",
    "off_commonest": "Values other than the commonest",
    "distinct_values": "Distinct values, over the real number",
    "distinct_rows": "Distinct rows, over the real number",
    "whole_numbers": "Share of whole numbers",
    "lost_label": "Real share of a label that is gone",
    "new_labels": "Labels that no real person has",
    "detection_importance": "Use by the classifier",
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
    "broken_rule": "Breaks a rule",
    "out_of_bounds": "Out of bounds",
    "negative": "Negative, as no real value is",
    "off_precision": "More decimals than the real values",
    "unseen_combination": "Together as in no real person",
    "far_out": "Far beyond every real value",
    "real_ids": "Real ids",
    "unnamed_column": "Distinct values per person, in a column not named",
    "unscored_rows": "Rows that were left out of every test",
    "rare_label": "Labels of one real person",
    "extreme_value": "Extreme values of real people",
    "linked_rows": "Rows that link to one real person",
    "singling_out_risk": "Singling out",
    "linkability_risk": "Linkability",
    "inference_risk": "Attribute inference",
    "membership_risk": "Membership inference",
    "copied_rows": "Rows equal to a real row",
    "copied_unique_rows": "Rows equal to one person's alone",
    "matched_rows": "Rows matched one to one",
    "unique_values": "Values that one real person has",
    "nearest_distance": "Median distance to the nearest real row",
    "close_rows": "Rows very near a real row",
    "holdout_share": "Rows nearer the real table than the holdout",
    "missing_table": "A table is missing",
    "missing_column": "A column is missing",
    "unreadable_column": "A column has cells of another type",
    "orphan_rows": "Rows without a person",
    "repeated_keys": "Rows that repeat a key",
    "broken_link": "Breaks a rule of the linked tables",
    "filled_columns": "Columns with values, of those that have real ones",
    "empty_column": "Real people with a value in a column that is empty",
    "event_rate": "Rate of events over the real one",
    "event_share": "People with an event",
    "visit_mean_shift": "Shift of the mean at a visit, in real SDs",
    "visit_sd_ratio": "SD at a visit over the real one",
    "copied_histories": "People whose rows in a table equal one real person's",
    "copied_table_rows": "Rows of a table that equal one real person's",
    "linked_table_rows": "Rows of the people's table that link to one real person",
}
RULES = (
    "cannot_exist",
    "broken_rule",
    "out_of_bounds",
    "negative",
    "off_precision",
    "unseen_combination",
    "far_out",
)
RISKS = ("singling_out_risk", "linkability_risk", "inference_risk", "membership_risk")
DISCLOSURE = (
    *RISKS,
    "real_ids",
    "unnamed_column",
    "unscored_rows",
    "rare_label",
    "extreme_value",
    "linked_rows",
    "copied_rows",
    "copied_unique_rows",
    "matched_rows",
    "copied_histories",
    "copied_table_rows",
    "linked_table_rows",
    "unique_values",
    "nearest_distance",
    "close_rows",
    "holdout_share",
)


def title(metric: str) -> str:
    """A metric in words."""
    return TITLES.get(metric, metric.replace("_", " ").capitalize())


def with_labels(real: Profile, text: str, variables: Iterable[int]) -> str:
    """A text with the names of these variables replaced by their labels."""
    labels = {real.schema.variables[j].name: real.labels[j] for j in variables}
    names = sorted((name for name in labels if labels[name] != name), key=len, reverse=True)
    pattern = rf"(?<![\w@.])(?:{'|'.join(map(re.escape, names))})(?![\w@]|\.\w)"
    return re.sub(pattern, lambda found: labels[found[0]], text) if names else text


def subject_label(real: Profile, score: GradedScore) -> str:
    """What a score is about, by its variables' labels."""
    if len(score.involves) == 2 and score.variable == ":".join(real.names(score.involves)):
        return " and ".join(real.labels[j] for j in score.involves)
    return with_labels(real, score.variable, score.involves)


def score_label(real: Profile, score: GradedScore) -> str:
    """A score's metric and subject in words."""
    about = "" if score.variable == ALL else f" ({subject_label(real, score)})"
    before_gaps = ", before gaps" if score.comparison == "complete" else ""
    return title(score.metric) + about + before_gaps
