"""The baseline as an R-vine copula (Bedford and Cooke 2002) on the variables' own margins."""

import atexit
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pybridge.base.disclosure_policy import DisclosurePolicy
from pybridge.base.documents import Document, VariableIndex
from pybridge.privacy.tails import ranges
from pybridge.synth.margins import Margin, fit_margin, stratifier
from pybridge.synth.state import SimulationState
from pybridge.table.cases import Cases
from pybridge.trial.schema import Variable

_WEAK = 0.03  # a pair with a Kendall's τ below this is taken as independent


class Vine(Document):
    """A copula and its margins. Categories come first, as a number's margin may depend on one."""

    variables: tuple[VariableIndex, ...]
    margins: tuple[Margin, ...]
    copula: str  # pyvinecopulib's JSON

    def draw(self, state: SimulationState) -> None:
        """Draw the variables for every row."""
        noise = np.array([state.uniform() for _ in self.variables]).T
        shares = _load(self.copula).inverse_rosenblatt(noise)
        for k, (j, margin) in enumerate(zip(self.variables, self.margins, strict=True)):
            state.put(j, margin.quantile(shares[:, k], state.values))


@lru_cache(maxsize=32)
def _load(copula: str) -> Any:
    import pyvinecopulib as pv

    return pv.Vinecop.from_json(copula)


atexit.register(_load.cache_clear)  # pyvinecopulib reports any object that outlives it as a leak


def fit_vine(
    variables: Sequence[Variable],
    cases: Cases,
    order: Sequence[int],
    policy: DisclosurePolicy,
    all_families: bool,
) -> Vine:
    """Fit the variables in `order`, which are complete in these cases.

    With `all_families`, every copula family is searched, as Petrakos, Moodie and Savy do. Otherwise
    pairs are Gaussian or a rotated Clayton, whose inverses have closed forms and so sample fast,
    and a number that a category nearly fixes is ranked within that category's levels.
    """
    import pyvinecopulib as pv

    margins, points, lower_limits = [], [], []
    for j in order:
        discrete, cells = variables[j].discrete, cases.values[:, j]
        by = [] if all_families or discrete else stratifier(variables, cases, j, order)
        ends = ranges(cells, variables[j]).typical if policy.enabled and not discrete else None
        margins.append(fit_margin(variables, cases, j, ends, by))
        below, through = margins[-1].shares(cases, j)
        points.append(through if discrete else (below + through) / 2)
        lower_limits += [below] * discrete
    families = [pv.families.indep, pv.families.gaussian, pv.families.clayton]
    controls = pv.FitControlsVinecop()
    if not all_families:
        controls.family_set, controls.threshold = families, _WEAK
    copula = pv.Vinecop.from_data(
        np.array(points + lower_limits).T,
        controls=controls,
        var_types=["d" if variables[j].discrete else "c" for j in order],
    )
    return Vine(tuple(order), tuple(margins), copula.to_json())
