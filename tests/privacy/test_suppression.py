import numpy as np

from pybridge.privacy.suppression import mask_rare_labels, pool_rare_levels, rare_labels


def test_only_labels_below_the_minimum_cell_size_are_rare(people, as_trial):
    table = people(40)
    table.loc[:5, "sex"] = ["pair", "pair", "trio", "trio", "trio", None]
    trial = as_trial(table, columns={"sex": {"type": "categorical"}})
    j = trial.schema.index("sex")
    assert np.argwhere(rare_labels(trial)).tolist() == [[0, j], [1, j]]
    masked = mask_rare_labels(trial).variables[j].levels
    assert len(masked) == 4 and {"F", "M", "trio"} < {*masked} and "pair" not in masked


def test_rare_and_surplus_levels_are_pooled():
    labels, index = pool_rare_levels("abcd", np.array([5, 2, 9, 3]), most=2)
    assert (labels, index.tolist()) == (["a", "c", "(other)"], [0, 2, 1, 2])
    assert pool_rare_levels("abcd", np.array([5, 2, 9, 3]), most=9)[0] == [*"acd", "(other)"]
