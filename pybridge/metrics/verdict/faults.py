"""Flagged scores, grouped by kind of fault and traced to the columns behind them."""

from collections import defaultdict
from collections.abc import Sequence

from pybridge.metrics.score import GradedScore
from pybridge.metrics.verdict.titles import RISKS, RULES

CORRELATIONS = ("spearman_score", "pearson_score", "association_score")
_PAIRS = (*CORRELATIONS, "contingency_score")
_AVERAGED = ("ks_complement", "tvd_complement", "gap_dependence_score", *_PAIRS)
_SHARED = 0.6  # of its partner's misfit, from which both of a pair are named

# In the order in which findings of equal weight are reported.
KINDS = {
    "layout": ("missing_table", "missing_column", "unreadable_column"),
    "keys": ("orphan_rows", "repeated_keys"),
    "links": ("broken_link",),
    "unfilled": ("empty_column",),
    "collapse": ("off_commonest",),
    "effect": ("effect_difference",),
    "randomization": ("arm_auc", "arm_imbalance"),
    "arm_difference": ("arm_difference",),
    "event_rates": ("event_rate", "event_share"),
    "course": ("visit_mean_shift", "visit_sd_ratio"),
    "survival": ("survival_share",),
    "distribution": ("mean_shift", "ks_complement", "tvd_complement"),
    "levels": ("lost_label", "new_labels"),
    "spread": ("sd_ratio", "arm_sd_ratio", "change_sd_ratio", "residual_sd_ratio"),
    "association": (*_PAIRS, "multiple_correlation"),
    "nonlinear": ("nonlinear_dependence",),
    "effect_modification": ("effect_modification",),
    "overall": (),
    "missing": ("missing_proportion",),
    "gap_dependence": ("gap_dependence_score", "dropout_score"),
    "gap_patterns": ("pattern_score", "broken_dropout"),
    "impossible": RULES,
    "coarse": ("distinct_values", "distinct_rows"),
    "precision": ("whole_numbers",),
    "detection": ("detection_auc",),
    "copies": ("copied_unique_rows", "matched_rows"),
    "copied_tables": ("copied_histories", "copied_table_rows", "linked_table_rows"),
    "disguised_copies": ("linked_rows",),
    "ids": ("real_ids",),
    "unnamed_columns": ("unnamed_column",),
    "unscored_rows": ("unscored_rows",),
    "rare_labels": ("rare_label",),
    "extreme_values": ("extreme_value",),
    "risks": RISKS,
    "nearness": ("close_rows", "holdout_share"),
    "unique_values": ("unique_values",),
}
_KIND = {metric: kind for kind, metrics in KINDS.items() for metric in metrics}
_MARGINS = ("collapse", "distribution", "levels")
# A score is not reported where a fault of one of these kinds, at least as grave, is in its columns.
_EXPLAINED_BY = {
    **dict.fromkeys([*KINDS["distribution"], *KINDS["spread"], *CORRELATIONS], ("collapse",)),
    **dict.fromkeys(["distinct_values", "whole_numbers", "lost_label"], ("collapse",)),
    "contingency_score": _MARGINS,
    "multiple_correlation": ("collapse", "levels"),
    "unseen_combination": ("collapse",),
    "nonlinear_dependence": ("collapse", "association"),
    "arm_difference": ("collapse", "effect", "randomization"),
}
_COPIES = ("copies", "disguised_copies")


def kind_of(score: GradedScore) -> str:
    """The kind of fault that a score shows. An outside score is a kind of its own."""
    own = f"{score.metric}_score" if score.metric in KINDS else score.metric
    return _KIND.get(score.metric, own)


class Faults:
    """The flagged scores of one table."""

    def __init__(self, scores: Sequence[GradedScore]) -> None:
        flagged = sorted((r for r in scores if r.flag), key=lambda r: -r.excess)
        # A column that loses its associations also makes the others somewhat harder to predict.
        lost = {r: 1 - r.value / r.yardstick for r in flagged if r.metric == "multiple_correlation"}
        least = _SHARED * min(max(lost.values(), default=0), 1)
        self._flagged = [r for r in flagged if lost.get(r, least) >= least]
        self._misfit: dict[int, float] = defaultdict(float)
        for score in scores:
            if score.metric in _PAIRS and (excess := score.excess) > 0:
                for j in score.involves:
                    self._misfit[j] += excess**2
        for score in (r for r in self._flagged if r.metric == "multiple_correlation"):
            self._misfit[score.involves[0]] += score.excess**2

    def variables_at_fault(self, score: GradedScore) -> list[int]:
        """The variables at fault. Of a pair, it is the one whose other pairs are further off."""
        if kind_of(score) == "association":
            first, second = sorted(score.involves, key=self._misfit.__getitem__, reverse=True)
            shared = self._misfit[second] >= _SHARED * self._misfit[first]
            return [first, second][: 1 + shared]
        return list(score.involves)

    def by_kind(self) -> dict[tuple[str, str], list[GradedScore]]:
        """By kind and comparison, the worst first, less those that another one explains."""
        means = [r for r in self._flagged if r.metric in _AVERAGED and not r.involves]
        scores = [r for r in self._flagged if r.involves or r.metric not in _AVERAGED]
        found = {
            (kind_of(r), j, flag)
            for r in scores
            for j in self.variables_at_fault(r)[:1]
            for flag in (r.flag, "minor")
        }
        kinds: dict[tuple[str, str], list[GradedScore]] = {}
        for r in scores:
            causes = _EXPLAINED_BY.get(r.metric, ())
            if not any((kind, j, r.flag) in found for kind in causes for j in r.involves):
                kinds.setdefault((kind_of(r), r.comparison), []).append(r)
        serious = {(kind_of(r), r.comparison) for r in scores if r.flag == "serious"}
        for r in means:
            explains = {kind_of(r), *(_MARGINS if r.metric in _PAIRS else ())}
            if not any((kind, r.comparison) in serious for kind in explains):
                kinds.setdefault(("overall", r.comparison), []).append(r)
        if any((kind, "observed") in serious for kind in _COPIES):
            for kind in ("unique_values", "nearness"):
                kinds.pop((kind, "observed"), None)
        return kinds
