"""The plasmode's generator against its own definition, and the study against a reference run."""

import numpy as np
import pandas as pd
import pytest
import tomli_w

import pybridge
from pybridge.engines import get_engine
from pybridge.missingness.mechanisms import Mechanism
from pybridge.study.kinds import read_study
from pybridge.study.sources.plasmode import complete_cohort, plasmode
from pybridge.table.design import design, main_effects

KEYS = {"kind": "plasmode", "seed": 1, "data": "rotterdam", "confounder": "nodes"}
KEYS |= {"unmeasured": "age", "auxiliary": ["year", "er"], "methods": ["mi"]}


def written(folder, **keys):
    (folder / "study.toml").write_text(tomli_w.dumps(KEYS | keys))
    return folder / "study.toml"


def ran(folder, replicates, **keys):
    pybridge.run_study(written(folder, **keys), folder / "out", replicates=replicates, jobs=1)
    return pybridge.report_study(folder / "out")


def hazards(trial, names, *more):
    schema, values = trial.schema, trial.values
    x = design(main_effects(schema.variables, values, [*map(schema.index, names)]), values)
    time, event = values[:, schema.index("dtime")], schema.happened(values)
    return get_engine("python").cox(np.column_stack([x[:, 1:], *more]), time, event).coefficients


@pytest.fixture(scope="module")
def cohort():
    return complete_cohort(pybridge.data("rotterdam"))


@pytest.mark.parametrize("modification", [0, 0.4])
def test_a_large_table_has_the_cohorts_model_but_for_the_exposure(cohort, modification):
    names, index = ["nodes", "grade", "meno"], cohort.schema.index
    drawn = plasmode(cohort, index("nodes"), [*map(index, names)], 60_000, modification).draw(1)
    nodes = cohort.values[:, index("nodes")]
    z = (drawn.values[:, index("nodes")] - nodes.mean()) / nodes.std()
    found = hazards(drawn, [*names, "hormon"], z * drawn.values[:, index("hormon")])
    assert found[:3] == pytest.approx(hazards(cohort, [*names, "hormon"])[:3], rel=0.08)
    assert found[3:] == pytest.approx([0, modification], abs=0.05)
    assert drawn.schema.happened(drawn.values).mean() == pytest.approx(1272 / 2982, abs=0.006)


def test_a_categorical_confounder_keeps_its_share_of_each_exposure(cohort):
    columns = [cohort.schema.index(name) for name in ("size", "hormon")]
    drawn = plasmode(cohort, columns[0], columns[:1], 500, 0).draw(2)
    real, made = (
        np.unique(t.values[:, columns], axis=0, return_counts=True)[1] for t in (cohort, drawn)
    )
    assert np.abs(made - real * 500 / len(cohort)).max() < 1


def test_gaps_come_at_the_rate_and_rise_by_one_per_sd_of_their_drivers(tmp_path):
    prognostic = ["age", "meno", "size", "grade", "pgr", "chemo"]
    drivers = {"MCAR": [], "MAR": prognostic, "MNAR-unmeasured": ["age"], "MNAR-value": ["nodes"]}
    for case in read_study(written(tmp_path, people=20_000, methods=["mi", "mi+auxiliary"]))[1]:
        complete, named = case.source.draw(1), drivers[case.name.removesuffix("-30")]
        observed = Mechanism(case.missingness, complete).impose(1)
        gap = observed.missing[:, complete.schema.index("nodes")]
        assert gap.sum() == observed.missing.sum() == pytest.approx(6000, abs=200)
        x = complete.values[:, [*map(complete.schema.index, named or ["age"])]]
        total = (x / x.std(axis=0)).sum(axis=1)
        fit = get_engine("python").glm(np.vander(total / total.std(), 2), gap * 1.0, "binomial")
        assert fit.coefficients[0] == pytest.approx(float(bool(named)), abs=0.07)
        for auxiliary in (False, True):
            names = (
                case.analyst.methods["mi" + "+auxiliary" * auxiliary].visible(observed).schema.names
            )
            assert ("age" in names, "er" in names) == ("unmeasured" not in case.name, auxiliary)


def test_the_bundled_study_runs_every_method_and_reports(tmp_path):
    only = "MAR-30,MAR-30-modified"
    pybridge.run_study("plasmode", tmp_path, replicates=2, only=only, jobs=1)
    report = pybridge.report_study(tmp_path)
    assert report.results.failures().empty and report.to_frame().method.nunique() == 16
    page = report.page().html()
    assert all(text in page for text in ("With effect modification", "RMSE", "Class AUC"))


def test_performance_follows_its_definitions_and_the_modified_truth_is_the_full_data_mean(tmp_path):
    report = ran(tmp_path, 60, mechanisms=["MCAR"], modification=0.4, methods=["full_data"])
    rows = report.rows().query("scenario == 'MCAR-30-modified'")
    rows = rows.pivot(index="replicate", columns="metric", values="value")
    found = report.to_frame().query("scenario == 'MCAR-30-modified'").set_index("metric")
    errors = rows.bias
    assert abs(errors.mean()) < 3 * errors.sem() < rows.estimate.mean() / 3
    expected = {
        "bias": (errors.mean(), errors.sem()),
        "variance": (errors.var(), errors.var() * np.sqrt(2 / 59)),
        "rmse": (rmse := np.sqrt((errors**2).mean()), (errors**2).sem() / 2 / rmse),
        "coverage": (
            (covered := errors.abs() < 1.959964 * rows.standard_error).mean(),
            covered.sem(),
        ),
    }
    for metric, numbers in expected.items():
        assert tuple(found.loc[metric, ["mean", "mc_error"]]) == pytest.approx(numbers)


def test_a_rare_exposure_gives_counted_failures(tmp_path):
    keys = {"people": 50, "mechanisms": ["MNAR-value"], "rates": [0.8]}
    report = ran(tmp_path, 12, methods=["complete_cases", "diagnostics"], **keys)
    failures = report.results.failures()
    assert failures.replicates.sum() > 3 and not failures.cause.str.contains("Error").any()
    assert "Methods had" in report.page().html()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"confounder": "node"}, "Did you mean 'nodes'"),
        ({"confounder": "age"}, "cannot also be"),
        ({"methods": ["mice"]}, "no method 'mice'"),
        ({"auxiliary": [], "methods": ["mi+auxiliary"]}, "needs some `auxiliary`"),
        ({"rates": [30]}, "rates"),
        ({"data": "actg175"}, "needs a time to an event"),
    ],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, keys, message):
    with pytest.raises(pybridge.InputError, match=message):
        read_study(written(tmp_path, **keys))


def test_the_study_on_smdis_cohort_matches_an_independent_run(reference, tmp_path):
    """A tenth of that run's size, with the noise that methods share taken out by `full_data`.

    Its median ASMDs are those of a table in which `ses_cat` is two indicators.
    """
    frame, data = pd.read_csv(reference / "smdi_data_complete.csv"), tmp_path / "cohort.csv"
    frame = pd.get_dummies(frame, columns=["ses_cat"], drop_first=True, dtype=int)
    frame.to_csv(data, index=False)
    baseline = list(frame.filter(regex="_cat|_num"))
    outcome = {"time": "eventtime", "event": "status"}
    spec = {"arm": "exposure", "baseline": baseline, "outcome": outcome}
    (tmp_path / "spec.toml").write_text(tomli_w.dumps(spec))
    methods = ["complete_cases", "indicator", "ipw", "mi+auxiliary"]
    keys = {"data": str(data), "spec": "spec.toml", "confounder": "pdl1_num", "trees": 0}
    keys |= {
        "unmeasured": "age_num",
        "auxiliary": list(frame.filter(regex="copd|ses")),
        "rates": [0.2, 0.4],
    }
    summary = ran(tmp_path, 30, methods=[*methods, "full_data", "diagnostics+auxiliary"], **keys)
    summary = summary.to_frame().assign(cause=lambda rows: rows.scenario.str[:-3])
    means = summary.groupby(["cause", "metric", "method"])["mean"].mean()
    expected = {  # ASMD, crude and adjusted log hazard ratios, and the methods' biases
        "MCAR": (0.053, -0.01, 0.00, -0.01, -0.08, -0.01, -0.02),
        "MAR": (0.229, 0.10, 0.00, -0.01, -0.08, -0.01, -0.02),
        "MNAR-unmeasured": (0.074, 0.46, 0.45, -0.24, -0.29, -0.24, -0.27),
        "MNAR-value": (0.073, -0.18, -0.16, -0.01, -0.07, -0.01, -0.04),
    }
    for cause, (asmd, *ratios) in expected.items():
        found = means[cause].xs("diagnostics+auxiliary", level="method")
        biases = means[cause, "bias"][methods] - means["MCAR", "bias", "full_data"]
        assert found.asmd == pytest.approx(asmd, abs=0.015)
        assert [found.crude, found.adjusted, *biases] == pytest.approx(ratios, abs=0.03)


def test_a_missing_exposure_or_outcome_under_a_mixed_mechanism(tmp_path):
    methods = ["complete_cases", "ipw", "mi", "diagnostics"]
    keys = {"incomplete": ["exposure", "outcome"], "mechanisms": ["MAR+MNAR-value"], "trees": 0}
    report = ran(tmp_path, 2, methods=methods, m=2, iterations=2, **keys)
    rows = report.rows().pivot_table(
        "value", ["scenario", "method", "replicate"], "metric", observed=True
    )
    assert report.results.failures().empty
    assert rows.percent_bias.dropna().to_numpy() == pytest.approx(
        100 * np.expm1(rows.estimate.dropna())
    )
    assert (rows.little_p.dropna() < 0.001).tolist() == [True] * 4
    weights = rows.loc[:, "ipw", :]
    assert (
        (weights.min_weight < 1) & (weights.max_weight > 1) & (weights.effective_size < 760)
    ).all()
    assert "The weights, whose mean is 1" in report.page().html()

    for scenario, lost in zip(
        read_study(tmp_path)[1], (["hormon"], ["death", "dtime"]), strict=True
    ):
        table = scenario.mechanism(scenario.source.draw(1), 1).to_frame()
        assert sorted(table.columns[table.isna().any()]) == lost
        assert table[lost].isna().all(axis=1).mean() == pytest.approx(0.3, abs=0.05)


def test_the_confounder_is_named_among_several_incomplete_columns(tmp_path):
    keys = {"incomplete": ["confounder", "outcome"], "mechanisms": ["MCAR"]}
    report = ran(tmp_path, 1, methods=["complete_cases"], **keys)
    assert list(report.performance().incomplete) == keys["incomplete"]
