"""The options of an MMRM and of reference-based imputation, in `estimate` and `power`."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from pybridge.cli.analysis import covariates
from pybridge.cli.options import names


def _option(metavar: str | None, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel="Longitudinal trials")


@dataclass(frozen=True)
class LongitudinalFlags:
    """See docs/reference/longitudinal.md."""

    visits: Annotated[
        str,
        _option(
            "COLUMN,...", "The repeated measure. [default: the columns named like the outcome]"
        ),
    ] = ""
    average: Annotated[
        str, _option("all|VISIT,...", "Make the mean of these visits the primary outcome.")
    ] = ""
    change: Annotated[bool, _option(None, "Analyse the change from baseline.", "--change")] = False
    change_from: Annotated[
        str | None, _option("COLUMN", "The same, from this baseline column.")
    ] = None
    by_visit: Annotated[
        str, _option("all|none|COLUMN,...", "The covariates whose slopes vary by visit.")
    ] = "all"
    covariance: Annotated[
        str,
        _option(
            "NAME,...", "The structures to try in turn. [default: us,toeph,ar1h,csh,toep,ar1,cs]"
        ),
    ] = ""
    covariance_by_arm: Annotated[
        bool, _option(None, "Give each arm its own covariance.", "--covariance-by-arm")
    ] = False
    reml: Annotated[
        bool, _option(None, "Fit by REML, or by maximum likelihood.", "--reml/--ml")
    ] = True
    variance: Annotated[
        str | None,
        _option(
            "NAME",
            "Of mmrm: kr, kr_linear, satterthwaite, cr2 or sandwich. [default: kr; after a "
            "fallback, cr2]",
        ),
    ] = None
    ls_weights: Annotated[
        str | None,
        _option(
            "NAME",
            "Of the LS means: equal, proportional or standardized. [default: equal; after "
            "imputation, standardized]",
        ),
    ] = None
    inference: Annotated[
        str | None,
        _option(
            "NAME",
            "Of mar, j2r and the like. Conditional means: jackknife, bootstrap or anchored. Random "
            "imputations: rubin or bayes. [default: jackknife; for responders, rubin]",
        ),
    ] = None
    draws: Annotated[
        int | None, _option("N", "Their imputations or resamples. [default: --m, or 1000]")
    ] = None
    resample_within: Annotated[
        str, _option("COLUMN,...", "Baseline categories to resample within, beside the arm.")
    ] = ""

    def settings(self) -> dict[str, Any]:
        """The keywords of `estimate_effects` and `power`."""
        return {
            "visits": names(self.visits),
            "average": covariates(self.average) or False,
            "change": self.change_from or self.change,
            "by_visit": covariates(self.by_visit),
            "covariance": names(self.covariance),
            "covariance_by_arm": self.covariance_by_arm,
            "reml": self.reml,
            "variance": self.variance,
            "ls_weights": self.ls_weights,
            "inference": self.inference,
            "draws": self.draws,
            "resample_within": names(self.resample_within),
        }
