"""One run at a time in a folder, on any file system, with no lock left over from a killed run."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from pybridge.base.errors import InputError
from pybridge.base.progress import progress

_LOCK, _LEASE = ".lock", ".lease"
_PATIENCE = 1.0  # seconds; a lock may be held for a moment by a run that only looks at it
_LEASE_SECONDS = 30.0  # after which a lease that nobody renews is taken over


def lock(folder: Path) -> BaseFileLock:
    """Take the folder's `flock` or, on a file system without that, a lease with a heartbeat."""
    try:
        return _acquire(FileLock(folder / _LOCK, fallback_to_soft=False), _PATIENCE)
    except OSError:  # ENOSYS, ENOLCK or EOPNOTSUPP; any other fault stops the lease too
        lease = SoftFileLease(
            folder / _LEASE, lease_duration=_LEASE_SECONDS, heartbeat_interval=_LEASE_SECONDS / 10
        )
        with progress("Waiting for an earlier run's lease to end", None):
            return _acquire(lease, _LEASE_SECONDS + _PATIENCE)


def check_free(folder: Path) -> None:
    """Refuse a folder that another run holds."""
    if (folder / _LOCK).exists() or (folder / _LEASE).exists():
        lock(folder).release()


def check_held(held: BaseFileLock) -> None:
    """Stop a run that was suspended for so long that another took its lease."""
    if isinstance(held, SoftFileLease) and held.compromise is not None:
        raise InputError(
            f"This run has lost its lock {held.lock_file}, so another may be writing there. "
            "Once that has ended, run the study again to resume."
        )


def _acquire(wanted: BaseFileLock, seconds: float) -> BaseFileLock:
    try:
        wanted.acquire(timeout=seconds)
    except Timeout:
        path = Path(wanted.lock_file)
        raise InputError(
            f"Another run is writing to {path.parent}, and holds {path}. Wait for it, stop it, or "
            "choose another folder."
        ) from None
    return wanted
