"""Linear and logistic regression of one column on others, on multiply imputed data.

The engine fits the full model by maximum likelihood where there are enough people for it. Otherwise
terms are chosen by forward selection, and the fit is penalized.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from pybridge.base.disclosure_policy import NO_CONTROL, DisclosurePolicy
from pybridge.base.documents import Document
from pybridge.base.errors import listing
from pybridge.base.notes import Note
from pybridge.base.words import some
from pybridge.engines.protocol import Engine, Family, Fit
from pybridge.regression.aliasing import attribute_to_treatment, drop_collinear
from pybridge.regression.forward_selection import PEOPLE_PER_TERM, Selection, TermSearch
from pybridge.regression.likelihoods import Binomial, Gaussian, Likelihood, maximize
from pybridge.table.cases import Cases
from pybridge.table.column import Column
from pybridge.table.design import Term, design, interactions

SEPARATION = "separation"  # the kind of its notes on complete and quasi-complete separation
Place = tuple[str, str]  # the step and the column that a note is about


class Regression(Document):
    """A linear predictor, with one set of coefficients per imputation."""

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
        """The pooled fit: the mean of the coefficients over imputations, as in Rubin's rules."""
        return Regression(self.terms, self.coefficients.mean(axis=0, keepdims=True))

    def named(self, columns: Sequence[Column]) -> dict[str, float]:
        """The mean coefficients by name. An incomplete V is shown as seen(V) and seen(V):V."""
        intercept, *slopes = self.coefficients.mean(axis=0).tolist()
        flagged = {term.variable for term in self.terms if term.seen and term.plain}
        named = {"intercept": intercept}
        for term, slope in zip(self.terms, slopes, strict=True):
            name = term.name(columns)
            if term.variable in flagged and not term.seen and term.plain:
                flag = Term(term.variable, seen=True).name(columns)
                named["intercept"] += slope * term.fill
                named[flag] = named.get(flag, 0.0) - slope * term.fill
                name = f"{flag}:{name}"
            named[name] = named.get(name, 0.0) + slope
        return named


@dataclass
class Regressor:
    """Selects terms and fits regressions among one table's columns, and notes its decisions."""

    columns: Sequence[Column]
    engine: Engine
    policy: DisclosurePolicy = NO_CONTROL  # no term rests on under its minimum cell size
    penalize: bool = False  # give every logistic fit a weakly informative prior
    flexible: bool = False  # penalize, look for curves and interactions, and take ratings as trends
    people_per_term: float = PEOPLE_PER_TERM  # with fewer, main effects are selected
    treatment: int | None = None  # a categorical column whose terms are never dropped
    modifiers: tuple[int, ...] = ()  # the columns that always interact with the treatment
    randomized: bool = False  # the treatment is, so it keeps any effect aliased with the `strata`
    strata: Collection[int] = ()  # the categorical columns that precede the treatment
    shortlist: Collection[int] | None = None  # the only predictors in use, after a screen
    screened_out: int = 0  # the terms which that ruled out; selection is charged for them too
    notes: list[Note] = field(default_factory=list)

    def copy(self, **changes: Any) -> Self:
        """A regressor like this one, with these fields changed and no notes yet."""
        return dataclasses.replace(self, notes=[], **changes)

    def resolve_aliasing(self, terms: Sequence[Term], beta: np.ndarray, cases: Cases) -> np.ndarray:
        """Equivalent coefficients, in which a randomized treatment has any aliased effect."""
        if not self.randomized:
            return beta
        return attribute_to_treatment(terms, beta, cases, self.treatment, self.strata)

    def shortlisted(self, predictors: Sequence[int]) -> Sequence[int]:
        """Those of the predictors that no screen has ruled out."""
        shortlist = self.shortlist
        return predictors if shortlist is None else [j for j in predictors if j in shortlist]

    def effects(self, cases: Cases, predictors: Sequence[int], place: Place) -> tuple[Term, ...]:
        """The predictors' main effects on these rows, and the treatment's with `modifiers`."""
        columns, predictors = self.columns, self.shortlisted(predictors)
        terms = tuple(
            term
            for j in predictors
            for term in cases.effects(columns, j, self.policy.min_cell_size, self.flexible)
        )
        self._note_lost_levels(cases, predictors, terms, place)
        for product in interactions(terms, self.treatment, self.modifiers):
            if cases.frequencies @ (product.column(cases.values) != 0) >= self.policy.min_cell_size:
                terms += (product,)
        whole = self.flexible and not self.screened_out
        return drop_collinear(terms, cases, self.treatment) if whole else terms

    def search(self, cases: Cases, likelihood: Likelihood, effects: Sequence[Term]) -> TermSearch:
        """Forward selection among the effects. The treatment's terms are always kept."""
        kept = {term for term in effects if term.variable == self.treatment or term.within}
        return TermSearch(
            likelihood,
            cases.values,
            cases.frequencies,
            effects,
            kept,
            self.policy.min_cell_size,
            self.people_per_term,
            self.screened_out,
        )

    def select(self, cases: Cases, likelihood: Likelihood, effects: Sequence[Term]) -> Selection:
        """The model that `search` finds, with curves if the regressor is flexible."""
        search = self.search(cases, likelihood, effects)
        return search.curved if self.flexible else search.linear

    def note_selection(self, selected: Selection, place: Place) -> None:
        """List what `select` left out or found."""
        if selected.reduced:
            self.notes.append(Note(*place, "too few people for a full model, so it was simplified"))
        columns = self.columns
        pairs = (sorted({t.variable, (t.times or t).variable}) for t in selected.curves)
        found = dict.fromkeys(
            f"an interaction of {columns[a].name} with {columns[b[0]].name}"
            if b
            else f"a nonlinear effect of {columns[a].name}"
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
        if not observed.any() or not likelihood_of(observed).effective_size(
            cases.frequencies[observed]
        ):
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
        beta = self.resolve_aliasing(selected.terms, beta, cases)
        return Regression(selected.terms, beta[None]), selected.bic

    def fit(
        self,
        cases: Cases,
        response: Callable[[int], np.ndarray],
        predictors: Sequence[int],
        family: Family,
        place: Place,
    ) -> tuple[Regression, list[np.ndarray]]:
        """Fit each imputation of the cases. Returns the fits, and the residuals of linear ones.

        `response(i)` is the response in imputation i, with NaN in the rows to leave out.
        """
        kind, used = Gaussian if family == "gaussian" else Binomial, ~np.isnan(response(0))
        first = cases.where(used)
        terms = self.effects(first, predictors, place)
        likelihood = kind(response(0)[used], first.fit_weights)
        precision, stepwise = None, False
        if (
            self.flexible
            or len(terms) + 1 > likelihood.effective_size(first.frequencies) / self.people_per_term
        ):
            selected = self.select(first, likelihood, terms)
            self.note_selection(selected, place)
            terms, precision, stepwise = selected.terms, selected.precision, True
        weighted = cases.weights is not None or (cases.frequencies != 1).any()
        coefficients, residuals = list[np.ndarray](), []
        for i, x in enumerate(_designs(terms, cases)):
            y, weights = response(i), cases.fit_weights
            if not (used := ~np.isnan(y)).all():
                x, y, weights = x[used], y[used], weights[used]
            if stepwise and i == 0:
                beta = self.resolve_aliasing(terms, selected.coefficients, first)
            elif stepwise or (family == "binomial" and self.penalize):
                beta = maximize(
                    kind(y, weights), x, precision, coefficients[0] if stepwise else None
                )
                beta = self.resolve_aliasing(terms, beta, first)
            else:
                fit = self.engine.glm(x, y, family, weights if weighted else None)
                if np.isnan(beta := fit.coefficients).any():
                    beta = self.resolve_aliasing(terms, np.nan_to_num(beta), first)
                if i == 0 or not fit.converged:
                    self._note_fit(fit, x, terms, family, place)
            coefficients.append(beta)
            if family == "gaussian":
                residuals.append(y - x @ beta)
        return Regression(terms, np.array(coefficients)), residuals

    def _note_lost_levels(
        self, cases: Cases, predictors: Sequence[int], terms: Sequence[Term], place: Place
    ) -> None:
        columns = self.columns
        effects = Counter(term.variable for term in terms if term.level is not None)
        trends = {term.variable for term in terms if term.level is None and not term.seen}
        lost = [
            columns[j].name
            for j in predictors
            if j not in trends and effects[j] < len(columns[j].levels) - 1
        ]
        if lost:
            message = f"a level of {listing(lost)} has too few people here, and has no effect"
            self.notes.append(Note(*place, message))

    def _note_fit(
        self, fit: Fit, x: np.ndarray, terms: Sequence[Term], family: Family, place: Place
    ) -> None:
        aliased = [t for t, b in zip(terms, fit.coefficients[1:], strict=True) if np.isnan(b)]
        if any(term.variable == self.treatment for term in aliased) and self.randomized:
            self.notes.append(Note(*place, "baseline fixes the arm, which keeps the whole effect"))
            aliased = [term for term in aliased if term.variable != self.treatment]
        if names := [term.name(self.columns) for term in aliased if not term.seen]:
            self.notes.append(Note(*place, f"left out {listing(names)}, which others determine"))
        if family == "binomial":
            errors = np.sqrt(np.abs(np.diag(fit.covariance))) * x.std(axis=0)
            if not fit.converged or (errors > 20).any():
                how = " for some people" if fit.converged else "; the fit did not converge"
                self.notes.append(Note(*place, f"the predictors separate it{how}", SEPARATION))
        self.notes += [
            Note(*place, f"{self.engine.name.title()} warned: {w}") for w in fit.warnings
        ]


def _designs(terms: Sequence[Term], cases: Cases) -> Iterator[np.ndarray]:
    """Each imputation's design matrix. Only the columns with imputed cells are built again."""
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
