"""The longitudinal part of `estimate_effects`: its options, and its result's tables."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import pandas as pd

from pybridge.analysis.context import (
    AnalysisContext,
    Inference,
    LongitudinalOptions,
    LsWeights,
    VarianceMethod,
)
from pybridge.analysis.longitudinal import tables
from pybridge.analysis.longitudinal.covariance import FALLBACK_ORDER
from pybridge.analysis.longitudinal.results import LongitudinalResult
from pybridge.analysis.plan import PlanResults
from pybridge.base.documents import without_numpy
from pybridge.base.errors import choose
from pybridge.report.estimate import longitudinal as wording
from pybridge.trial.estimand import NO_ESTIMAND

_CHOICES = {"variance": VarianceMethod, "ls_weights": LsWeights, "inference": Inference}


def longitudinal_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a call's arguments that are `LongitudinalOptions`, in the form that it reads."""
    settings = without_numpy({key: arguments[key] for key in LongitudinalOptions.__struct_fields__})
    for key in ("visits", "average", "by_visit", "covariance", "resample_within"):
        if not isinstance(value := settings[key], bool):
            settings[key] = [value] if isinstance(value, str) else list(map(str, value))
    settings["covariance"] = [
        _one_of("covariance", name, FALLBACK_ORDER) for name in settings["covariance"]
    ]
    for key, names in _CHOICES.items():
        settings[key] = settings[key] and _one_of(key, settings[key], get_args(names))
    return settings


def _one_of(what: str, name: str, known: tuple[str, ...]) -> str:
    return choose(what, name.lower().replace("-", "_"), {choice: choice for choice in known})


class LongitudinalTables:
    """The methods of `Estimate` for an MMRM, or an imputation from one.

    Under other methods, the tables of results are empty.
    """

    _results: PlanResults
    _context: AnalysisContext
    alpha: float

    def by_visit(self) -> pd.DataFrame:
        """The differences from control at every visit.

        Returns
        -------
        DataFrame
            Per method, arm and visit: the values observed (`n`) and the `ls_mean`, in the arm and
            in control, their difference with its interval, and which `variance` that has.

        Examples
        --------
        >>> trial = pybridge.data("actg175")
        >>> result = pybridge.estimate_effects(trial, outcome="cd496", adjust="cd40", missing="j2r")
        >>> result.by_visit().visit.unique().tolist()
        ['cd420', 'cd496']
        """
        return tables.by_visit(self._longitudinal, self.alpha)

    def ls_means(self) -> pd.DataFrame:
        """The least-squares means.

        Returns
        -------
        DataFrame
            Per method, arm and visit: the values observed (`n`), and the mean with its interval.

        Examples
        --------
        >>> trial = pybridge.data("actg175")
        >>> result = pybridge.estimate_effects(trial, estimator="mmrm", outcome="cd496")
        >>> result.ls_means().n.tolist()[:2]
        [532, 321]
        """
        return tables.ls_means(self._longitudinal, self.alpha)

    def models(self) -> pd.DataFrame:
        """The MMRM behind each method.

        Returns
        -------
        DataFrame
            Its covariance structure, −2 log likelihood and variance. The MMRM itself also has the
            F test that no arm differs from control at any visit.

        Examples
        --------
        >>> trial = pybridge.data("actg175")
        >>> result = pybridge.estimate_effects(trial, estimator="mmrm", outcome="cd496")
        >>> result.models()[["covariance", "variance"]].values.tolist()
        [['us', 'Kenward-Roger']]
        >>> len(result.covariances())
        3
        """
        return tables.models(self._longitudinal)

    def covariances(self) -> pd.DataFrame:
        """The fitted covariances. See `models` for an example.

        Returns
        -------
        DataFrame
            Per method, arm (or "all") and pair of visits, the covariance and the correlation.
        """
        return tables.covariances(self._longitudinal)

    def strategies(self) -> pd.DataFrame:
        """The estimand's handling of intercurrent events. See `disposition` for an example.

        Returns
        -------
        DataFrame
            Per reason and arm: the `people` with such an event, the `strategy`, and what the spec
            states for the method by_reason: `impute`, `reference`, `delta` and `accumulate`.
        """
        return tables.strategies(self._context.muted())

    def disposition(self) -> pd.DataFrame:
        """The people by arm, visit and reason.

        Returns
        -------
        DataFrame
            Everybody counts once per visit, under their first event by then. Of these `people`,
            `new_events` had it at that visit, and `observed` have a value, which the strategy has
            `discarded` for some. In the analysis, they are `missing`, `failures` or `absent`.
            Of the missing, `set_aside` were observed.

        Examples
        --------
        >>> trial = pybridge.data("actg175")
        >>> result = pybridge.estimate_effects(trial, estimator="mmrm", outcome="cd496")
        >>> int(result.disposition().missing.sum()), int(result.strategies().people.sum())
        (797, 797)
        """
        return tables.disposition(self._context.muted())

    @property
    def _longitudinal(self) -> dict[str, LongitudinalResult]:
        results = self._results.by_method.items()
        return {name: result.longitudinal for name, result in results if result.longitudinal}

    @property
    def _has_events(self) -> bool:
        return bool(self._longitudinal) or self._context.trial.schema.estimand != NO_ESTIMAND

    def _longitudinal_tables(self) -> list[Callable[[], pd.DataFrame]]:
        events = [self.strategies, self.disposition] if self._has_events else []
        return [self.by_visit, self.ls_means, self.models, self.covariances, *events]

    def _longitudinal_paragraphs(self) -> dict[str, list[str]]:
        if not self._has_events:
            return {}
        as_stated = self._context.trial.schema.estimand.departs_from_mar
        return {
            "LS means (n observed)": wording.ls_mean_lines(self.ls_means()),
            "Intercurrent events": wording.event_lines(self.strategies(), as_stated),
            "Variance": wording.variance_lines(self._longitudinal),
        }
