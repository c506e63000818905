"""The what-if options of `sample` and `power`."""

from typing import Annotated, Any

from typer import Option

from pybridge.base.errors import InputError

Allocation = Annotated[
    str | None,
    Option(metavar="ARM=RATIO,...", help="The arms' ratios, such as placebo=1,drug=2."),
]
Block = Annotated[int | None, Option(metavar="N", help="Randomize in permuted blocks of N.")]
Strata = Annotated[
    str | None, Option(metavar="COLUMN,...", help="Form the blocks within these baseline columns.")
]
Effect = Annotated[
    str | None,
    Option(
        metavar="SIZE|ARM=SIZE,...",
        help="The effect on the outcome: a difference, or the log of a ratio. 0 for none at all.",
    ),
]
Dropout = Annotated[
    float | None, Option(metavar="SHARE", help="The share lost by the end, such as 0.2.")
]
Delta = Annotated[
    str | None,
    Option(
        metavar="SHIFT|COLUMN=SHIFT,...",
        help="Shift the missing values of the outcome, or of these columns: in their units, or in "
        "log odds.",
    ),
]
DeltaArms = Annotated[
    str | None, Option(metavar="ARM,...", help="The arms that --delta shifts. [default: all]")
]


def changes(
    *,
    allocation: str | None,
    block: int | None,
    strata: str | None,
    effect: str | None,
    dropout: float | None,
    delta: str | None,
    delta_arms: str | None,
) -> dict[str, Any]:
    """The options that were given, as the keywords of `Model.what_if`."""
    given = {
        "allocation": _numbers("--allocation", allocation),
        "block": block,
        "strata": _names(strata),
        "effect": _numbers("--effect", effect),
        "dropout": dropout,
        "delta": _numbers("--delta", delta),
        "delta_arms": _names(delta_arms),
    }
    return {key: value for key, value in given.items() if value is not None}


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


def _numbers(option: str, text: str | None) -> float | dict[str, float] | None:
    if text is None:
        return None
    try:
        if "=" not in text and option != "--allocation":
            return float(text)
        pairs = (item.rsplit("=", 1) for item in text.split(","))
        return {name.strip(): float(number) for name, number in pairs}
    except ValueError:
        raise InputError(
            f"{option}: cannot read {text!r}. Write NAME=NUMBER pairs between commas, with a "
            "decimal point, such as placebo=1,drug=1.5."
        ) from None
