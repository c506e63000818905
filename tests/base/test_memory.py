"""A job that cannot fit is refused before its memory is taken."""

import subprocess
import sys

import pytest

from pybridge.base import resources
from pybridge.base.errors import InputError
from pybridge.base.resources import available_memory, require_memory

MB = 10**6

CAPPED = """
import resource
from pybridge.base.resources import available_memory

resource.setrlimit(resource.{limit}, (400 * 10**6, resource.RLIM_INFINITY))
room, where = available_memory()
bytes(room - 10**7)
try:
    bytes(room + 10**7)
except MemoryError:
    print(where)
"""


def test_a_refusal_names_the_job_its_size_and_the_remedy():
    require_memory(20 * MB, "Sampling", "Ask for fewer rows.")
    message = r"^Sampling needs about 2,000,000\.0 GB of memory, and .* Ask for fewer rows\.$"
    with pytest.raises(InputError, match=message):
        require_memory(2e15, "Sampling", "Ask for fewer rows.")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("limit", "flag"), [("RLIMIT_AS", "-v"), ("RLIMIT_DATA", "-d")])
def test_the_room_under_a_ulimit_is_what_can_be_taken(limit, flag):
    printed = subprocess.check_output([sys.executable, "-c", CAPPED.format(limit=limit)], text=True)
    assert printed == f"under `ulimit {flag}`\n"


@pytest.mark.parametrize("limited", ["", "job"], ids=["container", "batch job"])
@pytest.mark.parametrize(
    ("controller", "limit", "use", "prefix", "unlimited"),
    [
        ("", "memory.max", "memory.current", "", "max"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63 - 4096),
    ],
    ids=["v2", "v1"],
)
def test_the_tightest_control_group_counts_less_its_cached_files(
    tmp_path, monkeypatch, limited, controller, limit, use, prefix, unlimited
):
    (tmp_path / "cgroup").write_text(f"3:cpu,cpuacct:/\n0:{controller}:/job/step/hidden\n")
    for group in ("", "job", "job/step"):
        (folder := tmp_path / controller / group).mkdir(exist_ok=True)
        (folder / limit).write_text(f"{100 * MB if group == limited else unlimited}\n")
        (folder / use).write_text(f"{90 * MB}\n")
        (folder / "memory.stat").write_text(
            f"{prefix}active_file {5 * MB}\n{prefix}inactive_file {15 * MB}\n"
        )
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    assert available_memory() == (30 * MB, "to this container or job")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
def test_a_capped_command_leaves_its_address_space_to_the_job():
    code = (
        "import atexit, resource, pybridge.cli; "
        "resource.setrlimit(resource.RLIMIT_AS, (10**11, resource.RLIM_INFINITY)); "
        "atexit.register(lambda: print(__import__('pyarrow').default_memory_pool().backend_name)); "
        "pybridge.cli.main(['--version'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split()[-1] == "system"
