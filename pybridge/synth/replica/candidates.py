"""The statistics that a replica could match, from the most important down."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.effects import endpoints
from pybridge.base import matrices
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.imputation.box_cox import SPIKE
from pybridge.synth.replica.analyses import Estimated, MatchedRegression, estimate
from pybridge.synth.replica.planned import Planned
from pybridge.synth.replica.targets import (
    Coefficient,
    Group,
    Measure,
    Moment,
    Statistic,
)
from pybridge.table.cases import Cases
from pybridge.table.design import coarse, common_levels
from pybridge.trial.trial import Trial

_STACKED_ROWS = 10_000  # imputed rows, for the values had nobody been missed


@dataclass
class Candidates:
    """Statistics in order of priority. An analysis is fitted only when its turn comes."""

    trial: Trial
    completed: Cases
    merged: np.ndarray  # the cells whose rare label was replaced
    most: int
    analyses: list[Estimated] = field(default_factory=list)
    _fitted: dict[MatchedRegression, int | None] = field(default_factory=dict)
    _known: dict[Measure, np.ndarray] = field(default_factory=dict)
    _averaged: dict[tuple[int, int | None], list[np.ndarray]] = field(default_factory=dict)

    def in_order(self) -> Iterator[Statistic]:
        trial, schema = self.trial, self.trial.schema
        plans = [Planned(trial, endpoint) for endpoint in endpoints(schema)]
        primary = [analysis for plan in plans for analysis in plan.primary]
        yield from self._effects("effect", primary)
        yield from self._dispersions("effect", primary)
        for plan in plans:  # the level that the effects are differences from
            yield from self._by_arm(
                "effect", self._level(plan.endpoint.variable), arms=[schema.control]
            )
        for plan in plans:
            yield from self._by_arm("effect", [self._missing(plan.endpoint.variable)])
            if any(self.analyses[k].separated for k, _ in self._fit(plan.primary[:1])):
                yield from self._by_arm("effect", self._level(plan.endpoint.variable))

        subgroups = [analysis for plan in plans for analysis in plan.subgroups()]
        yield from self._effects("planned analysis", subgroups)
        formulas = Planned.formulas(trial)
        yield from self._coefficients("planned analysis", formulas)
        yield from self._dispersions("planned analysis", [*formulas, *subgroups])

        variants = [x for plan in plans for x in plan.variants() if self._unexposed(x)]
        yield from self._effects("coefficient", variants)
        adjusted = [plan.on_baseline for plan in plans]
        few = sum(len(analysis.columns) for analysis in adjusted) <= self.most / 2
        yield from self._coefficients("coefficient", adjusted * few)
        yield from self._effects(
            "coefficient", [x for plan in plans[:1] for x in plan.one_more() if self._unexposed(x)]
        )

        for plan, j, arm in itertools.product(plans[:1], self._variables, self._arms):
            analysed = ~np.isnan(trial.values[:, [j, plan.endpoint.variable]]).any(axis=1)
            if not schema.variables[j].follow_up:  # the analyses imply this mean
                self._averaged[j, arm] = [analysed & (trial.values[:, schema.arm] == arm)]
        later = [j for j in self._variables if schema.variables[j].follow_up]
        later.sort(key=lambda j: not any(j == plan.endpoint.variable for plan in plans))
        earlier = [j for j in self._variables if j not in later]
        # A site's many levels come last, or they would crowd other columns out.
        earlier.sort(key=lambda j: len(self._means(j)))
        for j in self._spread_over_time(later):
            yield from self._by_arm("visit", [self._missing(j), *self._means(j)])
        yield from self._by_arm("visit", self._survival())
        for given in [None, *(plan.endpoint.variable for plan in plans[:1])]:
            for j in earlier:
                yield from self._by_arm(
                    "arm difference", [*self._means(j), self._missing(j)], given
                )
        yield from self._coefficients("arm difference", adjusted * (not few))

        yield from self._complete_means(self._spread_over_time(later))
        numbers = [j for j in later + earlier if self._is_number(j)]
        for j in numbers:
            yield from self._by_arm("variance", self._floor(j))
            yield from self._variances(j, by_arm=any(j == p.endpoint.variable for p in plans))
        yield from self._correlations()
        for j in numbers:
            yield from self._variances(j, by_arm=True)

    def _fit(
        self, analyses: Sequence[MatchedRegression]
    ) -> Iterator[tuple[int, MatchedRegression]]:
        for analysis in analyses:
            if analysis not in self._fitted:
                cases = self._stacked if analysis.complete else self._as_analysed
                found = estimate(analysis, self.trial.schema, cases.values, cases.people)
                self._fitted[analysis] = None if found is None else len(self.analyses)
                self.analyses += [] if found is None else [found]
            if (index := self._fitted[analysis]) is not None:
                yield index, self.analyses[index].analysis

    def _effects(
        self, group: Group, analyses: Sequence[MatchedRegression]
    ) -> Iterator[Coefficient]:
        arm = self.trial.schema.arm
        for index, analysis in self._fit(analyses):
            for k, column in enumerate(analysis.columns, 1):
                if column.variables == {arm}:
                    yield Coefficient(group, index, k)

    def _coefficients(
        self, group: Group, analyses: Sequence[MatchedRegression]
    ) -> Iterator[Coefficient]:
        for index, analysis in self._fit(analyses):
            yield from (Coefficient(group, index, k + 1) for k in range(len(analysis.columns)))

    def _dispersions(
        self, group: Group, analyses: Sequence[MatchedRegression]
    ) -> Iterator[Coefficient]:
        return (Coefficient(group, index) for index, _ in self._fit(analyses))

    @cached_property
    def _as_analysed(self) -> Cases:
        """A person with a label of their own has no say in a regression that adjusts for it."""
        return Cases.of(np.where(self.merged, np.nan, self.trial.values))

    @cached_property
    def _stacked(self) -> Cases:
        return self.completed.stacked(rows=_STACKED_ROWS)

    @cached_property
    def _variables(self) -> list[int]:
        """Those that have values, apart from the arm."""
        seen = ~np.isnan(self.trial.values).all(axis=0)
        return [j for j in np.flatnonzero(seen).tolist() if j != self.trial.schema.arm]

    @property
    def _arms(self) -> range:
        return range(len(self.trial.schema.variables[self.trial.schema.arm].levels))

    def _spread_over_time(self, later: list[int]) -> list[int]:
        """The outcome's column first, with its visits so that any first few span the trial."""
        variables = self.trial.schema.variables
        column = variables[later[0]].column if later else ""

        def rank(j: int) -> tuple[bool, bool, int]:
            visit = (variables[j].visit or 0) + 1
            return j != later[0], variables[j].column != column, -(visit & -visit)

        return sorted(later, key=rank)

    def _is_number(self, j: int) -> bool:
        return self.trial.schema.variables[j].kind not in ("binary", "categorical")

    def _missing(self, j: int) -> tuple[str, tuple[Measure, ...]]:
        return f"share without {self.trial.schema.names[j]}", (Measure(j, empty=True),)

    def _means(self, j: int) -> list[tuple[str, tuple[Measure, ...]]]:
        variable, cells = self.trial.schema.variables[j], self.trial.values[:, j]
        if self._is_number(j):
            return [(f"mean of {variable.name}", (Measure(j),))]
        cells = cells[~np.isnan(cells)]
        return [
            (f"share with {variable.name}={variable.levels[k]}", (Measure(j, k),))
            for k in common_levels(cells, np.ones(len(cells)), MIN_CELL_SIZE)[1:]
        ]

    def _floor(self, j: int) -> list[tuple[str, tuple[Measure, ...]]]:
        """The share at the least value, where many are, as with zeros or a detection limit."""
        cells = self.trial.values[:, j]
        floor = float(np.nanmin(cells))
        if (cells == floor).sum() < max(SPIKE * (~np.isnan(cells)).sum(), 2 * MIN_CELL_SIZE):
            return []
        return [(f"share at the least {self.trial.schema.names[j]}", (Measure(j, upto=floor),))]

    def _level(self, j: int) -> list[tuple[str, tuple[Measure, ...]]]:
        """An endpoint's mean, or its share of events."""
        schema = self.trial.schema
        return self._means(schema.having("event")[0] if schema.variables[j].role == "time" else j)

    @cached_property
    def _exposed(self) -> set[tuple[int, int]]:
        """Each baseline variable and arm in which it keeps one or two people out of an analysis.

        The analyses with and without it, and its mean, would give those people's outcome away. So
        the mean is withheld, and it enters no further analysis. Many levels have too many means.
        """
        schema, values, exposed = self.trial.schema, self._as_analysed.values, set()
        known = ~np.isnan(values[:, [endpoint.variable for endpoint in endpoints(schema)]])
        for j, arm in itertools.product(schema.having("baseline"), self._arms):
            lacking = (np.isnan(values[:, j]) & (values[:, schema.arm] == arm)) @ known.astype(int)
            if ((lacking > 0) & (lacking < MIN_CELL_SIZE)).any() and len(
                self._means(j)
            ) <= MIN_CELL_SIZE:
                exposed.add((j, arm))
        return exposed

    def _unexposed(self, analysis: MatchedRegression) -> bool:
        used = {j for column in analysis.columns for j in column.variables}
        return analysis.complete or not used & {j for j, _ in self._exposed}

    def _survival(self) -> Iterator[tuple[str, tuple[Measure, ...]]]:
        """The shares with an event by three times, which keep the shape of survival curves."""
        schema, values = self.trial.schema, self.trial.values
        for time, flag in zip(schema.having("time"), schema.having("event"), strict=True):
            for level in schema.event_codes(flag)[:1]:
                times = np.sort(values[values[:, flag] == level, time])
                times = times[~np.isnan(times)]
                for part in np.array_split(times, 3) if len(times) >= 6 * MIN_CELL_SIZE else ():
                    upto = float(part.mean())
                    name = f"share with an event by {schema.names[time]} {upto:.3g}"
                    yield name, (Measure(time, upto=upto), Measure(flag, level))

    def _complete_means(self, variables: list[int]) -> Iterator[Moment]:
        """Means had nobody been missed, which `--complete` should give."""
        schema, stack = self.trial.schema, self._stacked
        for j in variables:
            for name, measures in self._means(j) if self.trial.missing[:, j].any() else ():
                cells = measures[0].cells(schema, stack.values)
                seen = ~np.isnan(cells)
                value = float(np.average(cells[seen], weights=stack.people[seen]))
                yield Moment("visit", f"{name}, without gaps", measures, value, complete=True)

    def _by_arm(
        self,
        group: Group,
        quantities: Iterable[tuple[str, tuple[Measure, ...]]],
        given: int | None = None,
        arms: Sequence[int] = (),
    ) -> Iterator[Moment]:
        schema = self.trial.schema
        if given is not None and not np.isnan(self.trial.values[:, given]).any():
            return
        among = "" if given is None else f", with {schema.names[given]}"
        for name, measures in quantities:
            for arm in arms or self._arms:
                label = schema.variables[schema.arm].levels[arm]
                moment = Moment(group, f"{name} in arm {label}{among}", measures, 0.0, arm, given)
                yield from self._valued(moment)

    def _variances(self, j: int, by_arm: bool) -> Iterator[Moment]:
        schema = self.trial.schema
        labels = schema.variables[schema.arm].levels
        for arm in self._arms if by_arm else [None]:
            name = f"variance of {schema.names[j]}" + f" in arm {labels[arm or 0]}" * by_arm
            mean = Moment("variance", name, (Measure(j),), 0.0, arm)
            cells = mean.cells(schema, self.trial.values, self._known)
            if (~np.isnan(cells)).sum() >= 2 * MIN_CELL_SIZE:
                centred = Measure(j, centre=float(coarse(np.nanmean(cells), np.nanstd(cells))))
                yield from self._valued(Moment("variance", name, (centred, centred), 0.0, arm))

    def _correlations(self) -> Iterator[Moment]:
        """Covariances, from the most strongly correlated pair down."""
        schema, values = self.trial.schema, self.trial.values
        free = [j for j in self._variables if schema.variables[j].relation is None]
        named = [(name, measures[0]) for j in free for name, measures in self._means(j)]
        if len(named) < 2:
            return
        cells = np.array([measure.cells(schema, values) for _, measure in named])
        centres = coarse(np.nanmean(cells, axis=1), np.nanstd(cells, axis=1)).tolist()
        centred = [replace(x, centre=c) for (_, x), c in zip(named, centres, strict=True)]
        variable = np.array([measure.variable for measure in centred])
        first, second = np.nonzero(np.triu(variable[:, None] != variable))
        strength = np.nan_to_num(np.abs(matrices.correlations(cells, cells)))[first, second]
        names = [name.split(" ", 2)[2] for name, _ in named]
        for k in matrices.strongest_first(strength):
            a, b = first[k], second[k]
            name = f"covariance of {names[a]} and {names[b]}"
            yield from self._valued(
                Moment("correlation", name, (centred[a], centred[b]), 0.0), 4 * MIN_CELL_SIZE
            )

    def _valued(self, moment: Moment, least: int = MIN_CELL_SIZE) -> Iterator[Moment]:
        """The moment with its real value, unless that would describe under `least` people."""
        cells = moment.cells(self.trial.schema, self.trial.values, self._known)
        seen, (first, *others) = ~np.isnan(cells), moment.measures
        if seen.sum() < least or not (others or first.empty or self._apart(moment, seen)):
            return
        for measure in moment.measures if others else ():
            # A product with a level is a mean of those who have it, and of those who do not.
            having = (self.trial.values[seen, measure.variable] == measure.level).sum()
            if 0 < having < MIN_CELL_SIZE or 0 < seen.sum() - having < MIN_CELL_SIZE:
                return
        yield replace(moment, value=float(cells[seen].mean()))

    def _apart(self, mean: Moment, people: np.ndarray) -> bool:
        """Whether no other mean of the variable is of the same people but for one or two.

        The difference would give their values away. A change counts as its baseline's too.
        """
        schema, j = self.trial.schema, mean.measures[0].variable
        relation = schema.variables[j].relation
        if (j, mean.arm) in self._exposed:
            return False
        parts = [j, *map(schema.index, relation.parents if relation else ())]
        others = [self._averaged.setdefault((k, mean.arm), []) for k in parts]
        if any(0 < (people != rows).sum() < MIN_CELL_SIZE for sets in others for rows in sets):
            return False
        for sets in others:
            sets.append(people)
        return True
