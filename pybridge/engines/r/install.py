"""Which R to embed, and how rpy2 can load it. Nothing here starts R in this process."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pybridge.base.errors import SetupError

WITHOUT_R = "The default engine, python, needs no R."
OPTIONS = ("pybridge", "--quiet", "--no-save", "--no-restore", "--no-init-file")
_TRIAL_START = (
    f"import rpy2.rinterface as r; r.embedded.set_initoptions({OPTIONS}); r.initr(); "
    "print('', r.evalr('as.character(getRversion())')[0])"
)
_PATIENCE = 120  # seconds


def find_home() -> Path:
    """R's folder: the one in R_HOME, else the one in Python's environment, else that on PATH."""
    if stated := os.environ.get("R_HOME"):
        if not _holds_r(Path(stated)):
            raise SetupError(
                f"R_HOME is {stated}, which holds no R. Unset R_HOME, or set it to the folder "
                f"that `R RHOME` prints. {WITHOUT_R}"
            )
        return Path(stated)
    if _holds_r(_own_home()):
        return _own_home()
    if program := shutil.which("R"):
        printed = _run(program, "RHOME").stdout.strip().splitlines()
        if printed and _holds_r(Path(printed[-1])):
            return Path(printed[-1])
    raise SetupError(
        "R was not found. Install R 4.3 or later with the packages mice and survival, and put it "
        "on PATH or set R_HOME; in a clone of pybridge, `make demo` installs them all. " + WITHOUT_R
    )


def working_settings(home: Path) -> dict[str, str]:
    """The environment variables under which rpy2 starts the R at `home`, and no other.

    An R that cannot start ends the process that embeds it, so another process tries first.
    """
    if importlib.util.find_spec("rpy2") is None:
        raise SetupError(f"R is at {home}, but Python lacks rpy2. {_remedy(home)}")
    # rpy2's compiled binding loads the R that it was built with, whatever R_HOME says, and then
    # runs R_HOME's packages on that. Its ABI mode loads the R in R_HOME.
    for mode in ({}, {"RPY2_CFFI_MODE": "ABI"}):
        settings = {"R_HOME": str(home), **mode}
        trial = _run(sys.executable, "-P", "-c", _TRIAL_START, **settings)
        if not trial.returncode and trial.stdout.split()[-1:] == [_version(home)]:
            return settings
    said = trial.stderr.strip().splitlines() or ["it gave no reason"]
    raise SetupError(
        f"R {_version(home)} at {home} does not start from Python with rpy2 "
        f"{importlib.metadata.version('rpy2')} ({said[-1].strip()}). {_remedy(home)}"
    )


def check_embedded(home: Path, running: str) -> None:
    """Refuse another R's library under this R's packages, as an earlier import of rpy2 can load."""
    if running != _version(home):
        raise SetupError(
            f"rpy2 has already loaded R {running}, but {home} holds R {_version(home)}. Set R_HOME "
            f"to the R that rpy2 was installed with, and start Python again. {WITHOUT_R}"
        )


def advice(home: Path) -> str:
    """How to go back to the R in Python's own environment, if R_HOME names another."""
    if _holds_r(own := _own_home()) and not own.samefile(home):
        return f"Unset R_HOME, to use the R {_version(own)} that is installed with this Python. "
    return ""


def release(version: str) -> tuple[int, ...]:
    """The major and minor numbers of a version."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _remedy(home: Path) -> str:
    wanted = "rpy2>=3.6" if release(_version(home)) >= (4, 5) else "rpy2>=3.5.11,<3.6"
    install = f"With that R on PATH, run `pip install '{wanted}'`. "
    return (advice(home) or install) + WITHOUT_R


def _own_home() -> Path:
    return Path(sys.prefix, "lib", "R")


def _holds_r(home: Path) -> bool:
    return (home / "library" / "base" / "DESCRIPTION").is_file()


def _version(home: Path) -> str:
    about = (home / "library" / "base" / "DESCRIPTION").read_text("latin-1")
    return about.partition("\nVersion:")[2].partition("\n")[0].strip()


def _run(*command: str, **environment: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
