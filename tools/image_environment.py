"""Print the image's environment file: environment.yml, with every R package as renv.lock pins it.

The Python packages are pybridge's requirements with the Dask extra, but not pybridge itself, so
that a change to the source does not rebuild them.
"""

import json
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
ONLY_ON_CRAN = {"speff2trial"}


def locked() -> dict[str, str]:
    """The versions in renv.lock, by conda-forge's names and in its spelling."""
    lock = json.loads((ROOT / "renv.lock").read_text(encoding="utf-8"))
    return {"r-base": lock["R"]["Version"]} | {
        f"r-{name.lower()}": package["Version"].replace("-", "_")
        for name, package in lock["Packages"].items()
        if name not in ONLY_ON_CRAN
    }


def environment() -> dict[str, object]:
    """The environment, in the form that build_environment.py reads."""
    stated = yaml.safe_load((ROOT / "environment.yml").read_text(encoding="utf-8"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    conda = [entry for entry in stated["dependencies"] if isinstance(entry, str)]
    conda += [f"{name}=={version}" for name, version in locked().items()]
    pip = [*project["dependencies"], *project["optional-dependencies"]["dask"]]
    return stated | {"dependencies": [*conda, {"pip": [line.replace(" ", "") for line in pip]}]}


if __name__ == "__main__":
    print(yaml.safe_dump(environment()))
