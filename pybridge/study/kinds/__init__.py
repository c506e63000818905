"""The registry of kinds of study, and the reader of a study's file."""

from collections import Counter
from pathlib import Path
from typing import Any

from pybridge.base.documents import check_version, convert, load_toml
from pybridge.base.errors import InputError, listing, refuse
from pybridge.base.registry import Registry
from pybridge.base.resources import locate
from pybridge.study.design import VERSION, Study, StudyScenario


def _as_kind(name: str, kind: Any) -> type[Study]:
    if not (isinstance(kind, type) and issubclass(kind, Study)):
        raise InputError(
            f"The kind of study {name!r} must be a subclass of pybridge.study.design.Study."
        )
    return kind


STUDY_KINDS: Registry[type[Study]] = Registry(
    "kind of study",
    {
        "generation": f"{__name__}.generation:GenerationStudy",
        "msm": f"{__name__}.msm:MsmStudy",
        "plasmode": f"{__name__}.plasmode:PlasmodeStudy",
        "power": f"{__name__}.power:PowerStudy",
        "propensity": f"{__name__}.propensity:PropensityStudy",
        "remedies": f"{__name__}.remedies:RemediesStudy",
        "simulate": f"{__name__}.simulate:SimulationStudy",
        "trajectories": f"{__name__}.trajectories:TrajectoryStudy",
    },
    _as_kind,
)


def read_study(name: str | Path, allow_code: bool = False) -> tuple[Study, list[StudyScenario]]:
    """A study and its scenarios, from a file, a folder with a study.toml or a bundled name."""
    path = locate(name, "study")
    content = load_toml(path, "study")
    check_version(content, VERSION, str(path))
    if "gaps" in content:
        refuse(["this is a scenario. Name a study's file that lists it."], str(path))
    study = convert(content, STUDY_KINDS.resolve(str(content.get("kind", "generation"))), str(path))
    if (code := study.code()) and not allow_code:
        problem = (
            f"it names code to run: {listing(code)}. If you trust that code, add --allow-code, or "
            "allow_code=True in Python."
        )
        refuse([problem], str(path))
    scenarios = list(study.build_scenarios(path.parent))
    if not scenarios or not all(isinstance(one, StudyScenario) for one in scenarios):
        refuse([f"the kind {study.kind!r} must yield one StudyScenario or more."], str(path))
    problems = [
        f"two scenarios are called {name!r}. Rename one of the files."
        for name, count in Counter(scenario.name for scenario in scenarios).items()
        if count > 1
    ]
    problems += [
        f"scenario {scenario.name!r} lists a method twice."
        for scenario in scenarios
        if len(set(scenario.methods)) < len(scenario.methods)
    ]
    refuse(problems, str(path))
    return study, scenarios
