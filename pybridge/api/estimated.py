"""The result of `estimate_effects`: its tables, its printed form and its page."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.analysis import wording
from pybridge.analysis.analyse import AnalysisResult
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import choose_estimator, measure_of
from pybridge.analysis.longitudinal.methods import MMRM
from pybridge.analysis.longitudinal.series import primary_label
from pybridge.analysis.margins import margin_of, margin_sentence, reported_margin
from pybridge.analysis.plan import PlanResults
from pybridge.analysis.subgroups import InteractionTest
from pybridge.analysis.tipping import TippingCurve
from pybridge.api.longitudinal import LongitudinalTables
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError
from pybridge.base.outputs import filling
from pybridge.base.results import Result, records
from pybridge.report.estimate import causal
from pybridge.report.estimate.page import sections
from pybridge.report.estimate.subgroups import interaction_lines
from pybridge.report.estimate.view import EstimateView
from pybridge.report.page import Page
from pybridge.trial.files import write_table

_SHOWN = [
    *("missing", "subgroup", "level", "arm", "visit", "estimate", "lower", "upper", "p"),
    *("p_margin", "non_inferior", "people"),
]
_DETAILS = ("p", "standard_error", "df", "missing_information", "mc_error")


class Estimate(LongitudinalTables, Result):
    """The result of `estimate_effects`: the effects, their estimand, and what each method assumes.

    Attributes
    ----------
    estimand : str
        What is estimated, in one sentence.
    estimator, measure : str
        Such as "logistic" and "odds ratio".
    alpha : float
        Of the tests and the intervals.
    seed : int
        It repeats the analysis.
    notes : tuple of Note
        What was decided along the way, and the methods that failed.

    Examples
    --------
    >>> result = pybridge.estimate_effects(pybridge.data("actg175"), missing="complete_cases")
    >>> result.estimator, result.measure
    ('logistic', 'odds ratio')
    """

    def __init__(self, results: PlanResults, alpha: float) -> None:
        self._results, self._context, self.alpha = results, results.context, alpha
        self.estimator, self._estimator = choose_estimator(self._context)
        self._measure = measure_of(self._context)
        self.measure, self.estimand = (
            self._measure.label,
            wording.estimand(self._context, results.by_method),
        )
        self.seed, self.resamples, self.notes = self._context.seed, results.resamples, results.notes

    def to_frame(self) -> pd.DataFrame:
        """The effects.

        Returns
        -------
        DataFrame
            A row per missing-data method and arm, or visit, and then per `subgroup` and `level`,
            which are blank for everyone. A ratio's `standard_error` and `mc_error` are those of its
            logarithm. Under a margin, `p_margin` is one-sided.
        """
        parts = [(name, "", "", result) for name, result in self._results.by_method.items()]
        for (name, column), found in self._results.subgroups.items():
            parts += [(name, column, *level) for level in found.levels.items()]
        return pd.DataFrame(
            {"missing": name}
            | ({"subgroup": column, "level": level} if self._results.subgroups else {})
            | {**self._row(effect), "people": effect.people, "m": result.tables}
            | ({"visit": effect.visit} if effect.visit else {})
            | ({"variance": result.longitudinal.variance} if result.longitudinal else {})
            | (result.diagnostics[k].columns() if result.diagnostics else {})
            for name, column, level, result in parts
            for k, effect in enumerate(self._effects(result, every_visit=not column))
        )

    def summary(self) -> pd.DataFrame:
        """The columns of `to_frame` that are printed."""
        table = self.to_frame()
        shown = [name for name in _SHOWN if name in table]
        if self._context.trial.schema.time_varying:
            shown.remove("arm")
        if self._longitudinal:  # which differ by the variance that is shown
            shown[shown.index("lower") : shown.index("lower")] = ["standard_error", "df"]
        if "effective_size" in table:
            table["effective_size"] = table.effective_size.round().astype(int)
        weights = [] if self.estimator == "matching" else causal.WEIGHTS
        return table[shown + [name for name in weights if name in table]]

    def interactions(self) -> pd.DataFrame:
        """The tests that the effect is the same in every level of a subgroup.

        Returns
        -------
        DataFrame
            Per method, subgroup column and arm, the F `statistic`, `df1`, `df2` and `p`.

        Examples
        --------
        >>> trial = pybridge.data("actg175")
        >>> result = pybridge.estimate_effects(trial, adjust=False, subgroup="strat")
        >>> result.interactions().df1.tolist()
        [2, 2, 2]
        """
        subgroups = self._results.subgroups.items()
        rows = [(*key, *test) for key, found in subgroups for test in found.tests]
        return pd.DataFrame(rows, columns=["missing", "subgroup", *InteractionTest._fields])

    def risks(self) -> pd.DataFrame:
        """Every arm's standardized risk.

        Returns
        -------
        DataFrame
            A row per method and arm, with a Wald interval. It is empty unless the estimator is
            risk_difference, risk_ratio or marginal_odds_ratio.

        Examples
        --------
        >>> result = pybridge.estimate_effects(pybridge.data("actg175"), estimator="risk_ratio")
        >>> result.risks().risk.round(1).tolist()
        [0.3, 0.2, 0.2, 0.2]
        """
        rows = [
            (name, risk.arm, *np.clip(risk.reported(self.alpha), 0, 1), risk.standard_error)
            for name, result in self._results.by_method.items()
            for risk in result.risks
        ]
        columns = ["missing", "arm", "risk", "lower", "upper", "standard_error"]
        return pd.DataFrame(rows, columns=columns)

    def balance(self) -> pd.DataFrame:
        """Covariate balance under a propensity-score estimator.

        Returns
        -------
        DataFrame
            Per method, arm and term, the standardized mean difference `before` and `after`. It is
            empty for other estimators.

        Examples
        --------
        >>> result = pybridge.estimate_effects(pybridge.data("lalonde"), estimator="weighting")
        >>> list(result.balance().columns)
        ['missing', 'arm', 'term', 'before', 'after']
        """
        return causal.balance_table(self._results.by_method)

    def tipping(self) -> pd.DataFrame:
        """The effects at each δ of the tipping-point analysis.

        Returns
        -------
        DataFrame
            A row per δ and arm. On the outcome, `delta` is the arm's, beside `delta_control`.
            On top of a method other than mi, `missing` names it.

        Examples
        --------
        >>> trial = pybridge.data("actg175")
        >>> result = pybridge.estimate_effects(
        ...     trial, outcome="cd496", adjust=False, m=2, tipping="cd496", deltas=[-50], seed=1
        ... )
        >>> result.tipping().delta.unique().tolist()
        [-50.0, 0.0]
        >>> list(result.tipping_points().columns)
        ['arm', 'shifted', 'below', 'above', 'nearest']
        """
        return self._by_curve(self._tipping_table)

    def tipping_points(self) -> pd.DataFrame:
        """The tipping points. See `tipping` for an example.

        Returns
        -------
        DataFrame
            Per arm and group that is shifted, the grid's nearest δ `below` and `above` 0 that
            changes the conclusion, and the `nearest` of the two as interpolated within its step.
            NaN is for none in range.
        """
        return self._by_curve(self._tipping_points)

    def assumptions(self) -> list[str]:
        """What must hold.

        Returns
        -------
        list of str
            A sentence for the model, and then one for each missing-data method.
        """
        return wording.assumptions(self._context, self._results.by_method)

    def headline(self) -> str:
        """The estimand, and how it was estimated."""
        return "\n".join([self.estimand, *self._margin_lines(), self._subtitle()])

    def paragraphs(self) -> list[list[str]]:
        """The assumptions and the tipping points, as they are printed."""
        parts = {
            "Standardized risks": [
                f"{name}: " + ", ".join(f"{r.risk:.1%} in arm {r.arm}" for r in rows.itertuples())
                for name, rows in self.risks().groupby("missing", sort=False)
            ],
            **self._longitudinal_paragraphs(),
            "Subgroups": interaction_lines(self.interactions()),
            "Assumes": self.assumptions(),
            "Tipping point": self._tipping_lines(),
        }
        return [[title, *lines] for title, lines in parts.items() if lines]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        keys = ("estimand", "estimator", "measure", "alpha", "seed")
        content = super().to_dict() | {key: getattr(self, key) for key in keys}
        content["assumptions"] = self.assumptions()
        for table in (self.balance, self.interactions, self.risks, *self._longitudinal_tables()):
            if len(rows := table()):
                content[table.__name__] = records(rows)
        if self._results.curves:
            content["tipping"] = records(self.tipping())
            content["tipping_points"] = records(self.tipping_points())
        return content

    def page(self) -> Page:
        """The report.

        Returns
        -------
        Page
            Its `save_figures` writes each plot as a file.
        """
        table, curves = self.to_frame(), self._results.curves
        if self.estimator == MMRM:  # the other visits have a section of their own
            table = table[table.visit == primary_label(self._context)]
        parts = sections(
            EstimateView(self._results, self.alpha),
            table,
            self.risks(),
            self.interactions(),
            {method: self._tipping_table(curve) for method, curve in curves.items()},
            self.tipping_points() if curves else pd.DataFrame(),
        )
        return Page("Treatment effect", self._subtitle(), parts, self.notes)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the report, and the grid behind any tipping map, at full precision.

        Returns
        -------
        dict of DataFrame
            By name. docs/reference/study-report.md lists them.

        Examples
        --------
        >>> result = pybridge.estimate_effects(pybridge.data("actg175"), missing="complete_cases")
        >>> result.tables()["arm_summaries"].people.tolist()
        [532, 522, 524, 561]
        """
        return self.page().tables() | ({"tipping": self.tipping()} if self._results.curves else {})

    @checked
    def save_tables(self, folder: str | Path) -> list[Path]:
        """Write each of `tables` as a CSV file: all of them, or none.

        Parameters
        ----------
        folder : str or Path
            It is made if need be.

        Returns
        -------
        list of Path
            The files.

        Examples
        --------
        >>> result = pybridge.estimate_effects(pybridge.data("actg175"), missing="complete_cases")
        >>> [path.name for path in result.save_tables("tables")]
        ['estimand.csv', 'arm_summaries.csv', 'effects.csv']
        """
        with filling(folder) as made:
            files = {made / f"{name}.csv": table for name, table in self.tables().items()}
            for path, table in files.items():
                write_table(table, path, self._context.trial.sources)
        return list(files)

    def save(self, path: str | Path) -> None:
        """Write the report, with its plots.

        Parameters
        ----------
        path : str or Path
            The HTML file.

        Examples
        --------
        >>> result = pybridge.estimate_effects(pybridge.data("actg175"), missing="complete_cases")
        >>> result.save("effects.html")
        """
        self.page().save(path, self._context.trial.sources)

    def _effects(self, result: AnalysisResult, every_visit: bool) -> Sequence[EffectEstimate]:
        """A result's rows. Those of the MMRM are at every visit, or else say which is primary."""
        if self.estimator != MMRM:
            return result.estimates
        if not (every_visit and result.longitudinal):
            return [one._replace(visit=primary_label(self._context)) for one in result.estimates]
        like, differences = result.estimates[0], result.longitudinal.differences
        return [one._replace(measure=like.measure, margin=like.margin) for one in differences]

    def _subtitle(self) -> str:
        source = f" from {self.resamples:,} resamples" if self.resamples else ""
        return (
            f"{self._estimator.label} on {len(self._context.trial):,} people, with "
            f"{100 * (1 - self.alpha):g}% intervals{source} "
            f"({self._context.engine.name} engine, seed {self.seed})"
        )

    def _row(self, effect: EffectEstimate) -> dict[str, Any]:
        interval = zip(("estimate", "lower", "upper"), effect.reported(self.alpha), strict=True)
        row = {"arm": effect.arm, **dict(interval)} | {k: getattr(effect, k) for k in _DETAILS}
        if effect.margin:
            shown = bool(effect.conclusion(self.alpha))
            margin = reported_margin(effect.margin, self._measure)
            row |= {"margin": margin, "p_margin": effect.test_p, "non_inferior": shown}
        return row

    def _margin_lines(self) -> list[str]:
        margin = margin_of(self._context)
        return [margin_sentence(margin, self._measure, self.alpha)] if margin else []

    def _by_curve(self, table: Callable[[TippingCurve], pd.DataFrame]) -> pd.DataFrame:
        curves = self._results.curves
        if not curves:
            raise InputError("No tipping point was asked for. Name a column as `tipping`.")
        if list(curves) == ["mi"]:
            return table(curves["mi"])
        tables = pd.concat({name: table(one) for name, one in curves.items()}, names=["missing"])
        return tables.reset_index(level=0).reset_index(drop=True)

    def _tipping_table(self, curve: TippingCurve) -> pd.DataFrame:
        table = pd.DataFrame(
            {"delta_control": in_control, "delta": delta, **self._row(effect)}
            for (in_control, delta), estimates in curve.estimates.items()
            for effect in estimates
        )
        return table if curve.per_arm else table.drop(columns="delta_control")

    def _tipping_points(self, curve: TippingCurve) -> pd.DataFrame:
        rows = [
            (effect.arm, path, *curve.tips(path, k, self.alpha), curve.nearest(path, k, self.alpha))
            for k, effect in enumerate(curve.estimates[0, 0])
            for path in curve.paths()
        ]
        return pd.DataFrame(rows, columns=["arm", "shifted", "below", "above", "nearest"])

    def _tipping_lines(self) -> list[str]:
        curves = self._results.curves.values()
        return [line for curve in curves for line in wording.tipping_lines(curve, self.alpha)]
