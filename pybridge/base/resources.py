"""What a job draws on: the folders shipped with the package, and the machine's memory."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pybridge.base.errors import InputError, MemoryLimitError, suggest
from pybridge.base.words import size

_PACKAGE = Path(__file__).resolve().parent.parent
_SMALL = 2**24  # bytes, too few to be worth a look at the limits
_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves blank: the files of limit and use, and the prefix of the
# statistics that include child groups.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def shipped(name: Literal["R", "scenarios"]) -> Path:
    """The folder of R functions, or of bundled studies."""
    installed = _PACKAGE / name
    return installed if installed.is_dir() else _PACKAGE.parent / name


def locate(name: str | Path, what: str) -> Path:
    """The file that `name` stands for: a path, or else one of the bundled files.

    A folder stands for its study.toml.
    """
    folder = shipped("scenarios")
    bundled = {
        path.relative_to(folder).with_suffix("").as_posix().removesuffix("/study"): path
        for path in sorted(folder.glob("*/*.toml"))
    }
    for path in (Path(name), Path(name) / "study.toml", bundled.get(Path(name).as_posix())):
        if path is not None and path.is_file():
            return path
    raise InputError(
        f"{name}: there is no such file, and no bundled {what} of that name. "
        + suggest(name, bundled)
    )


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse a job that would take `needed` more bytes at its peak than this process can have.

    `what` is the subject of the message, such as "Sampling 49,000,000 rows". `remedy` is a
    sentence, such as "Ask for fewer rows."
    """
    if needed > _SMALL:
        available, limit = available_memory()
        if needed > available:
            raise MemoryLimitError(
                f"{what} needs about {size(needed)} of memory, and {size(available)} is "
                f"available {limit}. {remedy}"
            )


def available_memory() -> tuple[int, str]:
    """The bytes that this process can still take, and in words the limit that sets them."""
    import psutil

    rooms = [(psutil.virtual_memory().available, "on this machine")]
    rooms += [(room, "to this container or job") for room in _cgroup_rooms()]
    if psutil.LINUX:  # other systems do not enforce these limits
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken, flag in (
            (psutil.RLIMIT_AS, used.vms, "-v"),
            (psutil.RLIMIT_DATA, used.data, "-d"),
        ):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                rooms.append((limit - taken, f"under `ulimit {flag}`"))
    room, where = min(rooms)
    return max(room, 0), where


def spare_address_space() -> None:
    """Under `ulimit -v`, keep Arrow, if it has yet to load, from reserving a gigabyte."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _cgroup_rooms() -> Iterator[int]:
    """The bytes left in each control group that holds this process, as Docker and Slurm make.

    psutil sees only the machine. Cached files count as free, since the kernel drops them.
    """
    for line in _MEMBERSHIP.read_text("utf-8").splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, use, prefix = _CGROUP_FILES[controller]
        group = Path(name.lstrip("/"))
        for folder in (_CGROUPS / controller / level for level in (group, *group.parents)):
            with suppress(OSError, ValueError):  # hidden from a container, or "max"
                room = int((folder / limit).read_bytes()) - int((folder / use).read_bytes())
                lines = (folder / "memory.stat").read_text("utf-8").splitlines()
                stat = dict(map(str.split, lines))
                cached = (stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                yield room + sum(map(int, cached))
