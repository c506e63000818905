import numpy as np
import pandas as pd
import pytest

import pybridge
from pybridge.synth.ode.transitions import transition_probabilities

# Markov chains: a stage that never improves, and a symptom that treatment clears.
STAGE = np.array([[0.9, 0.1, 0], [0, 0.85, 0.15], [0, 0, 1]])
SYMPTOM = np.array([[[0.95, 0.05], [0.05, 0.95]], [[0.95, 0.05], [0.25, 0.75]]])  # by arm
VISITS = 5
SERIAL = [0.95, 0.3, 0.9, 0.6]  # the correlations of a number with its next value


def rates(table, name):
    cells = table[[f"{name}{k}" for k in range(VISITS)]].to_numpy(int)
    return pd.crosstab(cells[:, :-1].ravel(), cells[:, 1:].ravel(), normalize="index").to_numpy()


def test_known_transition_rates_and_serial_correlations_are_kept(tmp_path):
    rng, n = np.random.default_rng(0), 1500
    arm, stage, symptom = np.arange(n) % 2, rng.integers(3, size=n), rng.integers(2, size=n)
    table = pd.DataFrame({"arm": arm})
    y = rng.normal(size=n)
    for k, r in enumerate([*SERIAL, 0]):
        table[f"stage{k}"], table[f"symptom{k}"] = stage, symptom
        table[f"coin{k}"], table[f"y{k}"] = rng.integers(2, size=n), y.round(2)
        y = rng.normal(r * y, np.sqrt(1 - r**2))
        stage, symptom = (
            rng.multinomial(1, p).argmax(axis=1) for p in (STAGE[stage], SYMPTOM[arm, symptom])
        )
    baseline, *visits = np.reshape(table.columns[1:], (VISITS, 4)).tolist()
    trial = pybridge.Trial(table, arm="arm", baseline=baseline, visits=visits)
    pybridge.fit(trial, "neural_ode", seed=1, network={"epochs": 60}).save(tmp_path / "m.json")
    made = pybridge.load_model(tmp_path / "m.json").sample(20_000, seed=1)
    assert rates(made, "stage") == pytest.approx(STAGE, abs=0.03)
    assert rates(made, "coin") == pytest.approx(0.5, abs=0.03)
    real, drawn = (np.diag(t.filter(regex="^y").corr(), 1) for t in (table, made))
    assert drawn == pytest.approx(real, abs=0.03)
    for k, people in made.groupby("arm", observed=True):
        assert rates(people, "symptom") == pytest.approx(SYMPTOM[k], abs=0.035)


@pytest.mark.parametrize("strength", [0, 2, 6, 12])
@pytest.mark.parametrize("levels", [(2, 2), (3, 4), (7, 7)])
def test_any_dependence_leaves_each_persons_probabilities_as_they_are(strength, levels):
    rng, n = np.random.default_rng(strength), 300
    before, after = (rng.dirichlet(np.full(k, 0.4), n) for k in levels)
    log_odds = -strength * (1 - np.eye(*levels)) * rng.uniform(0.5, 1, levels)
    mixture = sum(
        before[:, [k]] * transition_probabilities(log_odds, before, after, np.full(n, k))
        for k in range(levels[0])
    )
    assert np.abs(mixture - after).max() < 0.01
