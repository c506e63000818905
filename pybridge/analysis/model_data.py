"""What a model formula makes of one table: its design, response, offset and strata."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pybridge.analysis.estimates import Measure
from pybridge.base.errors import InputError, choose
from pybridge.base.words import counted
from pybridge.engines.protocol import Engine, Fit
from pybridge.regression.model_frame import ModelFrame, level_name
from pybridge.regression.model_matrix import INTERCEPT, model_matrix
from pybridge.table.column import Column
from pybridge.table.expression_syntax import column_names, quote, rename
from pybridge.table.expression_values import Labels, Value, as_labels
from pybridge.table.formula_syntax import WrittenFormula, as_call, in_formula, read_formula
from pybridge.trial.schema import Schema


class ModelFamily(NamedTuple):
    """A kind of regression."""

    name: str  # R's
    title: str
    measure: Measure


GAUSSIAN = ModelFamily("gaussian", "Linear regression", Measure.COEFFICIENT)
BINOMIAL = ModelFamily("binomial", "Logistic regression", Measure.ODDS_RATIO)
POISSON = ModelFamily("poisson", "Poisson regression", Measure.RATE_RATIO)
COX = ModelFamily("cox", "Cox regression", Measure.HAZARD_RATIO)
_FAMILIES = {family.name: family for family in (GAUSSIAN, BINOMIAL, POISSON, COX)}
_FAMILIES |= {"linear": GAUSSIAN, "logistic": BINOMIAL}


@dataclass(frozen=True)
class ModelData:
    """A regression's arrays, for the rows that it uses."""

    family: ModelFamily
    names: list[str]  # of the design's columns
    x: np.ndarray
    y: np.ndarray  # for Cox, the event
    time: np.ndarray | None
    offset: np.ndarray | None
    strata: np.ndarray | None
    incomplete: int  # rows that were left out for an empty cell
    event: str  # the level of a factor that a logistic model predicts

    def fit(self, engine: Engine) -> Fit:
        """R's `lm`, `glm` or `coxph`."""
        if self.time is not None:
            return engine.cox(self.x, self.time, self.y, strata=self.strata, offset=self.offset)
        return engine.glm(self.x, self.y, self.family.name, offset=self.offset)  # type: ignore[arg-type]


@dataclass(frozen=True)
class ModelFormula:
    """A formula with its options, to be applied to each completed table."""

    text: str
    family: str | None
    subset: str | None
    columns: tuple[Column, ...]
    schema: Schema | None  # of a trial, which adds aliases, the control arm and the event's levels

    def data(self, values: np.ndarray) -> ModelData:
        """The arrays of one table. As in R, a row with an empty cell is left out."""
        family = None if self.family is None else choose("family", self.family.lower(), _FAMILIES)
        with in_formula(self.text):
            return self._data(values, family)

    def _data(self, values: np.ndarray, family: ModelFamily | None) -> ModelData:
        left, right = self._frames(values)
        response, written, intercept = self._written
        terms, offsets, strata = _specials(written)
        family, outcome, event = self._response(left, response, family)
        if strata and family is not COX:
            raise InputError("strata() belongs in a Cox model, whose response is Surv().")
        own = self._resolved(response, -1)
        if any(len(term) == 1 and self._resolved(term[0], 0) == own for term in terms):
            raise InputError("the response is also among its terms.")
        found = {variable: right.value(variable) for term in terms for variable in term}
        shifts = {variable: right.numbers(variable) for variable in offsets}
        groups = {variable: as_labels(right.value(variable)).codes for variable in strata}

        chosen = np.ones(len(values), dtype=bool)
        if self.subset is not None:
            condition = right.value(self.subset)
            if getattr(condition, "levels", ()) != (False, True):
                raise InputError("`subset` must be true or false in each row, as age >= 18 is.")
            chosen = condition.codes == 1
        known = _known(left, {response: outcome}, chosen)
        rows = np.flatnonzero(known & _known(right, found | shifts | groups, chosen))
        if not len(rows):
            raise InputError("no row is left to analyse.")
        names, x = model_matrix(terms, intercept or family is COX, found, rows)
        if family is COX:
            names, x = names[1:], x[:, 1:]
        if not names:
            raise InputError("there is no coefficient to estimate. Name a term.")
        _check_response(family, response, outcome[rows])
        return ModelData(
            family,
            names,
            x,
            y=outcome[rows, -1],
            time=outcome[rows, 0] if family is COX else None,
            offset=np.sum([*shifts.values()], axis=0)[rows] if shifts else None,
            strata=_strata(np.array([*groups.values()]).T[rows]) if groups else None,
            incomplete=int(chosen.sum()) - len(rows),
            event=event,
        )

    def intercept_only(self) -> "ModelFormula":
        """The null model of a test of all terms. It keeps the response and any offset."""
        response, written, intercept = self._written
        if not intercept:
            raise InputError(f"The model has no {INTERCEPT}, so name the null model.")
        offsets = "".join(f" + offset({variable})" for variable in _specials(written)[1])
        return replace(self, text=f"{response} ~ 1{offsets}")

    def readings(self) -> list[str]:
        """Which visit each repeated column of a long table stands for."""
        response, terms, _ = self._written
        right = " + ".join(variable for term in terms for variable in term)
        return [
            f"{name} is {self._resolved(quote(name), k)} {side}"
            for k, side, text in ((-1, "as the response", response), (0, "in the terms", right))
            for name in column_names(text)
            if len(self._aliases.get(name, ())) > 1
        ]

    @cached_property
    def _written(self) -> WrittenFormula:
        used = column_names(self._resolved(read_formula(self.text, ()).response, -1))
        return read_formula(self.text, [c.name for c in self.columns if c.name not in used])

    @cached_property
    def _aliases(self) -> dict[str, list[int]]:
        return self.schema.formula_names if self.schema else {}

    def _resolved(self, text: str, visit: int) -> str:
        """The text with the columns' own names in place of aliases."""
        return rename(
            text, {name: self.columns[at[visit]].name for name, at in self._aliases.items()}
        )

    def _frames(self, values: np.ndarray) -> tuple[ModelFrame, ModelFrame]:
        """For the response, in which a repeated column is its last visit, and for the terms."""
        if self.schema is None:
            return (ModelFrame(self.columns, values),) * 2
        last, first = ({n: at[k] for n, at in self._aliases.items()} for k in (-1, 0))
        return (
            ModelFrame(self.columns, values, last, coded=True),
            ModelFrame(self.columns, values, first, self.schema.references, coded=True),
        )

    def _response(
        self, frame: ModelFrame, text: str, family: ModelFamily | None
    ) -> tuple[ModelFamily, np.ndarray, str]:
        """The family, the response as (rows, 1) or as time and event, and a modelled level."""
        call, j, schema = as_call(text), frame.place(text), self.schema
        if schema and j in schema.having("time") and family in (None, COX):
            return COX, np.c_[frame.numbers(text), schema.happened(frame.values)], ""
        if (family is COX) != (surv := bool(call and call.name == "Surv")) and family is not None:
            raise InputError("the Cox family and a response of Surv(time, event) go together.")
        if call and surv:
            parts = [*call.arguments, *(call.keywords.get(k) for k in ("time", "event"))]
            if len(given := [*filter(None, parts)]) != 2 or len(
                call.keywords.keys() - {"time", "event"}
            ):
                raise InputError("the response must be Surv(time, event), for right censoring.")
            return COX, np.c_[frame.numbers(given[0]), self._events(frame, given[1])], ""
        value = frame.value(text)
        if not isinstance(value, Labels):
            return family or GAUSSIAN, frame.numbers(text)[:, None], ""
        binary = len(value.levels) == 2
        if binary and family in (None, BINOMIAL):
            (code, *_) = schema.event_codes(j) if schema and j is not None else (1,)
            y = value.mapped([k == code for k in range(2)])
            return BINOMIAL, y[:, None], level_name(value.levels[code])
        if family is BINOMIAL or any(isinstance(level, str) for level in value.levels):
            raise InputError(
                f"the response {text} is a factor with {counted(len(value.levels), 'level')}. "
                f"Compare it with one, as in {text} == {value.levels[-1]!r}, or use as.numeric()."
            )
        return family or GAUSSIAN, frame.numbers(text)[:, None], ""

    def _events(self, frame: ModelFrame, text: str) -> np.ndarray:
        """As in R, the status is true or false, 1 or 0, or 2 or 1. A trial's is its spec's."""
        if self.schema and frame.place(text) in self.schema.having("event"):
            return self.schema.happened(frame.values)
        value = frame.value(text)
        if not any(isinstance(level, str) for level in getattr(value, "levels", ())):
            status = frame.numbers(text)
            status = status - (np.nanmax(status, initial=0) == 2)
            if np.isin(status[~np.isnan(status)], (0, 1)).all():
                return status
        raise InputError(
            f"the event {text} is not coded 0 and 1, or 1 and 2. Say which value is the event, "
            f"as in Surv(time, {text} == 'dead')."
        )


def _specials(
    written: tuple[tuple[str, ...], ...],
) -> tuple[list[tuple[str, ...]], list[str], list[str]]:
    """The terms that have coefficients, the offsets' variables, and those of the strata."""
    terms: list[tuple[str, ...]] = []
    special: dict[str, list[str]] = {"offset": [], "strata": []}
    for term in written:
        calls = [call for call in map(as_call, term) if call and call.name in special]
        if not calls:
            terms.append(term)
        elif len(term) > 1 or calls[0].keywords or not calls[0].arguments:
            raise InputError(f"{calls[0].name}() must be a term by itself, with only variables.")
        else:
            special[calls[0].name] += calls[0].arguments
    return terms, special["offset"], special["strata"]


def _known(frame: ModelFrame, found: dict[str, Value], chosen: np.ndarray) -> np.ndarray:
    """The chosen rows in which every variable has a value. Only an empty cell excuses one."""
    known = chosen.copy()
    for variable, value in found.items():
        cells = value.codes if isinstance(value, Labels) else value
        empty = np.isnan(cells).reshape(len(chosen), -1).any(axis=1) & chosen
        if empty.any():
            names = {*column_names(variable)}
            read = [j for j, column in enumerate(frame.columns) if column.name in names]
            read += [j for name, j in frame.aliases.items() if name in names]
            if undefined := int((empty & ~np.isnan(frame.values[:, read]).any(axis=1)).sum()):
                raise InputError(
                    f"{variable} is infinite or undefined in {counted(undefined, 'row')}, as the "
                    "logarithm of 0 is. Change it, bound the imputations, or use `subset`."
                )
        known &= ~empty
    return known


def _strata(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


def _check_response(family: ModelFamily, text: str, outcome: np.ndarray) -> None:
    y = outcome[:, -1]
    if family is BINOMIAL and not np.isin(y, (0, 1)).all():
        raise InputError(
            f"the response {text} must be 0 or 1, a factor with two levels, or a condition such "
            f"as {text} == 2."
        )
    if family is POISSON and (y < 0).any():
        raise InputError(f"the response {text} is a count, so it cannot be negative.")
    if family is COX and not y.any():
        raise InputError("there are no events.")
