import json
import runpy
from pathlib import Path

import pytest
import yaml

from pybridge.engines import get_engine

ROOT = Path(__file__).parent.parent
IMAGE = runpy.run_path(str(ROOT / "tools" / "image_environment.py"))


def test_the_lock_and_the_environment_pin_the_same_versions():
    entries = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    pins = dict(e.partition("=")[::2] for e in entries if isinstance(e, str) and e.startswith("r-"))
    assert {"r-base", "r-mice", "r-survival"} <= pins.keys()
    assert pins == {name: IMAGE["locked"]().get(name) for name in pins}


@pytest.mark.r
def test_the_lock_holds_every_dependency_of_its_packages():
    get_engine("r")
    from rpy2.robjects import StrVector, r

    locked = set(json.loads((ROOT / "renv.lock").read_text())["Packages"])
    installed = r["installed.packages"]()
    needs = r("tools::package_dependencies")(StrVector(sorted(locked)), installed)
    of_r_itself = set(r["rownames"](r["installed.packages"](priority="base")))
    needed = set(r["unlist"](needs)) - of_r_itself
    assert "glmnet" in needed
    assert needed <= locked
