"""An analysis as its page names and formats it: variables, arms, visits, methods and numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pybridge.analysis.context import AnalysisContext
from pybridge.analysis.estimates import Measure
from pybridge.analysis.estimators import choose_estimator, choose_method, measure_of
from pybridge.analysis.longitudinal.methods import IMPUTATIONS, MMRM
from pybridge.analysis.longitudinal.series import visit_label
from pybridge.analysis.margins import margin_of, reported_margin
from pybridge.analysis.plan import PlanResults
from pybridge.base.words import number
from pybridge.metrics import labels


@dataclass(frozen=True)
class EstimateView:
    """The results of a plan, in a reader's words."""

    results: PlanResults
    alpha: float

    @property
    def context(self) -> AnalysisContext:
        """With the plan's defaults settled."""
        return self.results.context

    @cached_property
    def measure(self) -> Measure:
        """What is estimated."""
        return measure_of(self.context)

    @cached_property
    def margin(self) -> float | None:
        """Of non-inferiority, as the effect is reported."""
        margin = margin_of(self.context)
        return reported_margin(margin, self.measure) if margin else None

    @property
    def interval(self) -> str:
        """Such as "95% CI"."""
        return f"{100 * (1 - self.alpha):g}% CI"

    @cached_property
    def variables(self) -> dict[str, str]:
        """Each variable's label, by its name."""
        schema = self.context.trial.schema
        return dict(zip(schema.names, labels.variable_labels(schema), strict=True))

    @cached_property
    def visits(self) -> dict[str, str]:
        """Such as "Week 8", by what the results call the visit."""
        schema, words = self.context.trial.schema, {"average": "Average"}
        for j, variable in enumerate(schema.variables):
            own = sentence_case(labels.visit_label(schema, variable))
            words[visit_label(schema, j)] = own or self.variables[variable.name]
        return words

    def arm(self, label: str) -> str:
        """An arm's label. A bare number follows its column's name."""
        schema = self.context.trial.schema
        arm = schema.variables[schema.arm]
        return f"{arm.column} {label}" if arm.numbered else label

    def against(self, label: str) -> str:
        """The comparison of an arm with control."""
        control = self.context.arm_labels[self.context.trial.schema.control]
        return f"{self.arm(label)} vs {self.arm(control)}"

    def role(self, method: str) -> str:
        """The first method is primary. One with another estimand is supplementary (ICH E9(R1))."""
        first = self.results.methods[0]
        kinds = {choose_method(self.context, name).composite for name in (first, method)}
        return (
            "Primary" if method == first else "Supplementary" if kinds == {0, 1} else "Sensitivity"
        )

    def by_ancova(self, method: str) -> bool:
        """Whether a method imputes from an MMRM, and then fits an ANCOVA whatever the estimator."""
        result = self.results.by_method.get(method)
        imputes = choose_method(self.context, method) is IMPUTATIONS.get(method)
        return bool(imputes and result and result.longitudinal)

    def analysis(self, method: str) -> str:
        """The missing-data method and, where a plan may hold both, the MMRM or the ANCOVA."""
        label = choose_method(self.context, method).label
        if self.results.by_method[method].nothing_missing:
            label = "no missing values" + f" ({method})" * (len(self.results.methods) > 1)
        if self.by_ancova(method):
            return f"ANCOVA, {label}"
        if choose_estimator(self.context)[0] == MMRM:
            return f"MMRM, {label}"
        return sentence_case(label)


def sentence_case(text: str) -> str:
    """With a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def decimals(spreads: Iterable[float]) -> int:
    """Those that give a typical spread, such as an interval's half-width, two or three digits."""
    usable = [spread for spread in spreads if 0 < spread < np.inf]
    if not usable:
        return 2
    digits = 1 - int(np.floor(np.log10(np.median(usable))))
    return int(np.clip(digits + (digits < 2), 0, 12))


def with_intervals(table: pd.DataFrame, digits: int | None = None) -> list[str]:
    """Each row's `estimate`, `lower` and `upper`, as "−2.80 (−5.01, −0.60)"."""
    if digits is None:
        digits = decimals(table.estimate - table.lower)
    return bracketed(digits, table.estimate, table.lower, table.upper)


def bracketed(digits: int, first: Iterable[float], *others: Iterable[float]) -> list[str]:
    """Per row, one number and then the others in brackets; nothing where the first is NaN."""
    return [
        "" if np.isnan(x) else f"{number(x, digits)} ({', '.join(number(y, digits) for y in rest)})"
        for x, *rest in zip(first, *others, strict=True)
    ]


def p_values(cells: Iterable[float]) -> list[str]:
    """To four decimals, as study reports give them."""
    return ["<0.0001" if p < 0.0001 else number(p, 4) for p in cells]


def once(cells: Iterable[str]) -> list[str]:
    """A column of labels, blank where one repeats that above it."""
    texts = list(cells)
    return ["" if k and text == texts[k - 1] else text for k, text in enumerate(texts)]
