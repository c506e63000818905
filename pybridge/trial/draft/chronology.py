"""Which columns were known at randomization: a two-state hidden Markov model over file order.

Tables keep baseline columns together, and follow-up columns together, so each column's evidence
counts for its neighbours too. The losses are unequal: in `baseline` an outcome loses its effect,
while a covariate among the follow-up keeps its distribution. So doubt goes to follow-up.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pybridge.table.cleaning import numbers_of
from pybridge.trial.draft import conventions
from pybridge.trial.draft.balance import balance_p, bayes_factor
from pybridge.trial.draft.draft_spec import DraftSpec, codes_of, is_called
from pybridge.trial.draft.repeated_measures import Timing, time_stamp
from pybridge.trial.rows import first_values

DOUBT = 0.15  # the most probability of follow-up that a baseline column may have
_SURE, _STRONG, _WEAK = 1e4, 30.0, 3.0  # likelihood ratios of follow-up to baseline
_STRAY = 0.02  # the share of columns that stand among those of the other kind
_BOUNDARY = 0.7  # the probability that follow-up begins after the arm, or with a named visit
_BEYOND_CHANCE, _FAR_BEYOND = 0.01, 0.001  # p-values


class PerPerson:
    """Columns with a value per person, among those who have an arm, and their balance."""

    def __init__(self, plan: DraftSpec) -> None:
        self.plan, self.person = plan, plan.person
        arm = first_values(codes_of(plan.clean[plan.arm]), self.person)[0]
        self.assigned = ~np.isnan(arm)
        self.arm, self.unit = arm[self.assigned].astype(int), np.arange(self.assigned.sum())
        if cluster := plan.keys.get("cluster"):
            self.unit = pd.factorize(self.cells(cluster))[0]

    def cells(self, name: str, rows: np.ndarray | bool = True) -> np.ndarray:
        """Each person's first value in these rows: a number, or a label's code."""
        cells = self.plan.clean[name]
        values = codes_of(cells) if cells.dtype == "category" else numbers_of(cells)
        return first_values(np.where(rows, values, np.nan), self.person)[0][self.assigned]

    def p(self, name: str, cells: np.ndarray) -> float:
        """The p-value for a difference between the arms in these cells of a column."""
        nominal = self.plan.clean[name].dtype == "category" or name in self.plan.groups
        return balance_p(cells, nominal, self.arm, self.unit)


def follow_up_probabilities(
    plan: DraftSpec, names: list[str], timing: Timing, outcomes: Collection[str]
) -> dict[str, float]:
    """The probability that each column follows randomization. It also tells a cohort."""
    people = PerPerson(plan)
    cells = {name: people.cells(name) for name in names}
    ratios = {name: _by_name(plan, name, timing, outcomes) for name in names}
    early = {name for name in names if ratios[name] <= 1 / _STRONG}
    dates = [name for name in names if plan.clean[name].dtype.kind == "M"]
    dates = [name for name in dates if not np.isnan(cells[name]).all()]
    dates.sort(key=lambda name: np.nanmedian(cells[name]))
    if len(dates) > 1 and not np.isnan(cells[dates[0]]).any():
        ratios[dates[0]] /= _SURE  # the date of entry
    for name in dates[1:]:  # arms differ in the time since entry, which recruitment would hide
        cells[name] = cells[name] - cells[dates[0]]
        ratios[name] *= _STRONG if np.mean(cells[name] > 28) > np.mean(cells[name] <= 28) else 1
    later = [cells[name] for name in names if ratios[name] >= _SURE]
    attended = (
        np.sum(~np.isnan(later), axis=0) if later else np.bincount(people.person)[people.assigned]
    )
    for name in (name for name in names if name not in early):
        ratios[name] *= _by_missingness(cells[name], attended)
    p = {name: people.p(name, cells[name]) for name in names}
    # The arm under another name says nothing of its neighbours.
    copies = [n for n in names if p[n] < _FAR_BEYOND and _same_within(cells[n], people.arm)]
    ratios = {name: ratio for name, ratio in ratios.items() if name not in copies}

    by_structure = _smoothed(plan, ratios, timing)
    if _is_cohort(plan, by_structure, early, p):
        plan.guess("randomized", False, "the arms differ at baseline far more than by chance")
        # The arm is then drawn from baseline, which keeps a difference on either side.
        return {n: x if x > 0.5 else 0.0 for n, x in by_structure.items()} | dict.fromkeys(
            copies, 1.0
        )
    units = people.unit.max() + 1
    ratios = {n: x if n in early else x * bayes_factor(p[n], units) for n, x in ratios.items()}
    found = _smoothed(plan, ratios, timing) | dict.fromkeys(early, 0.0)
    for name in names:
        if p[name] < (_FAR_BEYOND if name in early else _BEYOND_CHANCE):
            found[name] = 1.0 if found.get(name, 1) > 0.9 else max(found[name], 0.5)
    return found


def _by_name(plan: DraftSpec, name: str, timing: Timing, outcomes: Collection[str]) -> float:
    if name in outcomes or name in timing:
        return _SURE if name in outcomes or timing[name][1] > 0 else 1 / _SURE
    if is_called(name, f"{conventions.DEMOGRAPHIC}|{conventions.SITE}", whole=True):
        return 1 / _SURE
    text = f"{name} {plan.labels.get(name) or ''}"
    if is_called(text, conventions.CHANGE) or is_called(name, conventions.FLAG, whole=True):
        return _STRONG
    stamp = time_stamp(name)
    if stamp and stamp[2] > 0:  # or a history, as in "falls in 12 months"
        return _WEAK
    if is_called(text, conventions.BASELINE) or is_called(name, r"[a-z]+[\W_]?0", whole=True):
        return 1 / _SURE
    if name in plan.groups or stamp or is_called(name, "pre"):
        return 1 / _WEAK**2
    return _WEAK**2 if is_called(name, "post") else 1.0


def _by_missingness(cells: np.ndarray, attended: np.ndarray) -> float:
    """Follow-up is missing for those who left, or says that they did."""
    empty = np.isnan(cells)
    flag = cells if len(pd.unique(cells)) == 2 and not empty.any() else empty
    if np.ptp(attended) and min(np.sum(flag == flag[0]), np.sum(flag != flag[0])) >= 5:
        r = np.corrcoef(flag, attended)[0, 1]
        if r**2 > max(0.2, 15 / len(cells)):
            return _STRONG
    return 2.0 if empty.mean() > 0.05 else 1.0


def _same_within(cells: np.ndarray, groups: np.ndarray) -> bool:
    return not len(first_values(np.nan_to_num(cells, nan=np.inf), groups)[1])


def _is_cohort(
    plan: DraftSpec, by_structure: dict[str, float], early: set[str], p: dict[str, float]
) -> bool:
    """Whether demographics, or many columns that are plainly baseline, differ between arms."""
    order = {name: k for k, name in enumerate(plan.clean)}
    inner = any(order[name] > order[plan.arm] for name in by_structure)
    likely = [name for name, x in by_structure.items() if x < DOUBT or name in early]
    sure = [n for n in likely if n in early or (inner and order[n] < order[plan.arm])]
    likely = [n for n in likely if order[n] <= max(map(order.__getitem__, sure), default=-1)]
    differing = [name for name in sure if p[name] < _FAR_BEYOND]
    # Where all that is named as baseline is balanced, the other differences are effects.
    balanced = bool(early) and min(p[name] for name in early) > 0.05
    return not ("cluster" in plan.keys or balanced) and (
        any(is_called(name, conventions.DEMOGRAPHIC, whole=True) for name in differing)
        or len(differing) >= max(2, len(sure) / 5)
        or (
            bool(differing)
            and sum(p[n] < _BEYOND_CHANCE for n in likely) >= max(2, len(likely) / 2)
        )
    )


def _transitions(ratio: np.ndarray, arm: int, series: np.ndarray, wide: bool) -> np.ndarray:
    """The probabilities from each column's state, baseline or follow-up, to the next one's."""
    # Follow-up begins anywhere alike, unless named visits or a long table's rows show where.
    anywhere = wide and not series.any()
    begin = np.full(len(ratio), 1 / max(len(ratio), 4) if anywhere else _STRAY)
    end = np.where(np.roll(ratio, -1) <= 1 / _STRONG, 0.5, 0)  # only at a name of baseline
    if wide and arm < len(ratio) - 1:
        begun = np.cumsum((ratio >= _STRONG) & (np.arange(len(ratio)) > arm)) > 0
        end[:arm] = np.minimum(end, begin)[:arm]
        begin[begun] = 0.3  # baseline then returns in short runs only
        if anywhere and (named := np.flatnonzero(ratio <= 1 / _STRONG)).size and named[-1] > arm:
            begin[named[-1]] = 0.3  # it often ends with its last name
        begin[arm], end[arm] = _BOUNDARY if arm else begin[arm], 0.5
    begin[np.roll(series, -1)] = _BOUNDARY
    return np.array([[1 - begin, begin], [end, 1 - end]]).transpose(2, 0, 1)


def _smoothed(plan: DraftSpec, ratios: dict[str, float], timing: Timing) -> dict[str, float]:
    """Posterior probabilities of follow-up, by the forward-backward algorithm."""
    names, wide = [n for n in plan.clean if n in ratios or n == plan.arm], "long" not in plan.keys
    ratio = np.array([ratios.get(name, 1.0) for name in names]).clip(1 / _SURE, _SURE)
    arm, series = names.index(plan.arm), np.array([timing.get(n, ("", 0))[1] > 0 for n in names])
    steps = _transitions(ratio, arm, series, wide)
    start, named = 0.1 if wide and not series.any() else _STRAY, ratio <= 1 / _STRONG
    if wide and arm < len(names) - 1 and (series.any() or not named[arm:].any()):
        ratio[arm] = 1 / (_WEAK if named[arm:].any() else _SURE)  # it stands with the baseline
    elif wide and named[arm:].any() and not named[:arm].any():
        start = 0.3  # outcomes, arm, covariates: the order of a model's formula
    shares = np.array([_STRAY, 1 - _STRAY])  # of follow-up columns, in each state
    emission = 1 - shares + shares * ratio[:, None]
    forward, backward = np.ones((2, len(names), 2))
    forward[0] = emission[0] * [1 - start, start]
    for k in range(1, len(names)):
        forward[k] = forward[k - 1] / forward[k - 1].sum() @ steps[k - 1] * emission[k]
        backward[-k - 1] = steps[-k - 1] @ (backward[-k] / backward[-k].sum() * emission[-k])
    states = forward * backward / (forward * backward).sum(axis=1, keepdims=True)
    found = (states * shares * ratio[:, None] / emission).sum(axis=1)
    if wide:  # a trial has some follow-up, so the path without any is discounted
        path = np.r_[1 - start, steps[:-1, 0, 0]] * (1 - _STRAY) / forward.sum(axis=1)
        found = (found / (1 - (1 - _STRAY) * np.exp(np.log(path).sum()))).clip(max=1)
    return {name: float(x) for name, x in zip(names, found, strict=True) if name != plan.arm}
