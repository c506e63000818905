"""Power, type I error, bias and coverage by sample size, under a model's own dropout."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybridge.analysis.estimators import ESTIMATORS
from pybridge.analysis.missing_data import MISSING_DATA_METHODS
from pybridge.api.longitudinal import longitudinal_settings
from pybridge.base.arguments import checked
from pybridge.base.documents import convert, without_numpy
from pybridge.base.errors import InputError
from pybridge.base.registry import name_of
from pybridge.base.results import Result, records
from pybridge.base.seeds import settle
from pybridge.report.page import Page
from pybridge.report.study.power import power_headline, power_page, printed_table
from pybridge.study.kinds.power import DEFAULT_MISSING, PowerStudy
from pybridge.study.power import TARGET, OperatingCharacteristics, run_power
from pybridge.study.registered import registering
from pybridge.study.summaries import StudyResults
from pybridge.synth.model import Model
from pybridge.synth.stages.stage import STAGES

Part = str | Callable[..., Any]  # a name, or a function as `estimate_effects` takes one


class PowerResult(Result):
    """The operating characteristics of each analysis at each sample size, from `power`.

    Attributes
    ----------
    estimand, measure : str
        What is estimated, and its effect measure, in words.
    alpha, target : float
        The two-sided level, and the power for which `sizes` gives a sample size.
    replicates, seed : int
        The simulated trials per size, and the seed that repeats them.
    engine : str
        "python" or "r".

    Examples
    --------
    >>> frame = pd.DataFrame({"arm": [0, 1] * 50, "y": np.sin(range(100)) + [0, 0.5] * 50})
    >>> model = pybridge.fit(pybridge.Trial(frame, arm="arm", outcome="y"), seed=1)
    >>> result = pybridge.power(model, [20, 200], missing="no_gaps", replicates=10, seed=1, jobs=1)
    >>> bool(20 < result.sizes().rows[0] < 200)
    True
    """

    def __init__(
        self, results: StudyResults, target: float, sources: tuple[Path, ...] = ()
    ) -> None:
        self._found = found = OperatingCharacteristics(results, target)
        self.target, self.sources, self.notes = target, sources, found.notes
        self.alpha, self.engine = found.alpha, found.engine
        self.seed, self.replicates = found.seed, found.replicates
        self.estimand, self.measure = found.estimand, found.measure.label

    def to_frame(self) -> pd.DataFrame:
        """A row per arm, method and size. Each `_mc` column is a Monte Carlo error."""
        return self._found.table.copy()

    def summary(self) -> pd.DataFrame:
        return printed_table(self._found.table)

    def sizes(self) -> pd.DataFrame:
        """The sample size for the target power.

        Returns
        -------
        DataFrame
            Per `arm` and `missing` method, the `rows`: people in all arms. It is NaN unless one
            size tried falls short and a larger one does not.
        """
        return self._found.sizes()[["arm", "missing", "rows"]]

    def textbook(self) -> pd.DataFrame:
        """The sample size by a textbook formula, from the SD or event rates that were simulated.

        Returns
        -------
        DataFrame
            A row per arm. `rows` is for no dropout, and `rows_with_missing` is that over the share
            who have an outcome.
        """
        return self._found.textbook.copy()

    def headline(self) -> str:
        return "\n".join(power_headline(self._found))

    def to_dict(self) -> dict[str, Any]:
        settings = {key: getattr(self, key) for key in ("seed", "replicates", "measure", "target")}
        tables = {"sizes": records(self.sizes()), "textbook": records(self._found.textbook)}
        return super().to_dict() | settings | tables

    def page(self) -> Page:
        """The page, whose `save_figures` writes each plot as a file."""
        return power_page(self._found)

    def save(self, path: str | Path) -> None:
        """Write the page, with its plots.

        Parameters
        ----------
        path : str or Path
            A file whose name ends in .html.
        """
        self.page().save(path, self.sources)


@checked
def power(
    model: Model,
    rows: int | Sequence[int] | np.ndarray,
    *,
    missing: Part | Sequence[Part] = DEFAULT_MISSING,
    estimator: Part | None = None,
    outcome: str | None = None,
    adjust: bool | str | Sequence[str] | None = None,
    responder: str | None = None,
    subgroup: str | Sequence[str] | None = None,
    margin: float | None = None,
    better: str | None = None,
    exposure: str | None = None,
    stratify: str | Sequence[str] | None = None,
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
    auxiliary: bool | None = None,
    use_outcome: bool | None = None,
    m: int | None = None,
    iterations: int | None = None,
    imputers: str | Mapping[str, str] | None = None,
    loss_weights: Sequence[float] | None = None,
    what_if: Mapping[str, Any] | None = None,
    replicates: int = 1000,
    refits: int = 0,
    alpha: float = 0.05,
    target: float = TARGET,
    engine: str = "python",
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    folder: str | Path | None = None,
) -> PowerResult:
    """Power, type I error, bias and coverage by simulation, under the model's own dropout.

    Parameters
    ----------
    model : Model
        What the trials are drawn from. Get one from `fit` or `load_model`.
    rows : int or sequence of int
        The sample sizes to try: people in all arms, before dropout.
    missing : str, callable or a sequence of them
        The missing-data methods of `estimate_effects`, or "no_gaps" for the analysis had nobody
        dropped out. For the mmrm estimator, the default is no_gaps and mar.
    estimator : str or callable, optional
        As in `estimate_effects`. By default, the one that suits the outcome.
    outcome : str, optional
        The outcome or a visit's variable. By default the spec's outcome.
    adjust : bool, str or sequence of str, optional
        Adjust for all baseline columns, none, or these. By default as the spec's `[analysis]`
        says, or else for none.
    responder : str, optional
        A condition, such as ``"change <= -0.5 * base"``. The endpoint is whether it holds.
    subgroup : str or sequence of str, optional
        Baseline columns. Each of their levels gets rows of its own, as does the interaction test.
    margin : float, optional
        Of non-inferiority, as in `estimate_effects`. Power is then that of showing it, and the
        type I error is at the margin, where it should be half of `alpha`.
    better : {"higher", "lower"}, optional
        Which effects are better. The margin is then put on the other side, whatever its sign.
    exposure : str, optional
        The column of the time at risk, for the negative_binomial estimator.
    stratify : str or sequence of str, optional
        Baseline categories that stratify a Cox model.
    visits, average, change, by_visit, covariance, covariance_by_arm : optional
        The outcome and the model of an MMRM, as in `estimate_effects`.
    reml, variance, ls_weights, inference, draws, resample_within : optional
        Its inference, and that of reference-based imputation, as there.
    auxiliary : bool, optional
        Whether weights and imputations also use the variables outside the analysis. By default
        they do.
    use_outcome : bool, optional
        Whether they use the outcome, for a missing covariate. By default they do.
    m : int, optional
        The number of imputations, by default 20.
    iterations : int, optional
        Of the chained equations, by default 5.
    imputers : str or mapping, optional
        An imputation method for all columns, or one per column.
    loss_weights : sequence of float, optional
        The three weights in the loss of the "mtnn" method.
    what_if : mapping, optional
        Keywords of `Model.what_if`, such as ``{"effect": 0.5, "dropout": 0.2}``.
    replicates : int
        The simulated trials per size.
    refits : int
        Carry the model's own uncertainty by this many parametric-bootstrap refits, such as 50.
    alpha : float
        The two-sided significance level.
    target : float
        The power to find a sample size for.
    engine : {"python", "r"}
        What fits and imputes.
    seed : int, optional
        By default the folder's, or a new one.
    jobs : int, optional
        The number of local processes. By default one per core. Results do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used in place of `jobs`.
    folder : str or Path, optional
        Keep the replicates here, so that a stopped run resumes.

    Returns
    -------
    PowerResult
        A row per arm, method and size, each measure with its Monte Carlo error.

    Examples
    --------
    >>> frame = pd.DataFrame({"arm": [0, 1] * 50, "y": np.sin(range(100)) + [0, 0.5] * 50})
    >>> model = pybridge.fit(pybridge.Trial(frame, arm="arm", outcome="y"), seed=1)
    >>> result = pybridge.power(model, 400, missing="no_gaps", replicates=10, seed=1, jobs=1)
    >>> result.to_frame()[["rows", "power"]]
       rows  power
    0   400    1.0
    """
    longitudinal = longitudinal_settings(locals())
    if not 0 < target < 1:
        raise InputError(f"The target power must be between 0 and 1, such as 0.8, not {target}.")
    if folder and not model.fitted.settings.policy.enabled:
        raise InputError(
            "A model with raw margins holds real values, and a folder would keep it. Leave the "
            "folder out, or fit the model with the default margins."
        )
    sizes = np.unique(np.atleast_1d(rows)).tolist()
    analysis: dict[str, Any] = {
        "estimator": None if estimator is None else name_of(estimator),
        "outcome": outcome,
        "adjust": [adjust] if isinstance(adjust, str) else adjust,
        "responder": responder,
        "subgroups": [subgroup] if isinstance(subgroup, str) else subgroup or None,
        "margin": margin,
        "better": better,
        "exposure": exposure,
        "stratify": [stratify] if isinstance(stratify, str) else stratify or None,
        "auxiliary": auxiliary,
        "use_outcome": use_outcome,
        "m": m,
        "iterations": iterations,
        "imputers": imputers,
        "loss_weights": loss_weights,
    }
    given = {key: value for key, value in analysis.items() if value is not None}
    if model.schema.analysis.adjust:
        given.setdefault("adjust", model.schema.analysis.adjust)
    methods = [missing] if isinstance(missing, str) or callable(missing) else missing
    content = {
        "kind": "power",
        "about": "Power by sample size",
        "model": "",
        "rows": sizes,
        "missing": list(dict.fromkeys(map(name_of, methods))),
        "analysis": given | longitudinal,
        "what_if": dict(what_if or {}),
        "replicates": replicates,
        "refits": refits,
        "alpha": alpha,
        "engine": engine.lower(),
        "seed": None if seed is None else settle(seed),
    }
    study = convert(without_numpy(content), PowerStudy, "power")
    with tempfile.TemporaryDirectory(prefix="pybridge-") as scratch, registering({}):
        for registry, given_parts in ((ESTIMATORS, [estimator]), (MISSING_DATA_METHODS, methods)):
            for function in filter(callable, given_parts):
                registry.register(function)  # for this call only, and so for its workers
        for stage in model.fitted.stages:
            if stage.name() not in STAGES:
                STAGES.register(type(stage), stage.name())
        results = run_power(study, model.fitted, Path(folder or scratch), jobs, scheduler)
        return PowerResult(results, target, model.sources)
