import pytest

import pybridge
from pybridge.study.sources.progression import simulate


@pytest.fixture(scope="session")
def patients():
    return simulate(600, 0.4, 1)


@pytest.fixture(scope="session")
def trial(patients):
    return patients.trial()


@pytest.fixture(scope="session")
def model(trial):
    return pybridge.fit(trial, "neural_ode", seed=1, network={"epochs": 130})


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("ode") / "model.json"
    model.save(path)
    return path
