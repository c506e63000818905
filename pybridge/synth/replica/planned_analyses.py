"""The regressions that a statistical analysis plan would hold for an endpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pybridge.analysis.context import AnalysisOptions
from pybridge.analysis.covariates import adjustable_baseline
from pybridge.analysis.endpoints import Endpoint
from pybridge.analysis.estimators import ESTIMATORS
from pybridge.analysis.reproduced import named_analysis, usual_mmrm
from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.matrices import correlations
from pybridge.regression.forward_selection import PEOPLE_PER_TERM
from pybridge.regression.stepwise import forward_selection
from pybridge.synth.replica.regressions import Family, MatchedRegression
from pybridge.table.formula import DesignColumn, Factor, Formula, formula_design
from pybridge.trial.trial import Trial

_MAX_EXTRA_COVARIATES = 3


@dataclass
class PlannedAnalyses:
    """One endpoint's regressions on the arm, under the usual choices of covariate adjustment."""

    trial: Trial
    endpoint: Endpoint

    @cached_property
    def primary(self) -> list[MatchedRegression]:
        """Unadjusted and adjusted: by the endpoint's own measure, and as a difference in means."""
        stated = self.trial.schema.analysis.adjust
        adjusted = (
            self.on_baseline
            if stated is None
            else self._adjusted("adjusted", self._stated_covariates)
        )
        plain = [self._adjusted("unadjusted", []), adjusted]
        return plain + [form for analysis in plain for form in self._other_scale(analysis)]

    @cached_property
    def on_baseline(self) -> MatchedRegression:
        """Adjusted for all of baseline or, where the people are too few, for what predicts most."""
        everything = self._adjusted("adjusted for all baseline", self._baseline)
        rows = everything.rows(self.trial.schema, self.trial.values)
        if not rows.used.any():
            return self._adjusted("adjusted for the strongest baseline", self._forward_selected(3))
        max_terms = int(
            rows.likelihood(np.ones(len(self.trial))).effective_size(np.ones(len(rows.y)))
            / PEOPLE_PER_TERM
        )
        if len(everything.columns) <= max_terms:
            return everything
        return self._adjusted(
            "adjusted for the strongest baseline", self._forward_selected(max(max_terms // 2, 1))
        )

    def with_categories(self) -> Iterator[MatchedRegression]:
        """The adjusted analysis as `estimate` has it, if a rating is among its covariates."""
        if any(self.trial.schema.variables[k].kind == "ordinal" for k in self._covariates):
            name = self.primary[1].name.removeprefix(f"{self.endpoint.name}, ")
            yield self._adjusted(f"{name}, with ratings as categories", self._covariates, False)

    def variants(self) -> Iterator[MatchedRegression]:
        """Other common adjustments, and the primary analyses of the complete table."""
        schema, j = self.trial.schema, self.endpoint.variable
        yield self.on_baseline
        for covariates in (self._own_baseline, self._most_correlated):
            if covariates:
                names = " and ".join(schema.names[k] for k in covariates)
                yield self._adjusted(f"adjusted for {names}", covariates)
        for analysis in self.primary[:2]:
            if self.trial.missing[
                :, [j, *(k for c in analysis.columns for k in c.variables)]
            ].any():
                yield replace(analysis, name=f"{analysis.name}, without gaps", complete=True)

    def by_other_estimators(self) -> Iterator[AnalysisOptions]:
        """The spec's estimator, and the MMRM of an outcome that some people lack."""
        trial, schema, name = self.trial, self.trial.schema, self.endpoint.name
        stated, used = AnalysisOptions(outcome=name).as_planned(schema), self._covariates
        if stated.names_estimator and stated.estimator in (None, *ESTIMATORS.bundled):
            yield named_analysis(trial, stated, used)
        if trial.missing[:, self.endpoint.variable].sum() >= MIN_CELL_SIZE:
            simpler = self._own_baseline or self._most_correlated
            for covariates in [used] if schema.analysis.adjust is not None else [used, simpler]:
                if mixed := usual_mmrm(trial, name, covariates):
                    yield mixed

    def with_one_more_covariate(self) -> Iterator[MatchedRegression]:
        """Adjusted for the key baseline and one other: a site first, as analysis plans have it.

        Between them, these hold the effect steady under any choice of covariates.
        """
        schema, key = self.trial.schema, self._own_baseline or self._most_correlated
        others = [j for j in self._baseline if j not in key and not schema.variables[j].derived]
        others.sort(
            key=lambda j: (
                -len(schema.variables[j].levels) * (schema.variables[j].kind == "categorical")
            )
        )
        for j in others[:_MAX_EXTRA_COVARIATES] if len(others) > 1 else ():
            names = " and ".join(schema.names[k] for k in (*key, j))
            yield self._adjusted(f"adjusted for {names}", [*key, j])

    def subgroups(self) -> Iterator[MatchedRegression]:
        """The effect in each level of the spec's `subgroups`, or in each half of a number."""
        schema = self.trial.schema
        for j in (schema.of_column(name)[0] for name in schema.analysis.subgroups):
            variable, cells = schema.variables[j], self.trial.values[:, j]
            cells = cells[~np.isnan(cells)]
            parts = {f"={label}": (k - 0.5, k + 0.5) for k, label in enumerate(variable.levels)}
            if not variable.discrete and len(cells) and cells.max() > (median := np.median(cells)):
                cut = float(cells[cells <= median].max() + cells[cells > median].min()) / 2
                parts = {" to its median": (-1e300, cut), " above its median": (cut, 1e300)}
            analyses = self.primary[: 2 if schema.analysis.adjust else 1]
            for analysis in analyses:
                for label, (low, high) in parts.items():
                    name = f"{analysis.name}, {variable.name}{label}"
                    yield replace(analysis, name=name, subgroup=(j, low, high))

    @staticmethod
    def formulas(trial: Trial) -> list[MatchedRegression]:
        """The spec's `formulas`. A count is fitted both by least squares and by Poisson's model."""
        schema, found = trial.schema, []
        for text in schema.analysis.formulas:
            formula = schema.formula(text)
            response, variable = formula.response, schema.variables[formula.response.variable]
            columns = tuple(formula.expand(schema.variables, trial.values, schema.references))
            plain = not response.function
            if variable.kind == "categorical":
                continue
            if variable.kind == "binary":
                events = schema.event_codes(response.variable)
                scores = tuple(float(k in events) for k in range(len(variable.levels)))
                found.append(MatchedRegression(text, "logistic", response, columns, scores))
                continue
            timed = plain and response.variable in schema.times_to_event
            family: Family = "cox" if timed else "linear"
            found.append(
                MatchedRegression(text, family, replace(response, categorical=False), columns)
            )
            if variable.kind == "count" and plain:
                found.append(replace(found[-1], name=f"{text}, Poisson", family="poisson"))
        return found

    @cached_property
    def _covariates(self) -> list[int]:
        """Those of the primary adjusted analysis."""
        used = {k for column in self.primary[1].columns for k in column.variables}
        return sorted(used - {self.trial.schema.arm})

    @cached_property
    def _baseline(self) -> list[int]:
        return adjustable_baseline(self.trial)

    @property
    def _stated_covariates(self) -> list[int]:
        schema = self.trial.schema
        return [schema.of_column(name)[0] for name in schema.analysis.adjust or ()]

    @property
    def _own_baseline(self) -> list[int]:
        """The endpoint's own value at baseline, where the table's shape tells which that is."""
        variables = self.trial.schema.variables
        own = variables[self.endpoint.variable]
        parents = own.derived.parents if own.derived else ()
        return [
            j
            for j in self._baseline
            if variables[j].name in parents or variables[j].column == own.column
        ]

    @cached_property
    def _most_correlated(self) -> list[int]:
        """The baseline variable that is most correlated with the endpoint."""
        trial, columns = self.trial, self._columns(self._baseline, True)
        if not columns:
            return []
        x = formula_design(trial.schema.variables, columns, trial.values).T[1:]
        strength = np.nan_to_num(np.abs(correlations(self.endpoint.columns(trial)[:1], x)[0]))
        return [*columns[strength.round(9).argmax()].variables]

    def _forward_selected(self, most: int) -> list[int]:
        """The baseline variables that forward selection finds, with its own baseline."""
        schema, values = self.trial.schema, self.trial.values
        rows = self._adjusted("", []).rows(schema, values)
        columns = self._columns(self._baseline, True)
        if not rows.used.any() or not columns:
            return []
        x = formula_design(schema.variables, columns, values[rows.used])[:, 1:]
        means = np.nansum(x, axis=0) / np.maximum((~np.isnan(x)).sum(axis=0), 1)
        likelihood, arms = rows.likelihood(np.ones(len(values))), rows.x.shape[1]
        y = likelihood.at(np.zeros(len(x))).scores if rows.family == "cox" else rows.y
        x = np.column_stack([rows.x, np.where(np.isnan(x), means, x)])
        found = {
            j
            for k in forward_selection(x, y, range(arms), most)[arms:]
            for j in columns[k - arms].variables
        }
        return sorted(found | {*self._own_baseline})

    def _columns(self, variables: Sequence[int], trends: bool) -> list[DesignColumn]:
        schema = self.trial.schema
        factors = []
        for j in variables:
            variable = schema.variables[j]
            trend = trends and variable.kind == "ordinal" and variable.numbered and j != schema.arm
            factors.append((Factor(variable.name, j, variable.discrete and not trend),))
        columns = []
        for term in factors:
            columns += Formula("", term[0], (term,)).expand(
                schema.variables, self.trial.values, schema.references
            )
        return columns

    def _adjusted(
        self, name: str, covariates: Sequence[int], trends: bool = True
    ) -> MatchedRegression:
        """The regression on arm and covariates. With `trends`, a numbered rating is linear."""
        schema, endpoint = self.trial.schema, self.endpoint
        variable = schema.variables[endpoint.variable]
        columns = tuple(self._columns([schema.arm, *covariates], trends))
        response, name = Factor(variable.name, endpoint.variable, False), f"{endpoint.name}, {name}"
        if endpoint.measure == "odds_ratio":
            scores = tuple(float(k in endpoint.levels) for k in range(len(variable.levels)))
            return MatchedRegression(name, "logistic", response, columns, scores)
        return MatchedRegression(
            name, "cox" if endpoint.kind == "time_to_event" else "linear", response, columns
        )

    def _other_scale(self, analysis: MatchedRegression) -> Iterator[MatchedRegression]:
        """A count's Poisson regression, or a rating's ridit analysis (Bross 1958).

        Rank tests and win odds rest on the ridits.
        """
        variable = self.trial.schema.variables[self.endpoint.variable]
        if variable.kind == "count":
            yield replace(analysis, name=f"{analysis.name}, Poisson", family="poisson")
        elif variable.kind == "ordinal":
            cells = self.trial.values[:, self.endpoint.variable]
            counts = np.bincount(
                cells[~np.isnan(cells)].astype(int), minlength=len(variable.levels)
            )
            ridits = (np.cumsum(counts) - counts / 2) / max(int(counts.sum()), 1)
            yield replace(analysis, name=f"{analysis.name}, ridits", scores=tuple(ridits.tolist()))
