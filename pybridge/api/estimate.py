"""Each arm's effect against control, under one missing-data method or several."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.analysis import wording
from pybridge.analysis.analyse import AnalysisResult
from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimates import EffectEstimate
from pybridge.analysis.estimators import ESTIMATORS, choose_estimator, default_methods, measure_of
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, MMRM
from pybridge.analysis.longitudinal.series import primary_label
from pybridge.analysis.margins import margin_of, margin_sentence, reported_margin
from pybridge.analysis.plan import PlanResults, run_plan
from pybridge.analysis.subgroups import InteractionTest
from pybridge.analysis.tipping import TippingCurve
from pybridge.api.longitudinal import LongitudinalTables, longitudinal_settings
from pybridge.base.arguments import checked
from pybridge.base.documents import convert
from pybridge.base.errors import InputError
from pybridge.base.outputs import filling
from pybridge.base.registry import name_of
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.imputation.imputers import Imputers, choose_imputers
from pybridge.report import causal
from pybridge.report.estimate.page import sections
from pybridge.report.estimate.subgroups import interaction_lines
from pybridge.report.estimate.view import EstimateView
from pybridge.report.page import Page
from pybridge.trial.files import write_table
from pybridge.trial.trial import Trial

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
            By name. docs/study-report.md lists them.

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
            row |= {"margin": self._margin(), "p_margin": effect.test_p, "non_inferior": shown}
        return row

    def _margin(self) -> float | None:
        margin = margin_of(self._context)
        return reported_margin(margin, self._measure) if margin else None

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


@checked
def estimate_effects(
    trial: Trial,
    *,
    estimator: str | Callable[..., Any] | None = None,
    missing: str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None = None,
    outcome: str | None = None,
    adjust: bool | str | Sequence[str] | None = None,
    responder: str | None = None,
    subgroup: str | Sequence[str] | None = None,
    margin: float | None = None,
    better: str | None = None,
    exposure: str | None = None,
    stratify: str | Sequence[str] = (),
    visits: Sequence[str] = (),
    average: bool | Sequence[str | int | float] = False,
    change: bool | str = False,
    by_visit: bool | str | Sequence[str] = True,
    covariance: str | Sequence[str] = (),
    covariance_by_arm: bool = False,
    reml: bool = True,
    variance: str | None = None,
    ls_weights: str | None = None,
    inference: str | None = None,
    draws: int | None = None,
    resample_within: str | Sequence[str] = (),
    auxiliary: bool = True,
    use_outcome: bool = True,
    m: int | None = None,
    iterations: int | None = None,
    imputers: Imputers = None,
    tipping: str | None = None,
    deltas: Sequence[float] | None = None,
    bootstrap: int | None = None,
    loss_weights: Sequence[float] | None = None,
    alpha: float = 0.05,
    engine: str = "python",
    seed: int | None = None,
) -> Estimate:
    """Estimate each arm's effect against control.

    See docs/estimate.md, docs/longitudinal.md and docs/causal.md.

    Parameters
    ----------
    trial : Trial
        The trial, with its missing values.
    estimator : str or callable, optional
        linear, logistic or cox, by default as suits the outcome; risk_difference, risk_ratio or
        marginal_odds_ratio; negative_binomial or rate_ratio; proportional_odds or win_odds;
        weighting, weighted_regression or matching; msm; mmrm; or your own, as a name or a function.
    missing : str or callable, or a list of them, optional
        The missing-data methods: complete_cases, indicator, ipw, missforest, mi, mi_indicator,
        mi_norm, mi_cart, mi_rf, non_responder, or your own. A propensity score also takes mtnn,
        and msm mi_past. A score at visits takes mar, j2r, cr, cir, lmcf, retrieved,
        retrieved_by_visit and by_reason. The default is by_reason if the spec's [estimand] departs
        from MAR, else mar for mmrm, and else mi.
    outcome : str, optional
        The outcome or a visit. The default is the spec's outcome.
    adjust : bool, str or list of str, optional
        True for every baseline column, False for none, or their names. The default is that of the
        spec's [analysis]; without one it is all, or only the outcome's own baseline in a
        randomized trial too small for that.
    responder : str, optional
        A condition, such as ``"change <= -0.5 * base"``. The endpoint is whether it holds.
    subgroup : str or list of str, optional
        Baseline columns within whose levels the analysis is repeated, each with an interaction
        test. The default is the `subgroups` of the spec's [analysis].
    margin : float, optional
        Test non-inferiority against this effect: -2 if a higher difference is better, 1.3 if a
        lower ratio is.
    better : {"higher", "lower"}, optional
        Which effects are better. The margin is then put on the other side, whatever its sign.
    exposure : str, optional
        The column of the time at risk, for negative_binomial.
    stratify : str or list of str, optional
        Baseline categories whose levels have their own baseline hazard, for cox.
    visits : list of str, optional
        The repeated measure's columns. By default those that are named like the outcome.
    average : bool or list, optional
        The primary outcome is the mean of all visits, or of these.
    change : bool or str, optional
        Analyse the change from baseline. A name says which column that is.
    by_visit : bool, str or list of str
        The covariates whose slopes vary by visit in the MMRM: all, none, or these.
    covariance : str or list of str, optional
        The structures to try. By default us, toeph, ar1h, csh, toep, ar1 and cs, in that order.
    covariance_by_arm : bool
        Whether each arm has a covariance of its own.
    reml : bool
        False fits by maximum likelihood.
    variance : {"kr", "kr_linear", "satterthwaite", "sandwich"}, optional
        Of mmrm. By default Kenward-Roger's, or the sandwich where the first structure failed.
    ls_weights : {"equal", "proportional", "standardized"}, optional
        Of the LS means. By default equal in an MMRM, and standardized after imputation.
    inference : {"jackknife", "bootstrap", "anchored", "rubin", "bayes"}, optional
        Of reference-based imputation. By default the jackknife, or rubin for responders.
    draws : int, optional
        Its random imputations or bootstrap resamples, by default 1,000.
    resample_within : str or list of str, optional
        Baseline categories within which it resamples, as it does within arms.
    auxiliary : bool
        Whether weights and imputations also draw on the columns outside the model.
    use_outcome : bool
        Whether they draw on the outcome and the visits.
    m : int, optional
        The number of imputations: by default the percentage of incomplete cases, and at least 20.
    iterations : int, optional
        Of the chained equations. By default 10, or 1 where only one column is incomplete.
    imputers : str, callable or dict, optional
        The imputation method, for all columns or by column, as in `impute`.
    tipping : str, optional
        A column whose imputed values are shifted by δ, for a tipping-point analysis.
    deltas : list of float, optional
        The values of δ. By default 21, which reach past the tipping points or to ±2.5 SD.
    bootstrap : int, optional
        The number of resamples behind the intervals: by default 500 for msm, and otherwise none.
    loss_weights : list of three floats, optional
        Of mtnn: for the covariates, the arm and the missingness indicators.
    alpha : float
        Of the two-sided tests and the intervals.
    engine : {"python", "r"}
        What fits and imputes.
    seed : int, optional
        By default a new one is drawn, and kept on the result.

    Returns
    -------
    Estimate
        The effects under each method that did not fail.

    Examples
    --------
    >>> trial = pybridge.data("actg175")
    >>> result = pybridge.estimate_effects(
    ...     trial, outcome="cd496", adjust="cd40", missing=["complete_cases", "mi"], m=5, seed=1
    ... )
    >>> result.to_frame().groupby("missing").people.first().to_dict()
    {'complete_cases': 1342, 'mi': 2139}
    """
    longitudinal = longitudinal_settings(locals())
    methods = [missing] if isinstance(missing, str) or callable(missing) else list(missing or ())
    if not (methods or missing is None) or not 0 < alpha < 1:
        raise InputError("Give at least one missing-data method, and an alpha between 0 and 1.")
    if isinstance(estimator, str):
        estimator = estimator if estimator in ESTIMATORS else estimator.lower().replace("-", "_")
    choose_imputers(trial.schema.variables, imputers)
    if adjust is None:
        adjust = trial.schema.analysis.adjust
    if subgroup is None:
        subgroup = () if trial.schema.time_varying else trial.schema.analysis.subgroups
    settings = {
        "estimator": estimator and name_of(estimator),
        "outcome": outcome,
        "adjust": [adjust] if isinstance(adjust, str) else adjust is None or adjust,
        "responder": responder,
        "subgroups": [subgroup] if isinstance(subgroup, str) else list(subgroup),
        "margin": None if margin is None else float(margin),
        "better": better,
        "exposure": exposure,
        "stratify": [stratify] if isinstance(stratify, str) else list(stratify),
        "auxiliary": auxiliary,
        "use_outcome": use_outcome,
        "m": m,
        **({} if iterations is None else {"iterations": iterations, "every_iteration": True}),
        "imputers": imputers,
        "loss_weights": None if loss_weights is None else list(loss_weights),
    }
    options = convert(settings | longitudinal, AnalysisOptions, "estimate")
    functions = _by_name([part for part in (estimator, *methods) if part is not None])
    context = AnalysisContext(trial, options, get_engine(engine), settle(seed), functions)
    names = list(dict.fromkeys(map(name_of, methods))) or default_methods(context)
    if tipping or {*names} - {*IMPUTATIONS}:  # an MMRM and its imputations use no rule
        context = AnalysisContext(
            trial.with_found_rules(), options, context.engine, context.seed, functions
        )
    results = run_plan(context, names, adjust is None, bootstrap, tipping, deltas, alpha)
    return Estimate(results, alpha)


def _by_name(parts: Sequence[str | Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """The parts that were passed as functions. A result tells them apart by their names."""
    named = {name_of(part): part for part in parts}
    for part in parts:
        if named[name_of(part)] != part:
            raise InputError(
                f"Two of the estimator and methods are called {name_of(part)!r}. Rename one."
            )
    return {name: part for name, part in named.items() if not isinstance(part, str)}
