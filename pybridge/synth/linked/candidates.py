"""The statistics that a replica of linked tables could match, from the most important down."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import MIN_CELL_SIZE, MIN_TRIAL_SIZE
from pybridge.privacy.suppression import count_levels
from pybridge.synth.linked.person_row import LENGTH
from pybridge.synth.replica.candidates import Candidates
from pybridge.synth.replica.regressions import Family, MatchedRegression
from pybridge.synth.replica.targets import (
    Coefficient,
    Group,
    Moment,
    MomentFactor,
    Statistic,
    Targets,
)
from pybridge.table.expressions import parse
from pybridge.table.formula import Factor, Formula
from pybridge.trial.linked.analyses import EXPOSURE, OUTCOME, Comparison

_FAMILIES: dict[str, Family] = {"mean": "linear", "time": "cox", "count": "poisson"}


def flat_name(comparison: Comparison, part: str) -> str:
    """The name of a column of a comparison's frame, in the flattened table."""
    return comparison.name if part == OUTCOME else f"{part} of {comparison.name}"


def _minority(cells: np.ndarray) -> int:
    """The people on an indicator's smaller side, or those whose count is not 0."""
    return int(min(np.sum(cells != 0), np.sum(cells != 1)))


@dataclass
class LinkedCandidates(Candidates):
    """The statistics of a flattened table."""

    planned: Sequence[Comparison] = ()
    described: dict[str, Group] = field(default_factory=dict)
    _small: list[Moment] = field(default_factory=list)

    def in_order(self) -> Iterator[Statistic]:
        """The primary analyses first; then common events, disposition, Table 1 and the rest."""
        index = self.trial.schema.index
        shares = [x for x in self.planned if x.kind == "share"]
        primary = [x for x in self.planned if x.primary and x not in shares]
        other = [x for x in self.planned if not x.primary and x not in shares]
        yield from self._effects("effect", self._regressions(primary))
        yield from self._dispersions("effect", self._regressions(primary))
        for x in primary:
            yield from self._by_arm("effect", self._outcome_means(x))
        for x in (x for x in shares if x.primary):
            yield from self._by_arm("common event", self._outcome_means(x))
        yield from self._effects("planned analysis", self._regressions(other))

        yield from self._by_arm("disposition", self._means(index(LENGTH)))
        for x in primary:
            yield from self._by_arm("disposition", [self._share_missing(index(x.name))])
        yield from self._by_arm("disposition", self._survival())
        for name, group in self.described.items():
            yield from self._description(group, index(name))
        for j in (j for x in primary for j in self._covariates(x) if self._is_number(j)):
            yield from self._by_arm("arm difference", self._means(j))

        regressed = {x.name for x in self._regressions(other)}
        for x in (x for x in self.planned if not (x.primary or x.name in regressed)):
            yield from self._by_arm("event", self._outcome_means(x))
        yield from self._prognosis(primary)
        for j in filter(self._is_number, map(index, [*(x.name for x in primary), *self.described])):
            yield from self._variances(j, by_arm=False)

    def _description(self, group: Group, j: int) -> Iterator[Moment]:
        """A mean by arm, or each level's share: by arm, or overall where the arms have too few."""
        variable, cells = self.trial.schema.variables[j], self.trial.values[:, j]
        if self._is_number(j):
            yield from self._by_arm(group, self._means(j))
            return
        counts = count_levels(variable, cells)
        for k in np.argsort(-counts, kind="stable")[:-1].tolist():
            name = f"share with {variable.name}={variable.levels[k]}"
            if counts[k] >= MIN_CELL_SIZE * len(self._arms):
                yield from self._by_arm(group, [(name, (MomentFactor(j, k),))])
            else:
                yield from self._with_real_value(Moment(group, name, (MomentFactor(j, k),), 0.0))

    def _covariates(self, comparison: Comparison) -> list[int]:
        schema, suffix = self.trial.schema, flat_name(comparison, "")
        return [j for j in schema.having("baseline") if schema.names[j].endswith(suffix)]

    def _regressions(self, planned: Sequence[Comparison]) -> list[MatchedRegression]:
        """Least squares or Cox's model. A count is matched through its mean and time at risk."""
        schema = self.trial.schema
        numbers = (x for x in planned if not schema.variables[schema.index(x.name)].discrete)
        return [self._regression(x, self._covariates(x)) for x in numbers if x.kind != "count"]

    def _regression(self, comparison: Comparison, covariates: list[int]) -> MatchedRegression:
        schema, name = self.trial.schema, comparison.name
        response = Factor(name, schema.index(name), False)
        terms = tuple(
            (Factor(v.name.removesuffix(flat_name(comparison, "")), k, labels),)
            for k in (schema.arm, *covariates)
            for v in [schema.variables[k]]
            for labels in [k == schema.arm or v.kind in ("binary", "categorical")]
        )
        formula = Formula("", response, terms)
        columns = formula.expand(schema.variables, self.trial.values, schema.references)
        return MatchedRegression(name, _FAMILIES[comparison.kind], response, tuple(columns))

    def _prognosis(self, primary: Sequence[Comparison]) -> Iterator[Coefficient]:
        """The slope of each primary outcome on each complete column of Table 1, given the arm."""
        schema, values = self.trial.schema, self._analysed.values
        for j, x in itertools.product(map(schema.index, self.described), primary):
            event = parse(x.analysis.event).names if x.analysis.event else ()
            own = {*x.analysis.adjust, x.analysis.outcome, *event}
            if np.isnan(values[:, j]).any() or schema.names[j] in own:
                continue
            if not schema.variables[schema.index(x.name)].discrete:
                for k, fitted in self._fit([self._regression(x, [j])]):
                    for c, column in enumerate(fitted.columns, 1):
                        fewer = _minority(column.cells(schema.variables, values))
                        if j in column.variables and fewer >= MIN_TRIAL_SIZE:
                            yield Coefficient("prognosis", k, c)

    def _outcome_means(self, comparison: Comparison) -> list[tuple[str, tuple[MomentFactor, ...]]]:
        schema = self.trial.schema
        parts = [flat_name(comparison, part) for part in (OUTCOME, EXPOSURE)]
        own = [schema.index(name) for name in parts if name in schema.names]
        return [mean for j in own for mean in self._endpoint_mean(j)]

    @cached_property
    def _differencing_risks(self) -> set[tuple[int, int]]:
        """None: an analysis has one set of people for its outcome and all its covariates."""
        return set()

    def _with_real_value(self, moment: Moment, min_people: int = MIN_CELL_SIZE) -> Iterator[Moment]:
        """A share of one or two people is set aside, and becomes that of one and a half."""
        for found in super()._with_real_value(moment, min_people):
            cells = found.cells(self.trial.schema, self.trial.values, self._factor_cache)
            cells = cells[~np.isnan(cells)]
            if (fewer := _minority(cells)) >= MIN_CELL_SIZE:
                yield found
            else:
                share = MIN_CELL_SIZE / 2 / len(cells) * bool(fewer)
                self._small.append(replace(found, value=1 - share if found.value > 0.5 else share))

    def with_small_cells(self, targets: Targets) -> Targets:
        """The targets with the small shares of what they match in another arm."""
        matched = {x.factors for x in targets.statistics if isinstance(x, Moment)}
        small = [x for x in self._small if x.factors in matched or x.group == "common event"]
        spread = float(np.sqrt(MIN_CELL_SIZE / len(self.trial)))
        both = [
            *zip(targets.statistics, targets.spreads, strict=True),
            *((x, spread) for x in small),
        ]
        both = sorted(both, key=lambda pair: get_args(Group).index(pair[0].group))[: self.limit]
        statistics, spreads = tuple(x for x, _ in both), np.array([x for _, x in both])
        return replace(targets, statistics=statistics, spreads=spreads)
