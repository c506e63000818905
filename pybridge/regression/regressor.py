"""Regressions of one variable on others, exact where the data allow and simplified where not."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import NO_CONTROL, DisclosurePolicy
from pybridge.base.documents import Document
from pybridge.base.errors import listing
from pybridge.base.notes import Note
from pybridge.base.words import some
from pybridge.engines.protocol import Engine, Family, Fit
from pybridge.regression.aliasing import credit_arm, without_near_copies
from pybridge.regression.forward_selection import PEOPLE_PER_TERM, Selected, select_terms
from pybridge.regression.likelihoods import Binomial, Gaussian, Likelihood, maximize
from pybridge.table.cases import Cases
from pybridge.table.design import Term, design, interactions
from pybridge.trial.schema import Schema, Variable

Place = tuple[str, str]  # the step and the column that a note is about


class Regression(Document):
    """A linear predictor, with one set of coefficients per completed table."""

    terms: tuple[Term, ...]
    coefficients: np.ndarray  # (fits, 1 + terms); the intercept comes first

    def __post_init__(self) -> None:
        if self.coefficients.shape[1:] != (len(self.terms) + 1,):
            raise ValueError("Expected one coefficient per term")

    def predict(self, values: np.ndarray, fit: np.ndarray | int = 0) -> np.ndarray:
        """The linear predictor of each row, from the fit chosen for it."""
        coefficients = self.coefficients.T[:, fit if len(self.coefficients) > 1 else 0]
        eta = np.zeros(len(values)) + coefficients[0]
        for term, coefficient in zip(self.terms, coefficients[1:], strict=True):
            eta += coefficient * term.column(values)
        return eta

    def plus(self, other: "Regression", times: float = 1) -> "Regression":
        """The sum of this fit and a multiple of another. A term that both have appears once."""
        slopes = dict(zip(self.terms, self.coefficients[0, 1:], strict=True))
        own = {replace(term, fill=0.0): term for term in self.terms}
        for term, slope in zip(other.terms, other.coefficients[0, 1:], strict=True):
            term = own.get(replace(term, fill=0.0), term)
            slopes[term] = slopes.get(term, 0) + times * slope
        intercept = self.coefficients[0, 0] + times * other.coefficients[0, 0]
        return Regression(tuple(slopes), np.array([[intercept, *slopes.values()]]))

    def pooled(self) -> "Regression":
        """One fit, with the mean of the coefficients."""
        return Regression(self.terms, self.coefficients.mean(axis=0, keepdims=True))

    def named(self, variables: Sequence[Variable]) -> dict[str, float]:
        """The mean coefficients by name. An incomplete V is shown as seen(V) and seen(V):V."""
        intercept, *slopes = self.coefficients.mean(axis=0).tolist()
        flagged = {term.variable for term in self.terms if term.seen}
        named = {"intercept": intercept}
        for term, slope in zip(self.terms, slopes, strict=True):
            name = term.name(variables)
            if term.variable in flagged and not term.seen and term.plain:
                flag = Term(term.variable, seen=True).name(variables)
                named["intercept"] += slope * term.fill
                named[flag] -= slope * term.fill
                name = f"{flag}:{name}"
            named[name] = slope
        return named


@dataclass
class Regressor:
    """Fits the regressions of one trial, and lists what it decided along the way."""

    schema: Schema
    engine: Engine
    policy: DisclosurePolicy = (
        NO_CONTROL  # no term rests on fewer people than its minimum cell size
    )
    penalize: bool = False  # give every logistic fit a weak prior
    flexible: bool = False  # penalize, look for curves and interactions, and take ratings as trends
    people_per_term: float = PEOPLE_PER_TERM  # with fewer, a model is simplified
    modifiers: tuple[int, ...] = ()  # the variables that always interact with the arm
    notes: list[Note] = field(default_factory=list)

    def afresh(self, **changes: Any) -> "Regressor":
        """A regressor like this one, with no notes yet."""
        return dataclasses.replace(self, notes=[], **changes)

    def effects(self, cases: Cases, predictors: Sequence[int], place: Place) -> tuple[Term, ...]:
        """The predictors' main effects on these rows, and the arm's with the `modifiers`."""
        variables = self.schema.variables
        terms = tuple(
            term
            for j in predictors
            for term in cases.effects(variables, j, self.policy.min_cell_size, self.flexible)
        )
        self._note_lost_levels(cases, predictors, terms, place)
        for product in interactions(terms, self.schema.arm, self.modifiers):
            if cases.people @ (product.column(cases.values) != 0) >= self.policy.min_cell_size:
                terms += (product,)
        return without_near_copies(terms, cases, self.schema.arm) if self.flexible else terms

    def select(self, cases: Cases, likelihood: Likelihood, effects: Sequence[Term]) -> Selected:
        """Choose among the effects, and fit. The arm's and its named interactions always stay."""
        arm = self.schema.arm
        kept = {term for term in effects if term.variable == arm or term.within}
        return select_terms(
            likelihood,
            cases.values,
            cases.people,
            effects,
            kept,
            self.policy.min_cell_size,
            self.flexible,
            self.people_per_term,
        )

    def note_selection(self, selected: Selected, place: Place) -> None:
        """List what `select` left out or found."""
        if selected.thin:
            self.notes.append(Note(*place, "too few people for a full model, so it was simplified"))
        names = self.schema.names
        pairs = (sorted({t.variable, (t.times or t).variable}) for t in selected.curves)
        found = dict.fromkeys(
            f"an interaction of {names[a]} with {names[b[0]]}" if b else f"a curve in {names[a]}"
            for a, *b in pairs
        )
        if found:
            self.notes.append(Note(*place, f"found {some(found, 4)}"))

    def fit_flexible(
        self,
        cases: Cases,
        likelihood_of: Callable[[np.ndarray], Likelihood],
        observed: np.ndarray,
        predictors: Sequence[int],
        place: Place,
    ) -> tuple[Regression, float]:
        """One fit to stacked cases, and its BIC. `likelihood_of` takes a mask of rows.

        Terms are chosen, and curves fitted, where the response is `observed`: the imputations
        that fill the other rows know main effects only.
        """
        if not observed.any() or not likelihood_of(observed).size(cases.people[observed]):
            observed = np.ones(len(cases), dtype=bool)
        seen = cases.where(observed)
        selected = self.select(seen, likelihood_of(observed), self.effects(seen, predictors, place))
        self.note_selection(selected, place)
        beta, free = selected.coefficients.copy(), selected.free + 1
        if not observed.all():
            x, everyone = design(selected.terms, cases.values), np.ones(len(cases), dtype=bool)
            beta[:free] = maximize(
                likelihood_of(everyone),
                x[:, :free],
                selected.precision[:free],
                beta[:free],
                x[:, free:] @ beta[free:],
            )
        beta = credit_arm(self.schema, selected.terms, beta, cases)
        return Regression(selected.terms, beta[None]), selected.bic

    def fit(
        self,
        cases: Cases,
        response: Callable[[int], np.ndarray],
        predictors: Sequence[int],
        family: Family,
        place: Place,
    ) -> tuple[Regression, list[np.ndarray]]:
        """Fit each version of the cases. Returns the fits, and the residuals of linear ones.

        `response(i)` is version i's response, with NaN in the rows to leave out.
        """
        kind, used = Gaussian if family == "gaussian" else Binomial, ~np.isnan(response(0))
        first = cases.where(used)
        terms, likelihood = (
            self.effects(first, predictors, place),
            kind(response(0)[used], first.mass),
        )
        precision, thin = None, False
        if self.flexible or len(terms) + 1 > likelihood.size(first.people) / self.people_per_term:
            selected = self.select(first, likelihood, terms)
            self.note_selection(selected, place)
            terms, precision, thin = selected.terms, selected.precision, True
        weighted = cases.weights is not None or (cases.people != 1).any()
        coefficients, residuals = list[np.ndarray](), []
        for i, x in enumerate(_designs(terms, cases)):
            y, mass = response(i), cases.mass
            if not (used := ~np.isnan(y)).all():
                x, y, mass = x[used], y[used], mass[used]
            if thin and i == 0:
                beta = credit_arm(self.schema, terms, selected.coefficients, first)
            elif thin or (family == "binomial" and self.penalize):
                beta = maximize(kind(y, mass), x, precision, coefficients[0] if thin else None)
                beta = credit_arm(self.schema, terms, beta, first)
            else:
                fit = self.engine.glm(x, y, family, mass if weighted else None)
                beta = np.nan_to_num(fit.coefficients)
                if np.isnan(fit.coefficients).any():
                    beta = credit_arm(self.schema, terms, beta, first)
                if i == 0 or not fit.converged:
                    self._note_fit(fit, x, terms, family, place)
            coefficients.append(beta)
            if family == "gaussian":
                residuals.append(y - x @ beta)
        return Regression(terms, np.array(coefficients)), residuals

    def _note_lost_levels(
        self, cases: Cases, predictors: Sequence[int], terms: Sequence[Term], place: Place
    ) -> None:
        variables = self.schema.variables
        effects = Counter(term.variable for term in terms if term.level is not None)
        trends = {term.variable for term in terms if term.level is None and not term.seen}
        lost = [
            variables[j].name
            for j in predictors
            if j not in trends and effects[j] < len(variables[j].levels) - 1
        ]
        if lost:
            message = f"a level of {listing(lost)} has too few people here, and has no effect"
            self.notes.append(Note(*place, message))

    def _note_fit(
        self, fit: Fit, x: np.ndarray, terms: Sequence[Term], family: Family, place: Place
    ) -> None:
        aliased = [t for t, b in zip(terms, fit.coefficients[1:], strict=True) if np.isnan(b)]
        if any(term.variable == self.schema.arm for term in aliased) and self.schema.randomized:
            self.notes.append(Note(*place, "baseline fixes the arm, which keeps the whole effect"))
            aliased = [term for term in aliased if term.variable != self.schema.arm]
        if names := [term.name(self.schema.variables) for term in aliased if not term.seen]:
            self.notes.append(Note(*place, f"left out {listing(names)}, which others determine"))
        if family == "binomial":
            errors = np.sqrt(np.abs(np.diag(fit.covariance))) * x.std(axis=0)
            if not fit.converged:
                self.notes.append(
                    Note(*place, "the predictors separate it; the fit did not converge")
                )
            elif (errors > 20).any():
                self.notes.append(Note(*place, "the predictors separate it for some people"))
        self.notes += [
            Note(*place, f"{self.engine.name.title()} warned: {w}") for w in fit.warnings
        ]


def _designs(terms: Sequence[Term], cases: Cases) -> Iterator[np.ndarray]:
    """Each version's design. Only the columns with imputed cells are built again."""
    x = design(terms, cases.values)
    changing = [
        (k, term)
        for k, term in enumerate(terms, 1)
        if (term.variable in cases.draws and not term.seen) or term.times
    ]
    for table in cases.versions():
        for k, term in changing:
            x[:, k] = term.column(table)
        yield x
