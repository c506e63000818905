"""What a replica and a model get right, in simulated trials whose truth is known.

Run `python benchmarks/replica.py [null] [pilots] [membership] [invention]`; all four by default.
The analyses here share no code with pybridge.
"""

import sys

import numpy as np
import pandas as pd
from scipy import optimize, stats

import pybridge
from pybridge import Trial


def ancova(table: pd.DataFrame) -> float:
    """The p-value of the arm, given the baseline."""
    x = np.column_stack([np.ones(len(table)), table.arm, table.before]).astype(float)
    beta, (squares,) = np.linalg.lstsq(x, table.after.to_numpy(float))[:2]
    error = np.sqrt(squares / (len(x) - 3) * np.linalg.inv(x.T @ x)[1, 1])
    return 2 * stats.t.sf(abs(beta[1]) / error, len(x) - 3)


def two_arms(people: int, seed: int, correlation: float) -> tuple[pd.DataFrame, Trial]:
    """A trial with no effect."""
    rng = np.random.default_rng([seed, people])
    before, noise = rng.normal(size=(2, people))
    after = correlation * before + np.sqrt(1 - correlation**2) * noise
    arm = rng.permutation(people) % 2
    table = pd.DataFrame({"before": 50 + 10 * before, "arm": arm, "after": 50 + 10 * after}).round(
        1
    )
    return table, Trial(table, arm="arm", control=0, baseline=["before"], outcome="after")


def null(trials: int = 2000) -> pd.DataFrame:
    """How often ANCOVA rejects a true null at 5%, with 100 people and a correlation of 0.8."""
    rejected = []
    for seed in range(trials):
        table, trial = two_arms(100, seed, 0.8)
        model = pybridge.fit(trial, seed=seed)
        tables = table, model.sample(seed=seed, replica=True), model.sample(seed=seed)
        rejected.append([ancova(one) < 0.05 for one in tables])
    table = pd.DataFrame(rejected, columns=["real", "replica", "plain draw"])
    return table.agg(["mean", "sem"])


def t_test_size(effect: float, sd: float) -> float:
    """The people in two equal arms for 80% power, by the noncentral t distribution."""

    def power(n: float) -> float:
        return stats.nct.sf(stats.t.isf(0.025, n - 2), n - 2, effect / sd * np.sqrt(n) / 2)

    return optimize.brentq(lambda n: power(n) - 0.8, 6, 5000)


def pilots(each: int = 30) -> pd.DataFrame:
    """`power`'s size for half an SD, over the t-test's at the pilot's own pooled SD."""
    ratios = {}
    for people in (30, 40, 100):
        ratios[people] = []
        for seed in range(each):
            table, trial = two_arms(people, seed, 0.6)
            wanted = t_test_size(5, np.sqrt(table.groupby("arm").after.var().mean()))
            found = pybridge.power(
                pybridge.fit(trial, seed=seed),
                [int(wanted * k) for k in (0.5, 0.8, 1.2, 2)],
                missing="no_gaps",
                what_if={"effect": 5},
                replicates=400,
                seed=seed,
                jobs=1,
            )
            ratios[people].append(found.sizes().rows[0] / wanted)
    return pd.DataFrame(ratios).agg(["mean", "sem", "std", "count"])


def membership(trials: int = 40) -> pd.DataFrame:
    """AUCs of an attacker who knows the population exactly, and holds the person's record.

    A person's score is φ'C⁻¹(the table's mean φ), where φ is their values and the products of
    those, centred on the population, and C is φ's covariance. Trials have eight columns.
    """
    rng = np.random.default_rng(0)
    names = [f"x{k}" for k in range(4)] + ["arm", "first", "second", "third"]

    def draw(people: int) -> np.ndarray:
        x = 0.6 * rng.normal(size=(people, 1)) + 0.8 * rng.normal(size=(people, 4))
        columns = [*x.T, arm := rng.integers(2, size=people)]
        for k in range(3):
            columns.append(
                0.6 * columns[-1 if k else 0] + 0.3 * arm + 0.8 * rng.normal(size=people)
            )
        return np.array(columns).T.round(3)

    def moments(rows: np.ndarray) -> np.ndarray:
        a, b = np.triu_indices(rows.shape[1])
        return np.column_stack([rows, rows[:, a] * rows[:, b]])

    population = moments(draw(200_000))
    centre, inverse = population.mean(axis=0), np.linalg.pinv(np.cov(population.T))
    aucs = {}
    for people in (60, 200, 600):
        aucs[people] = []
        for seed in range(trials):
            members, others = draw(people), moments(draw(2000)) - centre
            table = pd.DataFrame(members, columns=names)
            trial = Trial(table, arm="arm", baseline=names[:4], visits=names[5:7], outcome="third")
            model = pybridge.fit(trial, seed=seed)
            released = {
                "plain draw": model.sample(seed=seed),
                "replica": model.sample(seed=seed, replica=True),
                "model": model.sample(20_000, seed=seed),
                "real means and covariances": table,
            }
            found = {}
            for name, shown in released.items():
                direction = inverse @ (moments(shown.to_numpy(float)).mean(axis=0) - centre)
                wins = stats.mannwhitneyu(
                    (moments(members) - centre) @ direction, others @ direction
                )
                found[name] = wins.statistic / people / len(others)
            aucs[people].append(found)
    return pd.DataFrame({people: pd.DataFrame(found).mean() for people, found in aucs.items()}).T


def invention(trials: int = 100) -> pd.DataFrame:
    """The share of stages that get a curve, interaction or unequal variance that is not there."""
    shares = {}
    for people in (60, 200, 2000):
        found = 0
        for seed in range(trials):
            rng = np.random.default_rng([seed, people])
            x = 50 + 6 * rng.normal(size=(people, 1)) + 8 * rng.normal(size=(people, 6))
            table = pd.DataFrame(x.round(1), columns=list("abcdef")).assign(
                arm=np.arange(people) % 2
            )
            trial = Trial(table, arm="arm", baseline=list("abc"), visits=list("de"), outcome="f")
            notes = pybridge.fit(trial, seed=seed).notes
            found += len({note.column for note in notes if note.message.startswith("found")})
        shares[people] = found / trials / 5
    return pd.DataFrame([shares])


if __name__ == "__main__":
    for part in (null, pilots, membership, invention):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"{part.__doc__.splitlines()[0]}\n{part().round(3)}\n", flush=True)
