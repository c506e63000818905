"""The complete-case methods of Petrakos, Moodie and Savy. They draw no gaps."""

from pybridge.synth.plan import GenerationPlan, TrainingData


def cc_all_stage(data: TrainingData, seed: int) -> GenerationPlan:
    """Every model, the baseline's too, learns from the people without any gap."""
    complete = data.everyone.where(~data.trial.missing.any(axis=1))
    return GenerationPlan(complete, seeded=False)


def cc_by_stage(data: TrainingData, seed: int) -> GenerationPlan:
    """Each model learns from the people who have its response and its predictors."""
    everyone = data.everyone
    return GenerationPlan(
        everyone,
        stage_cases=lambda j, predictors: everyone.where(data.seen(predictors)),
        seeded=False,
    )
