import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pybridge import Trial, data
from pybridge.metrics.profile import Profile
from pybridge.metrics.published import PublishedScores


def by_key(scores):
    return {(s.comparison, s.metric, frozenset(s.variable.split(":"))): s.value for s in scores}


def observed(found, metric, *names):
    return found["observed", metric, frozenset(names)]


@pytest.fixture(scope="module")
def halves():
    trial = data("actg175")
    return [Trial.from_values(trial.schema, trial.values[start::2]) for start in (0, 1)]


def test_the_worked_example_equals_the_authors(reference):
    schema, tables = data("actg175-complete").schema, []
    for name in ("real", "synthetic"):
        frame = pd.read_csv(reference / f"example_{name}.csv").eval("karnof = (karnof - 70) / 10")
        whole = frame.assign(cd420=frame.cd420_complete, cens=frame.cens_complete)
        tables.append(
            [Trial.from_values(schema, t[schema.names].to_numpy()) for t in (frame, whole)]
        )
    found = by_key(pickle.loads(pickle.dumps(PublishedScores(*tables[0]))).score(*tables[1]))
    slipped = {v.name for v in schema.variables if not v.discrete} | {"cens"}  # bins, and gaps
    checked = 0
    for comparison, metric, variable, value in pd.read_csv(
        reference / "example_metrics.csv"
    ).values:
        names = frozenset(variable.split(":"))
        if "_vs_" in comparison or "wald" in metric:
            continue
        if metric != "contingency_score" or not names & slipped:
            tolerance = 1e-4 if metric.endswith(("lower", "upper")) else 1e-9
            assert found[comparison, metric, names] == pytest.approx(value, abs=tolerance)
            checked += 1
    assert checked == 113


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="SDMetrics needs an earlier Python")
def test_scores_equal_sdmetrics(halves):
    from sdmetrics.column_pairs import ContingencySimilarity, CorrelationSimilarity
    from sdmetrics.single_column import KSComplement, TVComplement

    found = by_key(PublishedScores(halves[0]).score(halves[1]))
    a, b = (pd.DataFrame(half.values, columns=half.schema.names) for half in halves)
    for v in halves[0].schema.variables:
        metric, peer = ("tvd", TVComplement) if v.discrete else ("ks", KSComplement)
        expected = peer.compute(a[v.name], b[v.name])
        assert observed(found, f"{metric}_complement", v.name) == pytest.approx(expected, abs=1e-8)
    for pair in (["age", "wtkg"], ["preanti", "cd496"]):
        for kind in ("Pearson", "Spearman"):
            expected = CorrelationSimilarity.compute(a[pair], b[pair], coefficient=kind)
            assert observed(found, f"{kind.lower()}_score", *pair) == pytest.approx(expected, 1e-9)
    pair = ["cd496", "strat"]
    cuts = [-np.inf, *a.cd496.quantile([0.25, 0.5, 0.75]), np.inf]
    cut = [
        t[pair].dropna().assign(cd496=lambda t: pd.cut(t.cd496, cuts, labels=False)) for t in (a, b)
    ]
    expected = ContingencySimilarity.compute(*cut)
    assert observed(found, "contingency_score", *pair) == pytest.approx(expected, 1e-9)


def test_components_equal_scikit_learns(halves):
    from sklearn.decomposition import PCA

    x = halves[1].values[:, ~Profile(halves[1]).discrete]
    expected = PCA(2).fit(stats.zscore(x[~np.isnan(x).any(axis=1)])).explained_variance_ratio_
    found = by_key(PublishedScores(halves[0]).score(halves[1]))
    shares = [observed(found, "pca_variance_share", name) for name in ("PC1", "PC2")]
    np.testing.assert_allclose(shares, expected)


def test_detection_is_chance_for_alike_tables_and_real_is_the_positive_class(halves):
    moved = halves[1].values.copy()
    moved[::2, 0] += 500  # half of the synthetic rows are plain to see
    scores = PublishedScores(halves[0])
    alike = by_key(scores.score(halves[1]))
    apart = by_key(scores.score(Trial.from_values(halves[1].schema, moved)))
    for metric in ("xgboost_complement", "knn_complement"):
        assert observed(alike, metric, "accuracy") == pytest.approx(0.5, abs=0.06)
        assert observed(apart, metric, "accuracy") < 0.38
        assert observed(apart, metric, "recall") < observed(apart, metric, "precision")


def test_an_empty_or_constant_column_has_a_reason_and_is_in_no_average(halves):
    tables = [half.values.copy() for half in halves]
    tables[1][:, 0], tables[0][:, 1], tables[1][:, 1] = np.nan, 70, 70
    real, other = (Trial.from_values(halves[0].schema, values) for values in tables)
    scores = PublishedScores(real).score(other)
    assert all(bool(s.reason) == np.isnan(s.value) for s in scores)
    ks = {s.variable: s.value for s in scores if s.metric == "ks_complement"}
    assert np.isnan([ks.pop("age"), ks.pop("wtkg")]).all()
    assert ks.pop("all") == pytest.approx(np.mean(list(ks.values())))
