"""The scenario format: what each column's missingness depends on, as the user states it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pybridge.base.documents import Document, check_version, convert, load_toml
from pybridge.base.errors import refuse
from pybridge.base.resources import locate
from pybridge.base.seeds import LIMIT

VERSION = 1
_LARGEST = 1e9  # of an effect; far above any that differs from a sharp threshold

Assumption = Literal["MCAR", "MAR", "MNAR"]


class MissingnessModel(Document):
    """A logistic model for one column being observed."""

    mechanism: Assumption | None = None  # where stated, it is checked against `observed`
    rate: float | None = None  # the share to hide, earlier dropout included
    intercept: float | None = None  # instead of a rate
    # Effects on the log odds of being observed: a number per column, or one per level.
    observed: dict[str, float | dict[str, float]] = {}  # noqa: RUF012


class Scenario(Document):
    """A missingness mechanism. Without `gaps`, it leaves a trial as it is."""

    version: int = VERSION
    about: str = ""
    pattern: Literal["intermittent", "dropout"] = "intermittent"
    standardize: bool = True  # a number's effect is per standard deviation from its mean
    seed: int | None = None
    gaps: dict[str, MissingnessModel] = {}  # noqa: RUF012

    def problems(self) -> Iterator[str]:
        """The faults that show without a trial."""
        if self.seed is not None and not 0 <= self.seed < LIMIT:
            yield f"`seed` must be from 0 to {LIMIT - 1}, not {self.seed}."
        for name, model in self.gaps.items():
            if (model.rate is None) == (model.intercept is None):
                yield f"`gaps.{name}` needs either a `rate` or an `intercept`, and not both."
            if model.rate is not None and not 0 <= model.rate < 1:
                yield (
                    f"`gaps.{name}.rate` is {model.rate:g}. It is a share from 0 to below 1: "
                    "write 0.25 for 25%."
                )
            numbers = [model.intercept or 0]
            for effect in model.observed.values():
                numbers += effect.values() if isinstance(effect, dict) else [effect]
            if not all(abs(number) <= _LARGEST for number in numbers):
                yield (
                    f"`gaps.{name}` has an effect or intercept that is not a number within "
                    f"±{_LARGEST:g}. They are log odds."
                )


def parse_scenario(content: Mapping[str, Any], source: str = "scenario") -> Scenario:
    """Check the keys of a scenario."""
    check_version(content, VERSION, source)
    # One by one first, so that a message names the column.
    if isinstance(columns := content.get("gaps"), dict):
        for name, model in columns.items():
            convert(model, MissingnessModel, f"{source}, [gaps.{name}]")
    scenario = convert(content, Scenario, source)
    refuse(list(scenario.problems()), source)
    return scenario


def read_scenario(name: str | Path) -> Scenario:
    """Read a scenario from its file, or a bundled one by a name such as "actg175/1A"."""
    path = locate(name, "scenario")
    return parse_scenario(load_toml(path, "scenario"), str(path))
