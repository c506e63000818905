"""A trajectory study's main measures: similarity to the trial, and the effect where it is known."""

import pandas as pd

from pybridge.report.study.view import View

_SHOWN = {
    ("observed", "correlation_error"): "Correlation error",
    ("observed", "jensen_shannon"): "Jensen–Shannon",
    ("complete", "effect"): "Synthetic effect",
    ("full", "effect"): "Counterfactual effect",
    ("full", "rmse"): "Counterfactual RMSE",
}


class TrajectoryView(View):
    """Tables of the main measures."""

    def main_rows(self) -> pd.DataFrame:
        rows = self.summary
        return pd.concat(
            rows[(rows.comparison == comparison) & (rows.metric == metric)].assign(label=label)
            for (comparison, metric), label in _SHOWN.items()
        )
