from pybridge.cli.console import Console
from pybridge.cli.options import Json


def command(json: Json = False) -> None:
    """Show which R is used, its versions, and the remedy for anything that is absent.

    Example: pybridge doctor
    """
    from pybridge.api.doctor import doctor

    Console(json, quiet=False).show(doctor())
