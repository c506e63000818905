"""The statistics that a replica could match, from the most important down."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.endpoints import endpoints
from pybridge.base import matrices
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.errors import listing
from pybridge.privacy.suppression import is_small_cell
from pybridge.synth.replica.estimates import MatchedEstimator
from pybridge.synth.replica.planned_analyses import PlannedAnalyses
from pybridge.synth.replica.regressions import MatchedRegression, RegressionTarget, fit_target
from pybridge.synth.replica.targets import (
    ArmEffect,
    Coefficient,
    Group,
    Moment,
    MomentFactor,
    Statistic,
)
from pybridge.table.cases import Cases
from pybridge.table.design import SPIKE, common_levels, round_centres
from pybridge.trial.trial import Trial

_STACKED_ROWS = 10_000  # imputed rows, for the statistics of the complete table

_NamedFactors = tuple[str, tuple[MomentFactor, ...]]


@dataclass
class Candidates:
    """Statistics in order of priority. An analysis is fitted only when its turn comes."""

    trial: Trial
    completed: Cases
    merged: np.ndarray  # the cells whose rare label was replaced
    limit: int
    analyses: list[RegressionTarget] = field(default_factory=list)
    _fitted: dict[MatchedRegression, int | None] = field(default_factory=dict)
    _factor_cache: dict[MomentFactor, np.ndarray] = field(default_factory=dict)
    _mean_subsets: dict[tuple[int, int | None], list[np.ndarray]] = field(default_factory=dict)

    def in_order(self) -> Iterator[Statistic]:
        """Treatment effects first; then other analyses, means, variances and covariances."""
        trial, schema = self.trial, self.trial.schema
        plans = [PlannedAnalyses(trial, endpoint) for endpoint in endpoints(schema)]
        primary = [analysis for plan in plans for analysis in plan.primary]
        yield from self._effects("effect", primary)
        if len(plans) > 1:
            # Many endpoints could use up the limit. A statistic that is out of the pool's reach
            # would then be met by choosing people who lack its variable.
            shares = (self._share_missing(plan.endpoint.variable) for plan in plans)
            yield from self._by_arm("effect", shares)
        yield from self._dispersions("effect", primary)
        if len(plans) == 1:
            yield from self._other_estimates(plans[0])
        for plan in plans:  # the level that the effects are differences from
            yield from self._by_arm(
                "effect", self._endpoint_mean(plan.endpoint.variable), arms=[schema.control]
            )
        for plan in plans:
            yield from self._by_arm("effect", [self._share_missing(plan.endpoint.variable)])
            if any(self.analyses[k].separated for k, _ in self._fit(plan.primary[:1])):
                yield from self._by_arm("effect", self._endpoint_mean(plan.endpoint.variable))
        # These have the same people as the adjusted analysis, and so cannot be differenced with it.
        yield from self._effects("effect", [x for plan in plans for x in plan.with_categories()])

        subgroups = [analysis for plan in plans for analysis in plan.subgroups()]
        yield from self._effects("planned analysis", subgroups)
        formulas = PlannedAnalyses.formulas(trial)
        yield from self._coefficients("planned analysis", formulas)
        yield from self._dispersions("planned analysis", [*formulas, *subgroups])

        variants = [x for plan in plans for x in plan.variants() if self._safe(x)]
        yield from self._effects("coefficient", variants)
        adjusted = [plan.on_baseline for plan in plans]
        few = sum(len(analysis.columns) for analysis in adjusted) <= self.limit / 2
        yield from self._coefficients("coefficient", adjusted * few)
        yield from self._effects(
            "coefficient",
            [x for plan in plans[:1] for x in plan.with_one_more_covariate() if self._safe(x)],
        )

        for plan, j, arm in itertools.product(plans[:1], self._variables, self._arms):
            analysed = ~np.isnan(trial.values[:, [j, plan.endpoint.variable]]).any(axis=1)
            if not schema.variables[j].follow_up:  # the analyses imply this mean
                self._mean_subsets[j, arm] = [analysed & (trial.values[:, schema.arm] == arm)]
        follow_up = [j for j in self._variables if schema.variables[j].follow_up]
        follow_up.sort(key=lambda j: not any(j == plan.endpoint.variable for plan in plans))
        baseline = [j for j in self._variables if j not in follow_up]
        # A site's many levels come last, or they would crowd other columns out.
        baseline.sort(key=lambda j: len(self._means(j)))
        for j in self._spread_over_time(follow_up):
            yield from self._by_arm("visit", [self._share_missing(j), *self._means(j)])
        yield from self._by_arm("visit", self._survival())
        for given in [None, *(plan.endpoint.variable for plan in plans[:1])]:
            for j in baseline:
                yield from self._by_arm(
                    "arm difference", [*self._means(j), self._share_missing(j)], given
                )
        yield from self._coefficients("arm difference", adjusted * (not few))

        yield from self._complete_means(self._spread_over_time(follow_up))
        numbers = [j for j in follow_up + baseline if self._is_number(j)]
        for j in numbers:
            yield from self._by_arm("variance", self._share_at_minimum(j))
            yield from self._variances(j, by_arm=any(j == p.endpoint.variable for p in plans))
        yield from self._correlations()
        for j in numbers:
            yield from self._variances(j, by_arm=True)

    def _fit(
        self, analyses: Sequence[MatchedRegression]
    ) -> Iterator[tuple[int, MatchedRegression]]:
        """The index and the reduced specification of each regression that can be fitted."""
        for analysis in analyses:
            if analysis not in self._fitted:
                cases = self._stacked if analysis.complete else self._analysed
                found = fit_target(analysis, self.trial.schema, cases.values, cases.frequencies)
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

    def _other_estimates(self, plan: PlannedAnalyses) -> Iterator[ArmEffect]:
        schema = self.trial.schema
        labels = [
            x for k, x in enumerate(schema.variables[schema.arm].levels) if k != schema.control
        ]
        for by in dict.fromkeys(map(MatchedEstimator.of, plan.by_other_estimators())):
            if is_small_cell(by.beyond_complete_cases(schema, self.trial.values)):
                continue  # its difference from a regression's effect would be theirs
            name = f"{by.outcome}, {by.estimator}" + f" with {listing(by.adjust)}" * bool(by.adjust)
            for k, (value, error) in enumerate(by.effects(schema, self.trial.values).tolist()):
                if np.isfinite(value + error):
                    yield ArmEffect("effect", f"{name}: arm {labels[k]}", by, k, value, error)

    def _coefficients(
        self, group: Group, analyses: Sequence[MatchedRegression]
    ) -> Iterator[Coefficient]:
        for index, analysis in self._fit(analyses):
            for k, column in enumerate(analysis.columns, 1):
                if column.variables.isdisjoint(self.trial.schema.cluster_level):
                    yield Coefficient(group, index, k)

    def _dispersions(
        self, group: Group, analyses: Sequence[MatchedRegression]
    ) -> Iterator[Coefficient]:
        return (Coefficient(group, index) for index, _ in self._fit(analyses))

    @cached_property
    def _analysed(self) -> Cases:
        """The rows for regressions, in which a merged rare label counts as missing."""
        return Cases.of(np.where(self.merged, np.nan, self.trial.values))

    @cached_property
    def _stacked(self) -> Cases:
        return self.completed.stacked(rows=_STACKED_ROWS)

    @cached_property
    def _variables(self) -> list[int]:
        """The variables that have any values, and that a choice of people within arms can move."""
        seen = ~np.isnan(self.trial.values).all(axis=0)
        fixed = {*self.trial.schema.having("cluster"), *self.trial.schema.cluster_level}
        return [
            j for j in np.flatnonzero(seen).tolist() if j not in {*fixed, self.trial.schema.arm}
        ]

    @property
    def _arms(self) -> range:
        return range(len(self.trial.schema.variables[self.trial.schema.arm].levels))

    def _spread_over_time(self, follow_up: list[int]) -> list[int]:
        """The outcome's column first, with its visits so that any first few span the trial."""
        variables = self.trial.schema.variables
        column = variables[follow_up[0]].column if follow_up else ""

        def rank(j: int) -> tuple[bool, bool, int]:
            visit = (variables[j].visit or 0) + 1
            return j != follow_up[0], variables[j].column != column, -(visit & -visit)

        return sorted(follow_up, key=rank)

    def _is_number(self, j: int) -> bool:
        return self.trial.schema.variables[j].kind not in ("binary", "categorical")

    def _share_missing(self, j: int) -> _NamedFactors:
        return f"share without {self.trial.schema.names[j]}", (MomentFactor(j, empty=True),)

    def _means(self, j: int) -> list[_NamedFactors]:
        variable, cells = self.trial.schema.variables[j], self.trial.values[:, j]
        if self._is_number(j):
            return [(f"mean of {variable.name}", (MomentFactor(j),))]
        cells = cells[~np.isnan(cells)]
        return [
            (f"share with {variable.name}={variable.levels[k]}", (MomentFactor(j, k),))
            for k in common_levels(cells, np.ones(len(cells)), MIN_CELL_SIZE)[1:]
        ]

    def _share_at_minimum(self, j: int) -> list[_NamedFactors]:
        """The share at the minimum, where that is a spike, as with zeros or a detection limit."""
        cells = self.trial.values[:, j]
        floor = float(np.nanmin(cells))
        if (cells == floor).sum() < max(SPIKE * (~np.isnan(cells)).sum(), 2 * MIN_CELL_SIZE):
            return []
        return [
            (f"share at the least {self.trial.schema.names[j]}", (MomentFactor(j, upto=floor),))
        ]

    def _endpoint_mean(self, j: int) -> list[_NamedFactors]:
        """An endpoint's mean, or its share of events."""
        schema = self.trial.schema
        return self._means(schema.times_to_event.get(j, j))

    @cached_property
    def _differencing_risks(self) -> set[tuple[int, int]]:
        """The baseline variables and arms in which one or two analysed people lack the value.

        Differencing the analyses with and without such a variable, given its mean, would reveal
        those people's outcome. So the mean is withheld, and the variable enters no further
        analysis. One with many levels has too many means for that to work.
        """
        schema, values, risks = self.trial.schema, self._analysed.values, set()
        known = ~np.isnan(values[:, [endpoint.variable for endpoint in endpoints(schema)]])
        for j, arm in itertools.product(schema.having("baseline"), self._arms):
            lacking = (np.isnan(values[:, j]) & (values[:, schema.arm] == arm)) @ known.astype(int)
            if is_small_cell(lacking).any() and len(self._means(j)) <= MIN_CELL_SIZE:
                risks.add((j, arm))
        return risks

    def _safe(self, analysis: MatchedRegression) -> bool:
        """Whether a regression uses no variable that is open to differencing."""
        used = {j for column in analysis.columns for j in column.variables}
        return analysis.complete or not used & {j for j, _ in self._differencing_risks}

    def _survival(self) -> Iterator[_NamedFactors]:
        """The shares with an event by three times, which keep the shape of survival curves."""
        schema, values = self.trial.schema, self.trial.values
        for time, flag in schema.times_to_event.items():
            for level in schema.event_codes(flag)[:1]:
                times = np.sort(values[values[:, flag] == level, time])
                times = times[~np.isnan(times)]
                for part in np.array_split(times, 3) if len(times) >= 6 * MIN_CELL_SIZE else ():
                    upto = float(part.mean())
                    name = f"share with an event by {schema.names[time]} {upto:.3g}"
                    yield name, (MomentFactor(time, upto=upto), MomentFactor(flag, level))

    def _complete_means(self, variables: list[int]) -> Iterator[Moment]:
        """The means after imputation, which the table of `--complete` should have."""
        schema, stack = self.trial.schema, self._stacked
        for j in variables:
            for name, factors in self._means(j) if self.trial.missing[:, j].any() else ():
                cells = factors[0].cells(schema, stack.values)
                seen = ~np.isnan(cells)
                value = float(np.average(cells[seen], weights=stack.frequencies[seen]))
                yield Moment("visit", f"{name}, without gaps", factors, value, complete=True)

    def _by_arm(
        self,
        group: Group,
        quantities: Iterable[_NamedFactors],
        given: int | None = None,
        arms: Sequence[int] = (),
    ) -> Iterator[Moment]:
        """These means in each arm; with `given`, among the people who have that variable."""
        schema = self.trial.schema
        if given is not None and not np.isnan(self.trial.values[:, given]).any():
            return
        among = "" if given is None else f", with {schema.names[given]}"
        for name, factors in quantities:
            for arm in arms or self._arms:
                label = schema.variables[schema.arm].levels[arm]
                moment = Moment(group, f"{name} in arm {label}{among}", factors, 0.0, arm, given)
                yield from self._with_real_value(moment)

    def _variances(self, j: int, by_arm: bool) -> Iterator[Moment]:
        schema = self.trial.schema
        labels = schema.variables[schema.arm].levels
        for arm in self._arms if by_arm else [None]:
            name = f"variance of {schema.names[j]}" + f" in arm {labels[arm or 0]}" * by_arm
            mean = Moment("variance", name, (MomentFactor(j),), 0.0, arm)
            cells = mean.cells(schema, self.trial.values, self._factor_cache)
            if (~np.isnan(cells)).sum() >= 2 * MIN_CELL_SIZE:
                centred = MomentFactor(
                    j, centre=float(round_centres(np.nanmean(cells), np.nanstd(cells)))
                )
                yield from self._with_real_value(
                    Moment("variance", name, (centred, centred), 0.0, arm)
                )

    def _correlations(self) -> Iterator[Moment]:
        """Covariances, from the most strongly correlated pair down."""
        schema, values = self.trial.schema, self.trial.values
        free = [j for j in self._variables if schema.variables[j].derived is None]
        named = [(name, factors[0]) for j in free for name, factors in self._means(j)]
        if len(named) < 2:
            return
        cells = np.array([factor.cells(schema, values) for _, factor in named])
        centres = round_centres(np.nanmean(cells, axis=1), np.nanstd(cells, axis=1)).tolist()
        centred = [replace(x, centre=c) for (_, x), c in zip(named, centres, strict=True)]
        variable = np.array([factor.variable for factor in centred])
        first, second = np.nonzero(np.triu(variable[:, None] != variable))
        strength = np.nan_to_num(np.abs(matrices.correlations(cells, cells)))[first, second]
        names = [name.split(" ", 2)[2] for name, _ in named]
        for k in matrices.descending_order(strength):
            a, b = first[k], second[k]
            name = f"covariance of {names[a]} and {names[b]}"
            yield from self._with_real_value(
                Moment("correlation", name, (centred[a], centred[b]), 0.0), 4 * MIN_CELL_SIZE
            )

    def _with_real_value(self, moment: Moment, min_people: int = MIN_CELL_SIZE) -> Iterator[Moment]:
        """The moment with its real value, unless disclosure control withholds it."""
        cells = moment.cells(self.trial.schema, self.trial.values, self._factor_cache)
        seen, (first, *others) = ~np.isnan(cells), moment.factors
        if seen.sum() < min_people or not (others or first.empty or self._admit_mean(moment, seen)):
            return
        for factor in moment.factors if others else ():
            # A product with a level is a mean of those who have it, and of those who do not.
            having = (self.trial.values[seen, factor.variable] == factor.level).sum()
            if is_small_cell(np.array([having, seen.sum() - having])).any():
                return
        yield replace(moment, value=float(cells[seen].mean()))

    def _admit_mean(self, mean: Moment, people: np.ndarray) -> bool:
        """Record a mean as released, unless it is open to a differencing attack.

        It is if another mean of the variable is of the same people but for one or two. A change
        from baseline counts as a mean of its baseline too.
        """
        schema, j = self.trial.schema, mean.factors[0].variable
        relation = schema.variables[j].derived
        if (j, mean.arm) in self._differencing_risks:
            return False
        parts = [j, *map(schema.index, relation.parents if relation else ())]
        others = [self._mean_subsets.setdefault((k, mean.arm), []) for k in parts]
        if any(is_small_cell((people != rows).sum()) for sets in others for rows in sets):
            return False
        for sets in others:
            sets.append(people)
        return True
