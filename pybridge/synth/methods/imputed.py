"""The multiple-imputation methods of Petrakos, Moodie and Savy."""

from dataclasses import replace

from pybridge.synth.plan import GenerationPlan, TrainingData


def mi(data: TrainingData, seed: int) -> GenerationPlan:
    """Each stage is fitted on each completed table, and each cell is drawn from one of the fits."""
    imputations = data.impute(seed)
    cases = data.completed(imputations)
    response_models, notes = data.response_models
    return GenerationPlan(cases, response_models, notes=imputations.notes + notes)


def mi_pooled(data: TrainingData, seed: int) -> GenerationPlan:
    """As `mi`, with the coefficients averaged and the residuals of all fits in one pool."""
    return replace(mi(data, seed), pooled=True)
