"""Which imputer fills each variable. The names are mice's."""

from collections.abc import Mapping, Sequence

from pybridge.base.errors import choose, refuse, suggest
from pybridge.trial.schema import Variable

# None for the defaults, a name for every variable that it suits, or a name for each of some.
Imputers = str | Mapping[str, str] | None

_CATEGORIES = ("binary", "categorical", "ordinal")
_NUMBERS = ("continuous", "count", "date")
_SUITS = {
    "pmm": _NUMBERS + _CATEGORIES,
    "norm": _NUMBERS,
    "logreg": ("binary",),
    "polyreg": _CATEGORIES,
    "polr": ("binary", "ordinal"),
    "cart": _NUMBERS + _CATEGORIES,
    "rf": _NUMBERS + _CATEGORIES,
}
_DEFAULTS = {"binary": "logreg", "categorical": "polyreg", "ordinal": "polr"}


def choose_imputers(variables: Sequence[Variable], wanted: Imputers) -> list[str]:
    """Each variable's imputer. A column of a long table may be named for all of its visits."""
    kinds = ["binary" if len(variable.levels) == 2 else variable.kind for variable in variables]
    chosen = [_DEFAULTS.get(kind, "pmm") for kind in kinds]
    if isinstance(wanted, str):
        suits = choose("imputer", wanted, _SUITS)
        return [wanted if k in suits else name for k, name in zip(kinds, chosen, strict=True)]

    wanted = wanted or {}
    known = dict.fromkeys(name for v in variables for name in (v.column, v.name))
    problems = [
        f"There is no column {name!r} to impute. {suggest(name, known)}"
        for name in wanted
        if name not in known
    ]
    for j, variable in enumerate(variables):
        chosen[j] = wanted.get(variable.name, wanted.get(variable.column, chosen[j]))
        if kinds[j] not in choose("imputer", chosen[j], _SUITS):
            able = [name for name, suits in _SUITS.items() if kinds[j] in suits]
            problems.append(
                f"{chosen[j]} cannot impute the {kinds[j]} column {variable.column!r}. "
                f"Use {' or '.join(able)}."
            )
    refuse(list(dict.fromkeys(problems)))
    return chosen
