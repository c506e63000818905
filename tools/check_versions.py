"""Run the tests on the oldest or the newest versions that pyproject.toml allows.

Usage: check_versions.py oldest|newest PREFIX [pytest's arguments]

The environment at PREFIX is built if it is not there. Remove it to resolve the versions afresh.
"""

import asyncio
import os
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

from build_environment import install_conda

ROOT = Path(__file__).resolve().parent.parent
R_PACKAGES = ["r-survival", "r-nlme", "r-ranger", "r-renv"]


def requirements() -> tuple[str, list[str]]:
    """The bound on Python, and all that users install: the dependencies and their extras."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [project["optional-dependencies"][name] for name in ("r", "dask")]
    return project["requires-python"], [*chain(project["dependencies"], *extras)]


def build(end: str, prefix: Path) -> None:
    """Install what users get first, so that the tools of the tests cannot move its versions."""
    python, wanted = requirements()
    conda = [f"python{python}", "r-base", "r-mice"]
    if end == "oldest":
        rpy2 = next(line for line in wanted if line.startswith("rpy2"))  # which pip would compile
        conda = [f"python{python}", "r-base=4.3.1", "r-mice=3.16.0", rpy2]
        conda = [line.replace(">=", "=") for line in conda]
        wanted = [line.replace(">=", "==") for line in wanted]
    asyncio.run(install_conda(["conda-forge"], [*conda, *R_PACKAGES, "pip"], prefix))
    pip = ["python", "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", *wanted], check=True)
    listed = subprocess.check_output([*pip[:-1], "list", "--format=freeze"], text=True)
    (held := prefix / "versions.partial").write_text(listed, encoding="utf-8")
    subprocess.run([*pip, "install", "--constraint", held, "--editable", ".[dev]"], check=True)
    held.rename(prefix / "versions.txt")


if __name__ == "__main__":
    end, prefix = sys.argv[1], Path(sys.argv[2]).resolve()
    os.chdir(ROOT)
    os.environ |= {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}", "CI": "true"}
    if not (prefix / "versions.txt").exists():
        build(end, prefix)
    subprocess.run(["pybridge", "doctor"], check=True)
    sys.exit(subprocess.run(["pytest", *sys.argv[3:]]).returncode)
