"""Agreement of estimates: each analysis's standardized difference between the two tables."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from scipy.special import stdtrit

from pybridge.analysis.effects import ALL_ACTIVE, reason_of
from pybridge.analysis.estimates import EffectEstimate, Measure
from pybridge.base.errors import MethodError
from pybridge.metrics.design_effects import of_second_moments
from pybridge.metrics.null_distribution import ALPHA, ALPHA_SERIOUS
from pybridge.metrics.profile import Profile
from pybridge.metrics.rare import common_arms
from pybridge.metrics.score import Flag, GradedScore, grade
from pybridge.metrics.similarity.moments import SD_MARGIN, log_sd_ratio
from pybridge.metrics.utility.analyses import ComparedAnalysis, Fitted, Group
from pybridge.metrics.wald import WaldStatistic, joined, wald_tests

Agreement = Literal["same", "within chance", "differs", "not estimable"]
CLOSE = 0.5  # real standard errors: a second sample's estimate is further off 72% of the time
_CLOSE_ERRORS = 1.25  # the ratio of the standard errors, at the real size
# Per family of contrasts, the familywise error rates of a minor and a serious flag.
_ALPHAS = {
    "primary": (8 * ALPHA, 20 * ALPHA_SERIOUS),
    "arms": (2 * ALPHA, 2 * ALPHA_SERIOUS),
    "others": (3 * ALPHA, 3 * ALPHA_SERIOUS),
}
_WELL_ESTIMATED = 0.4  # the standard error of a log ratio that a second sample is sure to have too


class AnswerPair(msgspec.Struct, frozen=True):
    """One contrast of one analysis, in both tables."""

    comparison: str
    group: Group
    outcome: str
    analysis: str
    adjusted_for: tuple[str, ...]
    contrast: str  # the arm that is set against control, or a formula's term
    measure: Measure
    real: EffectEstimate
    synthetic: EffectEstimate
    residual_sds: tuple[float, float]  # real and synthetic, of a linear model
    difference: float = math.nan  # synthetic less real, in real standard errors
    same_conclusion: bool | None = None  # at 5%, with the synthetic error at the real size
    agreement: Agreement = "not estimable"
    flag: Flag = ""

    @property
    def subject(self) -> str:
        """The `variable` of its score."""
        return f"{self.outcome}: {self.contrast}, {self.analysis}"

    def to_dict(self) -> dict[str, Any]:
        """As users get it, with each table's estimate and 95% limits as they are reported."""
        content: dict[str, Any] = msgspec.structs.asdict(self) | {"measure": self.measure.label}
        sds = content.pop("residual_sds")
        for side, effect, sd in (
            ("real", self.real, sds[0]),
            ("synthetic", self.synthetic, sds[1]),
        ):
            content[side] = dict(
                zip(("estimate", "lower", "upper"), effect.reported(), strict=True)
            )
            content[side] |= {"standard_error": effect.standard_error, "p": effect.p}
            content[side] |= {"residual_sd": sd, "people": effect.people, "reason": effect.reason}
        return content


class _Side(NamedTuple):
    effect: EffectEstimate
    residual_sd: float = math.nan
    error: float = math.nan  # the larger of the model's standard error and the robust one


def compare_answers(
    analyses: Sequence[ComparedAnalysis], real: Profile, other: Profile, comparison: str
) -> tuple[list[AnswerPair], list[GradedScore]]:
    """Fit each analysis to both tables, and score its standardized differences and residual SD."""
    rows = []
    log_sds: dict[tuple[str, tuple[int, ...]], tuple[WaldStatistic, WaldStatistic]] = {}
    for analysis in analyses:
        (ours, our_residuals, why), (theirs, residuals, reason) = (
            _fit(analysis, table) for table in (real, other)
        )
        names = [name for name in ours if analysis.terms is None or name in analysis.terms]
        rows += [
            (analysis, name, ours[name], theirs.get(name) or _Side(EffectEstimate(reason=reason)))
            for name in names
        ] or [
            (
                analysis,
                "",
                _Side(EffectEstimate(reason=why)),
                _Side(EffectEstimate(reason="not compared")),
            )
        ]
        if analysis.group in ("main", "formula") and len(our_residuals) and len(residuals):
            subject = f"{analysis.outcome}, {analysis.title}", analysis.involves
            log_sds.setdefault(subject, log_sd_ratio(our_residuals[None], residuals[None]))
    several = len(common_arms(real)) > 2

    def family(analysis: ComparedAnalysis, contrast: str) -> str:
        if analysis.group != "main":
            return "others"
        return "arms" if several and contrast != ALL_ACTIVE else "primary"

    tests = Counter(family(analysis, name) for analysis, name, *_ in rows)
    pairs, readings = [], []
    for analysis, name, a, b in rows:
        adjusted = tuple(real.names(analysis.adjusted_for))
        about = (analysis.group, analysis.outcome, analysis.title, adjusted, name, analysis.measure)
        pair = AnswerPair(comparison, *about, a.effect, b.effect, (a.residual_sd, b.residual_sd))
        own = family(analysis, name)
        pair, limit = _judged(pair, a, b, len(other) / len(real), own, tests[own])
        reason = a.effect.reason or b.effect.reason
        involves = (*analysis.involves, *(analysis.terms or {}).get(name, ()))
        score = (comparison, "effect_difference", pair.subject, pair.difference, reason)
        readings.append(GradedScore(*score, 0.0, limit, pair.flag, involves))
        pairs.append(pair)
    if log_sds:
        subjects = list(log_sds).__getitem__
        found = wald_tests(
            "residual_sd_ratio",
            subjects,
            *joined(log_sds.values()),
            margin=SD_MARGIN,
            shown=np.exp,
            design=real[of_second_moments],
        )
        readings += [msgspec.structs.replace(r, comparison=comparison) for r in found]
    return pairs, readings


def _fit(analysis: ComparedAnalysis, table: Profile) -> tuple[dict[str, _Side], np.ndarray, str]:
    """The contrasts that have an estimate, a linear model's residuals, and why others have none."""
    try:
        fitted = analysis.fit(table.trial)
    except MethodError as failure:
        return {}, np.zeros(0), reason_of(failure)
    residuals, robust = _residuals(fitted)
    sd = float(residuals.std(ddof=1)) if len(residuals) else math.nan
    sides = {
        effect.arm: _Side(effect, sd, max(effect.standard_error, error))
        for effect, error in zip(fitted.estimates, robust, strict=True)
        if not effect.reason
    }
    return sides, residuals, "too few people or events have this arm or term"


def _residuals(fitted: Fitted) -> tuple[np.ndarray, list[float]]:
    """Residuals scaled so that their SD is the model's, and each contrast's HC2 standard error."""
    count = len(fitted.estimates)
    if fitted.linear is None:
        return np.zeros(0), [0.0] * count
    x, y = fitted.linear
    scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    x = np.c_[x[:, 0], (x - x.mean(axis=0))[:, 1:] / scale[1:]]
    weights = np.linalg.pinv(x.T @ x, rcond=1e-10, hermitian=True) @ x.T
    residuals, leverage = y - x @ (weights @ y), (x.T * weights).sum(axis=0)
    robust = np.sqrt(weights[-count:] ** 2 @ (residuals**2 / np.maximum(1 - leverage, 0.01)))
    degrees = max(len(y) - round(leverage.sum()), 1)
    return residuals * np.sqrt((len(y) - 1) / degrees), (robust / scale[-count:]).tolist()


def _conclusion(contrast: EffectEstimate, size_ratio: float = 1) -> int:
    """The sign of an effect significant at 5% in a table `size_ratio` times smaller, or 0."""
    carried = contrast._replace(standard_error=contrast.standard_error * math.sqrt(size_ratio))
    return int(np.sign(contrast.estimate)) * (carried.p < 0.05)


def _judged(
    pair: AnswerPair, ours: _Side, theirs: _Side, size_ratio: float, family: str, tests: int
) -> tuple[AnswerPair, float]:
    """The pair with its agreement by a Bonferroni-corrected t test, and that test's limit."""
    a, b, main = ours.effect, theirs.effect, family == "primary"
    if ours.effect.reason:
        return pair, math.nan
    if theirs.effect.reason:  # by chance, a few events can be none
        sure = not pair.measure.ratio or a.standard_error < _WELL_ESTIMATED
        lost = (
            main and sure and not pair.adjusted_for and min(size_ratio, 1) * pair.real.people >= 40
        )
        return msgspec.structs.replace(pair, flag=grade(lost, True)), math.nan
    difference = float((b.estimate - a.estimate) / a.standard_error)
    error = math.hypot(ours.error, theirs.error) / a.standard_error
    limit, far = (
        max(-float(stdtrit(a.df + b.df, alpha / tests / 2)) * error, CLOSE)
        for alpha in _ALPHAS[family]
    )
    before, after = _conclusion(a), _conclusion(b, size_ratio)
    reversed_ = main and before * after < 0 and tests <= 2
    flag = grade(abs(difference) > limit or reversed_, abs(difference) > far or reversed_)
    errors = b.standard_error * math.sqrt(size_ratio) / a.standard_error
    close = abs(difference) <= CLOSE and 1 / _CLOSE_ERRORS <= errors <= _CLOSE_ERRORS
    same = close and before == after
    agreement: Agreement = "differs" if flag else "same" if same else "within chance"
    judged = msgspec.structs.replace(
        pair, difference=difference, same_conclusion=before == after, agreement=agreement, flag=flag
    )
    return judged, math.copysign(limit, difference)
