"""Each arm's effect against control, under one missing-data method or several."""

from collections.abc import Callable, Sequence
from typing import Any

from pybridge.analysis.context import AnalysisContext, AnalysisOptions
from pybridge.analysis.estimators import ESTIMATORS, default_methods
from pybridge.analysis.longitudinal.methods import IMPUTATIONS
from pybridge.analysis.plan import run_plan
from pybridge.api.estimated import Estimate
from pybridge.api.longitudinal import longitudinal_settings
from pybridge.base.arguments import checked
from pybridge.base.documents import convert
from pybridge.base.errors import InputError
from pybridge.base.registry import name_of
from pybridge.base.seeds import settle
from pybridge.engines import get_engine
from pybridge.imputation.imputers import Imputers, choose_imputers
from pybridge.trial.trial import Trial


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

    See docs/reference/estimate.md, docs/reference/longitudinal.md and docs/reference/causal.md.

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
    variance : {"kr", "kr_linear", "satterthwaite", "cr2", "sandwich"}, optional
        Of mmrm. By default Kenward-Roger's, or cr2 where the first structure failed.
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
    options = convert(settings | longitudinal, AnalysisOptions, "estimate").as_planned(trial.schema)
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
