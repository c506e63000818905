"""The multiple-imputation methods of Petrakos, Moodie and Savy."""

from dataclasses import replace

from pybridge.synth.plan import GenerationPlan, TrainingData


def mi(source: TrainingData, seed: int) -> GenerationPlan:
    """Each stage is fitted on each completed table, and each cell is drawn from one of the fits."""
    imputations = source.impute(seed)
    cases = source.completed(imputations)
    gaps, notes = source.observations
    return GenerationPlan(
        cases,
        lambda j, predictors: cases,
        gaps,
        seeded=True,
        notes=imputations.notes + notes,
    )


def mi_pooled(source: TrainingData, seed: int) -> GenerationPlan:
    """As `mi`, with the coefficients averaged and the residuals of all fits in one pool."""
    return replace(mi(source, seed), pooled=True)


METHODS = [mi, mi_pooled]
