"""The paper's methods against its authors' own numbers, and R against Python."""

import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.synth.generator import Generator
from pybridge.synth.settings import Settings

RELATIVE = 1e-6
SEPARATED = 1e-4  # for weights that rest on a fit without a finite maximum
CELLS = [
    *(("1A", m) for m in ("cc_all_stage", "cc_by_stage", "ipw_indicator", "ipw_force_monotone")),
    *(("1B", m) for m in ("cc_all_stage", "cc_by_stage", "ipw_monotone")),
]
THEIR_NAMES = {  # they count strata from 0
    "strat=2": "strat=1",
    "strat=3": "strat=2",
    "seen(cd420)": "observed_cd420",
    "seen(cd420):cd420": "observed_cd420:cd420",
}


@pytest.mark.parametrize(("scenario", "method"), CELLS)
def test_coefficients_and_weights_are_the_authors(reference, masked, engine, scenario, method):
    def theirs(name):
        table = pd.read_csv(reference / f"original_{name}.csv")
        return table[(table.scenario == scenario) & (table.framework == method)]

    generator = Generator(masked(scenario), engine, Settings(baseline="chain", margins="raw"))
    ours = generator.fit(method, 0).coefficients().replace({"term": THEIR_NAMES})
    both = theirs("coefficients").merge(ours, on=["model", "term"], how="outer", indicator=True)
    assert (both["_merge"] == "both").all()
    unstable = theirs("models").set_index("model").unstable_terms.fillna("").str.split()
    stable = both[[row.term not in unstable[row.model] for row in both.itertuples()]]
    assert len(stable) > 60
    np.testing.assert_allclose(stable.estimate_y, stable.estimate_x, rtol=RELATIVE)

    weights = generator.weights(method)
    assert set(weights) == set(theirs("weights").stage)
    for stage, rows in theirs("weights").groupby("stage"):
        mine = weights[stage].dropna()
        assert (mine.index + 1).tolist() == rows.row.tolist()
        np.testing.assert_allclose(
            mine, rows.weight, rtol=SEPARATED if stage == "cens" else RELATIVE
        )


@pytest.mark.r
@pytest.mark.parametrize(
    ("scenario", "method"),
    [
        ("1A", "mi"),
        ("1A", "ipw_force_monotone"),
        ("1B", "ipw_monotone"),
        ("4A", "ipw_indicator"),
        ("4B", "calibrated"),
        ("5B", "aipw"),
        ("6B", "mi_pooled"),
        ("6B", "cc_all_stage"),
    ],
)
def test_both_engines_give_one_table(masked, scenario, method):
    r, python = (
        pybridge.generate(masked(scenario), method, engine=engine, seed=3, baseline="chain", m=4)
        for engine in ("r", "python")
    )
    pd.testing.assert_frame_equal(r, python, check_exact=True)


def test_the_vine_keeps_the_dependence_among_categories(masked):
    real = masked("1A")
    synthetic = pybridge.generate(real, "cc_by_stage", rows=20_000, seed=1)
    baseline = real.schema.names[:14]
    errors = (
        synthetic[baseline].corr("spearman") - real.to_frame()[baseline].corr("spearman")
    ).abs()
    assert errors.to_numpy().mean() < 0.05  # the authors' vine, with its slip, has 0.25
    assert errors.loc["strat", ["z30", "preanti"]].max() < 0.06
    assert ((synthetic.strat == 3) & (synthetic.preanti < 300)).mean() < 0.01


def test_the_all_family_vine_can_be_asked_for(people, as_trial):
    table = people(150).assign(weight=lambda t: (t["first"] + 20).round())
    trial = as_trial(table, baseline=["first", "weight"], visits=[], outcome=None)
    synthetic = pybridge.generate(trial, "cc_by_stage", rows=3000, seed=1, vine="all")
    assert synthetic["first"].corr(synthetic["weight"]) > 0.97
