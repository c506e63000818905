"""A package that adds parts to pybridge. Its pyproject.toml names each as an entry point."""

import numpy as np

from pybridge import GenerationPlan, Stage, StageDescription
from pybridge.base.documents import VariableIndex
from pybridge.regression.regressor import Regression


class Normal(Stage):
    """A stage: a linear regression with normal errors. Its fields are saved in the model."""

    variable: VariableIndex
    regression: Regression
    sd: float

    @classmethod
    def fit(cls, inputs):
        y = inputs.cases.column(inputs.j)
        regression, (residuals,) = inputs.regressor.fit(
            inputs.cases.first(), lambda _: y, inputs.predictors, "gaussian", inputs.place
        )
        return cls(inputs.j, regression, float(residuals.std()))

    def draw(self, state):
        errors = state.normal() + state.offset(self.variable)  # the offset lets --effect move it
        state.put(self.variable, self.regression.predict(state.values) + self.sd * errors)

    def describe(self, schema):
        return StageDescription([self.variable], {schema.names[self.variable]: self.regression})


def completers(data, seed):
    """A method: learn from the complete cases, and draw missing values as in the real trial."""
    response_models, notes = data.response_models
    return GenerationPlan(
        data.everyone.where(~data.trial.missing.any(axis=1)),
        response_models,
        notes=notes,
        choose_stage=lambda inputs: Normal if inputs.variable.kind == "continuous" else None,
    )


def hot_deck(observed, predictors, new_predictors, rng):
    """An imputer: observed values, drawn at random."""
    return rng.choice(observed, len(new_predictors))


def medians(frame, outcome, arm, control, covariates, weights):
    """An estimator: the difference in medians, with its standard error under normality."""
    groups = frame.groupby(arm, observed=True)[outcome]
    median, variance = groups.median(), np.pi / 2 * groups.var() / groups.size()
    return {
        active: (median[active] - median[control], np.sqrt(variance[active] + variance[control]))
        for active in median.index.drop(control)
    }


def arm_mean(frame, rng):
    """A missing-data method: each number's mean in the arm, for a trial whose arm is `arm`."""
    numbers = frame.select_dtypes("number")
    return frame.fillna(numbers.groupby(frame["arm"], observed=True).transform("mean"))


def spread_score(real, synthetic):
    """A score: per number, the smaller standard deviation over the larger."""
    ours, theirs = (table.select_dtypes("number").std() for table in (real, synthetic))
    return np.minimum(ours, theirs) / np.maximum(ours, theirs)
