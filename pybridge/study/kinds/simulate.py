"""The file of a study of the user's own parts. Its keys are the arguments of `simulate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pybridge.study.design import ImputationCount, IterationCount, StudyScenario
from pybridge.study.estimation import EstimationStudy
from pybridge.study.own.parts import SimulationParts, is_code
from pybridge.study.own.scenarios import simulation_scenarios


class SimulationStudy(EstimationStudy, kw_only=True):
    """A function is named as "module:function" or "script.R:function"."""

    source: str
    methods: dict[str, str | tuple[str, ...]]
    mechanism: str | dict[str, Any] | None = None
    truth: float | str | dict[str, float] | None = None
    grid: dict[str, Any] | tuple[dict[str, Any], ...] | None = None
    analysis: str | None = None
    family: str | None = None
    term: str | None = None
    spec: str | dict[str, Any] | None = None
    resample: bool = False
    m: ImputationCount = 5
    iterations: IterationCount = 5

    plot_by_rate = False

    def code(self) -> list[str]:
        chains = ([given] if isinstance(given, str) else given for given in self.methods.values())
        parts: list[Any] = [self.source, self.mechanism, self.truth, self.analysis]
        parts += [part for chain in chains for part in chain]
        return list(dict.fromkeys(filter(is_code, parts)))

    def build_scenarios(self, folder: Path) -> Iterator[StudyScenario]:
        own = set(self.__struct_fields__) - set(EstimationStudy.__struct_fields__)
        parts = SimulationParts(**{key: getattr(self, key) for key in own}, folder=folder)
        yield from simulation_scenarios(parts)
