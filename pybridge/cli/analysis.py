"""The options that `estimate`, `evaluate` and `power` share."""

from typing import Annotated

from typer import Option

from pybridge.cli.options import names

Estimator = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="linear, logistic, cox; mmrm; risk_difference, risk_ratio, marginal_odds_ratio; "
        "negative_binomial, rate_ratio; proportional_odds, win_odds; weighting, "
        "weighted_regression, matching; msm, for a treatment that changes over time; or an "
        "installed one. [default: by the outcome]",
    ),
]
METHODS = (
    "complete_cases, indicator, ipw, aipw, missforest, mi, mi_indicator, mi_norm, mi_cart or "
    "mi_rf; for a score at visits mar, j2r, cr, cir, lmcf, retrieved, retrieved_by_visit or "
    "by_reason; non_responder for missing as failure; with a propensity score also mtnn, and with "
    "msm mi_past."
)
Missing = Annotated[str, Option(metavar="METHOD,...", help=METHODS)]
Outcome = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The outcome, or a visit to use instead. [default: the spec's]"),
]
Adjust = Annotated[
    str | None,
    Option(
        metavar="all|none|COLUMN,...",
        help="The baseline columns to adjust for. [default: those of the spec's analysis; else "
        "all, unless the trial is small]",
    ),
]
Responder = Annotated[
    str | None,
    Option(metavar="EXPRESSION", help='Analyse whether this holds, as in "change <= -0.5 * base".'),
]
Subgroup = Annotated[
    str | None,
    Option(
        metavar="COLUMN,...",
        help="Repeat the analysis within these baseline columns' levels, and test the interaction.",
    ),
]
Margin = Annotated[
    float | None,
    Option(
        metavar="X",
        help="Test non-inferiority against this effect: -2 if a higher difference is better, 1.3 "
        "if a lower ratio is.",
    ),
]
Better = Annotated[
    str | None,
    Option(metavar="higher|lower", help="Put the margin on the other side, whatever its sign."),
]
Exposure = Annotated[
    str | None, Option(metavar="COLUMN", help="The time at risk, for negative_binomial.")
]
Stratify = Annotated[
    str, Option(metavar="COLUMN,...", help="Baseline categories that stratify a Cox model.")
]
Alpha = Annotated[float, Option(metavar="LEVEL", help="Of the two-sided tests and the intervals.")]


def methods(text: str) -> list[str]:
    """The value of `--missing` as the API takes it. A bundled method may be spelt as MI-norm."""
    from pybridge.analysis.missing_data import MISSING_DATA_METHODS

    return [
        name if name in MISSING_DATA_METHODS else name.lower().replace("-", "_")
        for name in names(text)
    ]


def covariates(text: str) -> bool | list[str]:
    """The value of `--adjust` as the API takes it."""
    return {"all": True, "none": False}.get(text.strip(), names(text))
