"""Install the conda packages of an environment file, on a machine without conda.

Usage: build_environment.py environment.yml PREFIX
"""

import asyncio
import subprocess
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def install_conda(channels: list[str], packages: list[str], prefix: Path) -> None:
    """Solve and install conda packages."""
    records = await solve(channels, packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


async def build(description: Path, prefix: Path) -> None:
    """Install the conda packages, then hand the `pip` section to the prefix's pip."""
    environment = yaml.safe_load(description.read_text(encoding="utf-8"))
    entries = environment["dependencies"]
    packages = [entry for entry in entries if isinstance(entry, str)]
    await install_conda(environment["channels"], packages, prefix)
    requirements = [line for entry in entries if isinstance(entry, dict) for line in entry["pip"]]
    pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, *" ".join(requirements).split()], cwd=description.parent, check=True)


if __name__ == "__main__":
    asyncio.run(build(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
