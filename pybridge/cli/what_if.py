"""The what-if options of `sample` and `power`."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from pybridge.base.errors import InputError
from pybridge.cli import options


@dataclass(frozen=True)
class WhatIfOptions:
    """Changes to a model's design, effect or dropout."""

    allocation: Annotated[
        str | None,
        Option(metavar="ARM=RATIO,...", help="The arms' ratios, such as placebo=1,drug=2."),
    ] = None
    block: Annotated[int | None, Option(metavar="N", help="Randomize in permuted blocks of N.")] = (
        None
    )
    strata: Annotated[
        str | None,
        Option(metavar="COLUMN,...", help="Form the blocks within these baseline columns."),
    ] = None
    effect: Annotated[
        str | None,
        Option(
            metavar="SIZE|ARM=SIZE,...",
            help="The effect on the outcome: a difference, or the log of a ratio. 0 for none.",
        ),
    ] = None
    sd: Annotated[
        float | None, Option("--sd", metavar="SD", help="The outcome's SD within arms.")
    ] = None
    dropout: Annotated[
        float | None, Option(metavar="SHARE", help="The share lost by the end, such as 0.2.")
    ] = None
    delta: Annotated[
        str | None,
        Option(
            metavar="SHIFT|COLUMN=SHIFT,...",
            help="Shift the missing values of the outcome, or of these columns: in their units, "
            "or in log odds.",
        ),
    ] = None
    delta_arms: Annotated[
        str | None, Option(metavar="ARM,...", help="The arms that --delta shifts. [default: all]")
    ] = None
    jump_to_reference: Annotated[
        bool,
        Option("--jump-to-reference", help="After dropout, hidden values are as under control."),
    ] = False

    def changes(self) -> dict[str, Any]:
        """The options that were given, as the keywords of `Model.what_if`."""
        return options.given(
            allocation=_numbers("--allocation", self.allocation),
            block=self.block,
            strata=None if self.strata is None else options.names(self.strata),
            effect=_numbers("--effect", self.effect),
            sd=self.sd,
            dropout=self.dropout,
            delta=_numbers("--delta", self.delta),
            delta_arms=None if self.delta_arms is None else options.names(self.delta_arms),
            jump_to_reference=self.jump_to_reference or None,
        )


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
