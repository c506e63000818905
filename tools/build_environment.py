"""Install the conda packages of an environment file, on a machine without conda.

Usage: build_environment.py environment.yml PREFIX
"""

import asyncio
import subprocess
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def build(description: Path, prefix: Path) -> None:
    """Solve and install the conda packages, then hand the `pip` section to the prefix's pip."""
    environment = yaml.safe_load(description.read_text(encoding="utf-8"))
    entries = environment["dependencies"]
    records = await solve(
        environment["channels"],
        [entry for entry in entries if isinstance(entry, str)],
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, show_progress=sys.stderr.isatty())
    requirements = [line for entry in entries if isinstance(entry, dict) for line in entry["pip"]]
    pip = [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, *" ".join(requirements).split()], cwd=description.parent, check=True)


if __name__ == "__main__":
    asyncio.run(build(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
