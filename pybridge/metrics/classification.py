"""Measures of a binary classifier: the area under the ROC curve, and confusion rates."""

import numpy as np

from pybridge.analysis.ranks import share_below

RATES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")


def roc_auc(positive: np.ndarray, scores: np.ndarray) -> float:
    """The AUC, as Mann and Whitney's statistic: ties count as half."""
    # Not sklearn's: 0.02 ms for its 0.8 ms, and `diagnose` is spared 0.4 s of import.
    return float(share_below(np.sort(scores[~positive]), scores[positive]).mean())


def confusion_rates(positive: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The `RATES` of predicted classes, with NaN for one whose denominator is 0."""
    # Not sklearn's: its 1.2 ms per classifier would add a tenth to the published study's scores.
    tn, fp, fn, tp = np.bincount(2 * positive + predicted, minlength=4)
    with np.errstate(invalid="ignore"):
        accuracy, precision = (tp + tn) / len(predicted), tp / (tp + fp)
        recall, specificity, f1 = tp / (tp + fn), tn / (tn + fp), 2 * tp / (2 * tp + fp + fn)
    return np.array([accuracy, (recall + specificity) / 2, precision, recall, f1])
