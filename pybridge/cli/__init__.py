"""The command line."""

import signal
import sys
from collections.abc import Sequence

_CRASHED = 70  # EX_SOFTWARE; Python's own 1 would read as a check that failed


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, as the whole of this process."""
    # The imports come late, so that Ctrl-C gives no traceback during them either.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from pybridge.base.resources import spare_address_space
    from pybridge.cli.starting import start_sooner
    from pybridge.cli.stopping import stoppable

    spare_address_space()
    start_sooner()
    try:
        with stoppable():
            from pybridge.cli.app import run

            run(sys.argv[1:] if arguments is None else arguments)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(_CRASHED)
