import numpy as np
import pandas as pd
import pytest

from pybridge import Trial
from pybridge.metrics.profile import Profile
from pybridge.metrics.similarity.grading import similarity_scores
from pybridge.metrics.similarity.missingness import PATTERN
from pybridge.trial.align import align


def gapped(seed, columns, people, together=True):
    """Gaps that come in pairs of columns; or else at the same rates, but independently."""
    rng = np.random.default_rng(seed)
    lost = rng.random((people, columns)) < 0.1
    lost[:, 1::2] = lost[:, ::2] if together else lost[:, 1::2]
    table = pd.DataFrame(np.where(lost, np.nan, rng.normal(size=lost.shape))).add_prefix("x")
    return Trial(
        table.assign(arm=np.arange(people) % 2), arm="arm", baseline=[*table], find_rules=False
    )


def score(real, other):
    first, second = align(real, other)
    profile = Profile(first)
    return similarity_scores([PATTERN], profile, Profile(second, profile), 1, "observed")[0]


@pytest.mark.parametrize(("columns", "people"), [(6, 800), (36, 800), (36, 2400)])
def test_a_second_sample_scores_its_yardstick_and_broken_patterns_are_flagged(columns, people):
    real = gapped(0, columns, 800)
    seconds = [score(real, gapped(seed, columns, people)) for seed in range(1, 5)]
    assert not any(second.flag for second in seconds)
    assert np.mean([x.value for x in seconds]) == pytest.approx(seconds[0].yardstick, abs=0.025)
    assert score(real, gapped(9, columns, people, together=False)).flag == "serious"
