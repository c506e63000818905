"""Whether the default method's replicas can be told from the real one, or lie too near to it.

Run `python benchmarks/closeness.py`. It shares no code with `pybridge evaluate`.

- AUC: XGBoost (200 trees, depth 4, rate 0.1, 5 folds) telling synthetic rows from real ones.
- Holdout share: after a fit to a random half, the share of synthetic rows whose nearest real row,
  by Gower's distance, is in that half.
Both are 0.5 at best.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold, cross_val_score
from xgboost import XGBClassifier

import pybridge
from pybridge import Trial
from pybridge.trial.align import align

SAMPLES, ROWS = 5, 1342


def auc(x: np.ndarray, y: np.ndarray) -> float:
    trees = XGBClassifier(n_estimators=200, max_depth=4, learning_rate=0.1, n_jobs=1)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(trees, x, y, cv=folds, scoring="roc_auc").mean()


def nearest(synthetic: np.ndarray, real: np.ndarray, trial: Trial) -> np.ndarray:
    distances = np.zeros((len(synthetic), len(real)))
    spans = np.nanmax(trial.values, axis=0) - np.nanmin(trial.values, axis=0)
    for j, variable in enumerate(trial.schema.variables):
        a, b = synthetic[:, j, None], real[:, j]
        apart = a != b if variable.discrete else np.abs(a - b) / (spans[j] or 1)
        distances += np.where(np.isnan(a) | np.isnan(b), np.isnan(a) != np.isnan(b), apart)
    return distances.min(axis=1)


def replicas(model: pybridge.Model, seed: int) -> pd.DataFrame:
    """Replicas of the real size, with about `ROWS` rows between them."""
    seeds = range(100 * seed, 100 * seed + max(ROWS // model.fitted.people, 1))
    return pd.concat([model.sample(seed=k, replica=True) for k in seeds], ignore_index=True)


def holdout(trial: Trial, seed: int) -> dict[str, float]:
    order = np.random.default_rng(seed).permutation(len(trial))
    halves, found = [trial.values[order[::2]], trial.values[order[1::2]]], []
    for fitted, held in (halves, halves[::-1]):
        model = pybridge.fit(Trial.from_values(trial.schema, fitted), seed=seed)
        synthetic = align(trial, replicas(model, seed))[1].values
        near, far = nearest(synthetic, fitted, trial), nearest(synthetic, held, trial)
        found.append([np.mean((near < far) + (near == far) / 2), sum(near == 0), sum(far == 0)])
    names = ("holdout share", "copies, fitted half", "copies, other half")
    return dict(zip(names, np.mean(found, axis=0), strict=True))


def likeness(trial: Trial, synthetic: pd.DataFrame) -> dict[str, float]:
    real, made = align(trial, synthetic)
    table, gaps = made.to_frame(), made.missing[:, -3:]
    dropout = (np.diff(real.missing[:, -3:].astype(int)) >= 0).all()
    incomplete = real.missing.any(axis=0)
    naive, long = table.strat == 1, table.strat == 3
    return {
        "AUC": auc(np.r_[real.values, made.values], np.arange(len(real) + len(made)) < len(real)),
        "missing share error": np.abs(real.missing.mean(0) - made.missing.mean(0))[
            incomplete
        ].mean(),
        "broken dropout": (np.diff(gaps.astype(int)) < 0).any(axis=1).mean() if dropout else np.nan,
        "stratum contradicts": (naive & (table.preanti > 28) | long & (table.preanti < 300)).mean(),
    }


def kept_spread(people: int) -> float:
    shares = []
    for seed in range(100):
        y = np.random.default_rng(seed).normal(50, 10, people).round(3)
        table = pd.DataFrame({"arm": np.arange(people) % 2, "y": y})
        synthetic = pybridge.fit(Trial(table, arm="arm", outcome="y"), seed=seed).sample(
            5000, seed=seed
        )
        shares.append(synthetic.y.std() / table.y.std())
    return float(np.mean(shares))


def main() -> None:
    complete, rows = pybridge.data("actg175-complete"), {}
    masked = {n: pybridge.ampute(complete, f"actg175/{n}").trial for n in ("1A", "1B", "4A", "6B")}
    for name, trial in masked.items():
        model = pybridge.fit(trial, seed=1)
        samples = [likeness(trial, replicas(model, seed)) for seed in range(SAMPLES)]
        rows[name] = pd.DataFrame(samples).mean().to_dict() | holdout(trial, 1)
    print(pd.DataFrame(rows).round(3), end="\n\n", flush=True)

    print("Two arms of 1B, by the number of people fitted; means of eight fits")
    two_arms, rows = masked["1B"].to_frame().query("arms < 2"), {}
    spec = {"arm": "arms", "baseline": complete.schema.names[:14], "visits": ["cd420", "cd496"]}
    for people in (25, 50, 100, 300):
        parts = [two_arms.sample(2 * people, random_state=seed) for seed in range(4)]
        shares = [holdout(Trial(part, **spec, outcome="cens"), k) for k, part in enumerate(parts)]
        rows[people] = pd.DataFrame(shares).mean()
    print(pd.DataFrame(rows).round(3), end="\n\n")

    print("The share of a normal variable's SD that is kept, by the number of people")
    print({people: round(kept_spread(people), 2) for people in (22, 50, 100, 300)})


if __name__ == "__main__":
    main()
