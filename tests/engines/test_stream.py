import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pybridge.engines.python.predictive_mean_matching import match
from pybridge.engines.python.stream import Stream, seeded
from pybridge.engines.python.variates import chi_square, normals, sample, uniforms
from pybridge.engines.r.session import find_home


def test_seed_42_starts_as_in_r():
    assert Stream(42).uniform(2) == pytest.approx([0.914806043496355, 0.937075413297862], 1e-14)


@pytest.mark.r
@pytest.mark.parametrize("seed", [0, 2**31 - 1])
def test_every_kind_of_draw_equals_r(seed):
    command = [find_home() / "bin" / "Rscript", Path(__file__).with_name("draws.R"), str(seed)]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    stream = seeded(seed)
    draws = [uniforms(stream, 5), normals(stream, 50)]
    for size in (1, 2, 5, 1015, 32768, 32769, 70000):
        draws += [sample(stream, size, 40, True) + 1, sample(stream, size, size, False) + 1]
    for df in (1, 2, 3, 7, 8, 26, 27, 1000):
        draws.append([chi_square(stream, df) for _ in range(400)])
    draws.append(uniforms(stream, 1))
    np.testing.assert_allclose(np.concatenate(draws), np.array(printed.split(), float), rtol=1e-10)


scores = st.lists(st.sampled_from([0.0, 1.0, 1 + 1e-15, -1e9]) | st.floats(-9, 9), min_size=1)


@given(scores, scores, st.integers(0, 1000))
def test_a_matched_donor_has_the_drawn_rank_by_distance(donors, recipients, seed):
    donors, recipients, twin = np.array(donors), np.array(recipients), seeded(seed)
    sample(twin, len(donors), len(donors), False)
    ranks = sample(twin, min(5, len(donors)), len(recipients), True)
    distances = np.abs(recipients[:, None] - donors)
    chosen = match(donors, recipients, 5, seeded(seed))
    everyone = np.arange(len(recipients))
    assert (distances[everyone, chosen] == np.sort(distances)[everyone, ranks]).all()
