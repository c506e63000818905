"""Sampling from a model."""

import pytest

import pybridge
from pybridge import InputError


@pytest.fixture
def model(people, drop_out, as_trial):
    return pybridge.fit(as_trial(drop_out(people(120))), "mi", seed=1, m=2)


def test_a_large_sample_does_not_repeat_its_blocks(model):
    ages = model.sample(40_000, seed=1).age.astype(float)
    assert abs(ages.autocorr(2**14)) < 0.03


@pytest.mark.parametrize("rows", [0, -1, 2.5, 10**12])
def test_an_impossible_size_is_refused(model, rows):
    with pytest.raises(InputError, match=r"number of rows|`rows` must be a whole number"):
        model.sample(rows)


def test_a_shared_draw_is_reused_only_by_models_with_the_same_baseline(people, as_trial):
    shared = {}
    for seed in (1, 2, 1, 3):
        model = pybridge.fit(as_trial(people(60, seed)), seed=1)
        together, alone = model.draw(20, 1, shared), model.draw(20, 1)
        assert (together.complete.values == alone.complete.values).all()
    assert len(shared) == 3
