"""The mixed model for repeated measures (Mallinckrodt et al. 2008), as an estimator."""

import numpy as np
from scipy.special import chdtrc, fdtrc

from pybridge.analysis.context import AnalysisContext, VarianceMethod
from pybridge.analysis.longitudinal.covariance import LABELS
from pybridge.analysis.longitudinal.model import RepeatedMeasures, TrialModel
from pybridge.analysis.longitudinal.results import Figures, JointTest, LongitudinalResult, tabulate
from pybridge.analysis.longitudinal.small_sample import VARIANCE_LABELS, ContrastTests
from pybridge.analysis.protocol import AnalysisSet, EstimatorFit
from pybridge.base.errors import InputError
from pybridge.base.words import counted


def fit_analysis_set(context: AnalysisContext, analysis_set: AnalysisSet) -> EstimatorFit:
    """The primary effects among the people of one analysis set."""
    found = mmrm(RepeatedMeasures(context, analysis_set.values), analysis_set.weights)
    return EstimatorFit([one._replace(residual_df=one.df) for one in found.primary])


def mmrm(measures: RepeatedMeasures, weights: np.ndarray | None = None) -> LongitudinalResult:
    """LS means and their differences at every visit, from all the values that were observed."""
    context, options = measures.context, measures.context.options
    if not options.reml and options.variance in ("kr", "kr_linear"):
        raise InputError("Kenward-Roger needs REML. With ML, use satterthwaite, cr2 or sandwich.")
    model = TrialModel(measures, measures.y, weights=weights)
    fit, mean, fitted = model.fit, model.likelihood.mean, model.seen.sum(axis=1)
    # A structure that was fallen back on may be wrong, which only a sandwich allows for.
    usual: VarianceMethod = "cr2" if model.fell_back else "kr" if options.reml else "satterthwaite"
    tests = ContrastTests(fit, options.variance or usual)
    if unseen := int((fitted == 0).sum()):
        context.note(f"the MMRM leaves out {counted(unseen, 'person', 'people')} without follow-up")

    arms, ls_weights = len(measures.arms), options.ls_weights or "equal"
    typical = np.r_[1, np.zeros(arms - 1), measures.reference_covariates(ls_weights, fitted)]
    rows = mean.rows(model.in_arms(np.tile(typical, (arms, 1)), np.arange(arms)))

    def figures(by_arm: np.ndarray, by_visit: np.ndarray) -> Figures:
        return Figures(*tests.each(by_visit @ np.einsum("ca,avp->cvp", by_arm, rows)))

    observed, people = measures.in_arm.T.astype(int) @ model.seen, len(fitted) - unseen
    tables = tabulate(
        figures, measures.arm_labels, measures.visits, measures.primary, observed, people
    )
    contrasts = (rows[1:] - rows[0]).reshape(-1, rows.shape[-1])
    (f, df), c = tests.jointly(contrasts), len(contrasts)
    joint = JointTest(f, c, df, float(fdtrc(c, df, f) if np.isfinite(df) else chdtrc(c, c * f)))
    label = VARIANCE_LABELS[tests.method]
    meaning = f"{label}, from {'REML' if options.reml else 'ML'} with {described(model)}"
    return LongitudinalResult(
        *tables,
        ls_weights,
        label,
        meaning,
        fit.structure.name,
        measures.visits,
        model.covariances,
        fit.deviance,
        joint_test=joint,
    )


def described(model: TrialModel) -> str:
    """A model's covariance, in words."""
    each = "each arm's own" if model.likelihood.groups > 1 else "one"
    return f"{each} {LABELS[model.fit.structure.name]} covariance"
