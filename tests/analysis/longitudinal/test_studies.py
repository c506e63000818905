"""The longitudinal analyses in power and in a simulation study."""

from pytest import approx

import pybridge

TWO_ARMS = ("placebo", "drug")


def test_power_takes_the_mmrm_and_reference_based_imputation(simulate, wide):
    model = pybridge.fit(wide(simulate(200, TWO_ARMS)), baseline="chain", seed=1)
    options = {"replicates": 6, "seed": 1, "jobs": 1, "estimator": "mmrm"}
    table = pybridge.power(model, 200, missing=["no_gaps", "mar", "j2r"], **options).to_frame()
    table = table.set_index("missing")
    assert not table.failed.any() and table.truth["mar"] < 0
    assert table.bias["j2r"] > table.bias["mar"] == approx(table.bias["no_gaps"], abs=0.3)


def test_simulate_knows_them_by_name(simulate):
    spec = {"arm": "arm", "control": "placebo", "visits": ["y1", "y2", "y3"], "outcome": "y4"}
    study = pybridge.simulate(
        source=lambda rng: simulate(100, TWO_ARMS, seed=rng),
        methods={name: name for name in ("mmrm", "mar", "j2r")},
        **{"spec": spec, "truth": -2.4, "replicates": 3, "seed": 1, "jobs": 1},
    )
    bias = study.performance().set_index("method").bias
    assert bias["j2r"] > bias["mar"] == approx(bias["mmrm"])
