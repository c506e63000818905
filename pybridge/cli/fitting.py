"""The options that `fit` and `generate` share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pybridge.cli import options

if TYPE_CHECKING:
    from pybridge import LinkedModel, LinkedTrial, Model, Trial


@dataclass(frozen=True)
class Fitting:
    """How a model is fitted."""

    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="calibrated, mi, mi_pooled, aipw, ipw_indicator, ipw_force_monotone, "
            "ipw_monotone, cc_by_stage, cc_all_stage or neural_ode. [default: calibrated]",
        ),
    ] = None
    baseline: Annotated[
        str | None,
        Option(metavar="vine|chain", help="The baseline's model. [default: the method's own]"),
    ] = None
    vine: Annotated[
        str | None,
        Option(metavar="default|all", help="'all' searches every copula family, in minutes."),
    ] = None
    m: options.Tables = None
    iterations: Annotated[
        int | None, Option(metavar="N", help="Rounds of imputation over the columns. [default: 10]")
    ] = None
    imputer: options.Imputer = None
    epochs: options.Epochs = None
    learning_rate: options.LearningRate = None
    engine: options.Engine = "python"

    def fit(self, trial: "Trial | LinkedTrial", seed: int) -> "Model | LinkedModel":
        """Fit a model of the trial in this way."""
        from pybridge import fit

        return fit(
            trial,
            self.method,
            engine=self.engine,
            seed=seed,
            baseline=self.baseline,
            vine=self.vine,
            m=self.m,
            iterations=self.iterations,
            imputers=options.imputers(self.imputer),
            network=options.network(self.epochs, self.learning_rate),
        )
