"""The complete-case methods of Petrakos, Moodie and Savy. They draw no missing values."""

from pybridge.synth.plan import GenerationPlan, TrainingData


def cc_all_stage(data: TrainingData, seed: int) -> GenerationPlan:
    """Listwise deletion: every model, the baseline's too, is fitted to the complete cases."""
    complete = data.everyone.where(~data.trial.missing.any(axis=1))
    return GenerationPlan(complete, seeded=False)


def cc_by_stage(data: TrainingData, seed: int) -> GenerationPlan:
    """Available cases: each stage is fitted to those who have its response and predictors."""
    everyone = data.everyone
    return GenerationPlan(
        everyone,
        stage_cases=lambda j, predictors: everyone.where(data.seen(predictors)),
        seeded=False,
    )
