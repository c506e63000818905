"""The complete-case methods of Petrakos, Moodie and Savy. They draw no gaps."""

from pybridge.synth.plan import GenerationPlan, TrainingData


def cc_all_stage(source: TrainingData, seed: int) -> GenerationPlan:
    """Every model, the baseline's too, learns from the people without any gap."""
    complete = source.everyone.where(~source.trial.missing.any(axis=1))
    return GenerationPlan(complete, lambda j, predictors: complete)


def cc_by_stage(source: TrainingData, seed: int) -> GenerationPlan:
    """Each model learns from the people who have its response and its predictors."""
    everyone = source.everyone
    return GenerationPlan(everyone, lambda j, predictors: everyone.where(source.seen(predictors)))


METHODS = [cc_all_stage, cc_by_stage]
