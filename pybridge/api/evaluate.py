"""Scoring a synthetic trial, from any generator, against the real one."""

import datetime
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

import pandas as pd
from threadpoolctl import threadpool_limits

from pybridge.api.evaluation import FEWEST_PEOPLE, Evaluation
from pybridge.base import seeds
from pybridge.base.arguments import checked
from pybridge.base.errors import InputError, listing, located
from pybridge.base.notes import Note
from pybridge.engines import get_engine
from pybridge.metrics.assessment import assess
from pybridge.metrics.provenance import Provenance, likely_generator, table_sources
from pybridge.metrics.registry import ScoreFunction, similarity_metrics
from pybridge.metrics.utility.analyses import AnalysisChoices
from pybridge.trial.align import align
from pybridge.trial.files import read_like
from pybridge.trial.linked.trial import LinkedTrial
from pybridge.trial.trial import Trial

T = TypeVar("T")
Table: TypeAlias = pd.DataFrame | Trial | str | Path
_SYNTHETIC = ("synthetic", "complete synthetic")


@checked
def evaluate(
    trial: Trial | LinkedTrial,
    synthetic: Table | Mapping[str, pd.DataFrame],
    *,
    outcome: str | None = None,
    adjust: bool | str | Sequence[str] | None = None,
    estimator: str | None = None,
    exposure: str | None = None,
    stratify: str | Sequence[str] = (),
    subgroups: str | Sequence[str] = (),
    formulas: str | Sequence[str] = (),
    scores: str | ScoreFunction | Sequence[str | ScoreFunction] = (),
    generator: str | None = None,
    holdout: Table | Mapping[str, pd.DataFrame] | None = None,
    real_complete: Table | None = None,
    synthetic_complete: Table | None = None,
    engine: str = "python",
    seed: int | None = 0,
) -> Evaluation:
    """Score a synthetic table, from any generator, against the real trial.

    It measures similarity, utility (the same analyses on both tables), validity and disclosure
    risk. Each score is set beside what a second real sample would get.
    See docs/reference/evaluate.md.

    Parameters
    ----------
    trial : Trial or LinkedTrial
        The real trial. Linked tables have their analyses in their spec, and of the options below
        they take `generator`, `holdout`, `engine` and `seed`.
    synthetic : DataFrame, Trial, dict of DataFrame, str or Path
        The synthetic table, or its file, in the real one's layout; or the linked tables by name,
        or their folder.
    outcome : str, optional
        The outcome of the main analysis. By default, the spec's.
    adjust : bool, str or list of str, optional
        Its covariates: True for all of baseline, False for none, or their names. By default those
        of the spec's [analysis], or else all of baseline.
    estimator : str, optional
        One of `estimate_effects`, to compare besides the usual regression and any MMRM. By default
        that of the spec's [analysis].
    exposure, stratify : optional
        Its time at risk, or its strata, as there.
    subgroups, formulas : str or list of str
        Further analyses, besides the spec's: columns, and formulas such as "y ~ arm * x".
    scores : function, str or list of them
        Further scores, besides the bundled, installed and registered ones. Each is a function
        ``f(real, synthetic)`` of two DataFrames that returns a number from 0 to 1, or a dict of
        such numbers by column, with 1 for equal tables.
    generator : str, optional
        What made the table, for the report to state.
    holdout : DataFrame, Trial, dict of DataFrame, str or Path, optional
        Real people whom the generator never saw, as the baseline of distances and attacks.
    real_complete, synthetic_complete : DataFrame, Trial, str or Path, optional
        Both tables before any value went missing, as in a simulation. They are compared too.
    engine : {"python", "r"}
        What fits the analyses.
    seed : int or None, default 0
        Sets the random splits, so that a verdict repeats. None draws one.

    Returns
    -------
    Evaluation
        The scores, the verdict and the report. Of linked tables, it is a `LinkedEvaluation`.

    Examples
    --------
    >>> x = np.random.default_rng(1).normal(size=(200, 2)).round(2)
    >>> frame = pd.DataFrame(x, columns=["base", "y"]).assign(arm=[0, 1] * 100)
    >>> trial = pybridge.Trial(frame[:100], arm="arm", baseline=["base"], outcome="y")
    >>> def share_positive(real, synthetic):
    ...     return 1 - abs((real.y > 0).mean() - (synthetic.y > 0).mean())
    >>> result = pybridge.evaluate(trial, frame[100:], scores=[share_positive])
    >>> result.verdict.fidelity.flag, result.score("share_positive") > 0.8
    ('', True)
    """
    seed, chosen = seeds.settle(seed), get_engine(engine)
    if isinstance(trial, LinkedTrial):
        from pybridge.api.linked_evaluation import evaluate_linked

        options: dict[str, object] = {
            "outcome": outcome or None,
            "estimator": estimator or None,
            "exposure": exposure or None,
            "stratify": stratify or None,
            "subgroups": subgroups or None,
            "formulas": formulas or None,
            "adjust": adjust,
            "scores": scores or None,
            "real_complete": real_complete,
            "synthetic_complete": synthetic_complete,
        }
        if used := [name for name, value in options.items() if value is not None]:
            raise InputError(
                f"Linked tables do not take {listing(used)}. State their analyses in the spec, as "
                "[[tables.NAME.analyses]]."
            )
        if isinstance(synthetic, pd.DataFrame | Trial) or isinstance(holdout, pd.DataFrame | Trial):
            raise InputError("Linked tables are compared with a dict of DataFrames, or a folder.")
        return evaluate_linked(trial, synthetic, holdout, generator, chosen, seed)
    if isinstance(synthetic, Mapping) or isinstance(holdout, Mapping):
        raise InputError("A trial in one table is compared with one table, and not with a dict.")
    if (real_complete is None) != (synthetic_complete is None):
        raise InputError("Complete is compared with complete. Give both tables, or neither.")
    metrics = similarity_metrics([scores] if callable(scores) else _listed(scores))
    given = {
        "synthetic": synthetic,
        "held-out": holdout,
        "complete real": real_complete,
        "complete synthetic": synthetic_complete,
    }
    trial.require_fixed_arm("an evaluation")
    read = {
        what: read_like(t, trial, what in _SYNTHETIC) if isinstance(t, str | Path) else t
        for what, t in given.items()
        if t is not None
    }
    paths = {what: Path(t) for what, t in given.items() if isinstance(t, str | Path)}
    real, tables = _aligned(trial.with_found_rules(), read, paths)
    analyses = AnalysisChoices(
        outcome,
        _listed(adjust),
        _listed(subgroups),
        _listed(formulas),
        estimator,
        exposure,
        _listed(stratify),
    )
    complete = None
    if real_complete is not None:
        complete = tables["complete real"], tables["complete synthetic"]
    with threadpool_limits(1):  # the products are small, and more threads only spin
        made, held_out = tables["synthetic"], tables.get("held-out")
        assessment = assess(
            real, made, read["synthetic"], analyses, metrics, chosen, seed, held_out, complete
        )
    origins = {"real": trial.sources}
    origins |= {what: (paths[what],) if what in paths else t.sources for what, t in tables.items()}
    files = [
        source
        for what, table in {"real": trial, **tables}.items()
        for source in table_sources(what, table, origins[what])
    ]
    generator = generator or likely_generator(real, read["synthetic"])
    provenance = Provenance(tuple(dict.fromkeys(files)), datetime.date.today(), generator)
    notes = [  # of the tables that were read here
        Note(f"{what} table", note.column, note.message)
        for what, table in tables.items()
        if not isinstance(given[what], Trial)
        for note in table.notes
    ]
    return Evaluation(assessment, seed, sum(origins.values(), ()), provenance, notes)


def _listed(names: T) -> T | list[str]:
    return [names] if isinstance(names, str) else names


def _aligned(
    real: Trial, given: dict[str, pd.DataFrame | Trial], paths: dict[str, Path]
) -> tuple[Trial, dict[str, Trial]]:
    """All of the tables in one encoding."""
    tables = {}
    for what, table in given.items():
        with located(paths.get(what, f"The {what} table")):
            real, tables[what] = align(real, table, source="")
    for what, aligned in {"real": real, **tables}.items():
        if len(aligned) < FEWEST_PEOPLE:
            raise InputError(
                f"The {what} table has {len(aligned)} people. Scores need {FEWEST_PEOPLE}."
            )
    return real, {what: align(real, table)[1] for what, table in tables.items()}
