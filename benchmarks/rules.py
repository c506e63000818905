"""The search for rules: how many planted ones it finds, how many false ones, and its CPU time.

python benchmarks/rules.py [TABLES [FIRST_SEED]]
"""

import sys
import time
from collections import Counter

import numpy as np
import pandas as pd

import pybridge
from pybridge.table.rules import all_rules, describe


def background(rng, people, columns):
    """Columns of every type that share two factors, and visits correlated at 0.6 to 0.95."""
    factors, table = rng.normal(size=(people, 2)), {}
    while len(table) < columns:
        name, loading = f"c{len(table)}", rng.uniform(0, 0.8)
        z = loading * factors[:, rng.integers(2)] + np.sqrt(1 - loading**2) * rng.normal(
            size=people
        )
        match rng.integers(8):
            case 0:
                table[name] = (rng.uniform(20, 140) + rng.uniform(3, 15) * z).round(rng.integers(3))
            case 1:
                table[name] = np.exp(rng.uniform(0, 4) + rng.uniform(0.2, 1) * z).round(2)
            case 2:
                table[name] = (z > rng.uniform(-0.5, 1.3)).astype(int)
            case 3:
                table[name] = np.digitize(z, np.sort(rng.uniform(-1.3, 1.3, rng.integers(2, 6))))
            case 4:
                table[name] = rng.poisson(np.exp(rng.uniform(0, 2) + 0.5 * z))
            case 5:
                table[name] = np.array([*"ABCDE"])[np.digitize(z, [-0.9, -0.3, 0.3, 0.9])]
            case 6:
                table[name] = dates(365 * rng.random(people) + 60 * z)
            case 7:
                r, drift = rng.uniform(0.6, 0.95), rng.uniform(0, 4)
                for visit in range(3):
                    table[f"{name}_{visit}"] = (50 + 10 * z - drift * visit).round(1)
                    z = r * z + np.sqrt(1 - r**2) * rng.normal(size=people)
    frame = pd.DataFrame(table).iloc[:, :columns]
    return frame.mask(rng.random(frame.shape) < rng.choice([0, 0, 0.03, 0.2], frame.shape[1]))


def dates(days):
    return pd.Timestamp("2021-01-01") + pd.to_timedelta(np.round(days), "D")


def planted(rng, n):
    """Per kind: the columns of one rule. The last is the one that gets slips."""

    def normal(mean, sd, decimals=1):
        return rng.normal(mean, sd, n).round(decimals)

    def items(count, top):
        trait = rng.normal(size=(n, 1)) * rng.uniform(0, 1.2)
        return (top / 2 + trait + rng.normal(size=(n, count))).round().clip(0, top).T

    before, parts = normal(60, 10), items(rng.integers(3, 16), rng.integers(2, 7))
    after = (0.8 * before + normal(10, 5)).round(1)
    height, weight = rng.normal(170, 9, n), rng.normal(78, 13, n)
    start, wait = dates(700 * rng.random(n)), pd.to_timedelta(rng.gamma(2, 40, n).round(), "D")
    birth = dates(-365.25 * rng.uniform(20, 80, n))
    age, site = normal(55, 14, 0), rng.integers(0, max(n // 15, 4), n)
    a, b, c = normal(50, 10), normal(30, 8), normal(70, 15)
    yes, group = rng.random(n) < rng.uniform(0.35, 0.65), rng.integers(0, 4, n)
    survival, answer = rng.exponential(400, n).round() + 1, np.where(yes, "yes", "no")
    jitter = pd.to_timedelta(rng.integers(25, 32, n), "D")
    ratings, labels = items(4, 3), np.array(["never", "sometimes", "often", "always"])
    answered = np.where(rng.random(ratings.shape) < [[0], [0.1], [0.1], [0.1]], np.nan, ratings)
    return {
        "sum of text labels": [*labels[ratings.astype(int)], ratings.sum(axis=0)],
        "mean of answered items": [*answered, np.nanmean(answered, axis=0).round(2)],
        "maximum": [a, before, np.maximum(a, before)],
        "either limit": [a, c, ((a >= 55) | (c >= 80)).astype(int)],
        "question with two gates": [answer, age, np.where(yes & (age < 60), b, np.nan)],
        "sum of ordinal items": [*parts, parts.sum(axis=0)],
        "difference": [before, after, (after - before).round(1)],
        "mean": [a, b, c, ((a + b + c) / 3).round(1)],
        "weighted mean": [c + 50, c.round() + b, ((c + 50 + 2 * (c.round() + b)) / 3).round(1)],
        "ratio": [a, c, (a / c).round(3)],
        "product": [a, b, (a * b).round()],
        "percent change": [before, after, (100 * (after - before) / before).round(1)],
        "BMI": [height.round(), weight.round(1), (weight / height**2 * 1e4).round(1)],
        "age": [birth, start, np.floor((start - birth).days / 365.25)],
        "duration": [start, start + wait, wait.days + 1],
        "groups": [age, np.array(["young", "middle", "old"])[np.digitize(age, [45, 65])]],
        "flag": [a, (a >= 52).astype(int)],
        "responder": [before, after, (after <= 0.95 * before).astype(int)],
        "code and label": [np.array([*"wxyz"])[group], 10 * group + 10],
        "nested": [np.char.add("site ", site.astype(str)), np.array(["UK", "US", "FR"])[site % 3]],
        "one box": [(group == k).astype(int) for k in range(4)],
        "order of numbers": [np.minimum(rng.exponential(300, n).round() + 1, survival), survival],
        "order of dates": [start, start + wait],
        "window": [start, start + jitter],
        "skipped question": [answer, np.where(yes, age, np.nan)],
        "fixed answer": [answer, np.where(yes, rng.poisson(12, n), 0)],
        "floor": [normal(8, 10).clip(0)],
        "ceiling": [normal(90, 12, 0).clip(None, 100)],
    }  # fmt: skip


def table_with_rules(rng, people, columns, rules):
    """A table, and the names of each planted rule's columns. Half of the rules have slips."""
    frame, groups = background(rng, people, columns), {}
    for kind in rng.choice(list(planted(rng, 60)), rules, replace=False):
        own = [np.array(cells) for cells in planted(rng, people)[kind]]
        if rng.random() < 0.5:  # one cell in 200, and at least one, is from another person
            slips = rng.choice(people, (2, max(people // 200, 1)), replace=False)
            own[-1][slips[0]] = own[-1][slips[1]]
        groups[str(kind)] = names = [f"p{len(groups)}_{k}" for k in range(len(own))]
        frame = frame.assign(**dict(zip(names, own, strict=True)))
    return frame[rng.permutation(frame.columns)], groups


def trial_of(frame):
    table = frame.assign(arm=np.arange(len(frame)) % 2)
    return pybridge.Trial(table, arm="arm", control=0, baseline=list(frame))


def found_in(frame):
    """Each found rule's description, by the set of columns that it ties."""
    variables = trial_of(frame).with_found_rules().schema.variables
    return {
        frozenset((variables[j].name, *rule.parents)): describe(variables[j], form, rule)
        for j, form, rule in all_rules(variables)
    }


def shape(rng):
    """People from 50 to 2,000, evenly on a log scale, and 5 to 40 other columns."""
    return round(np.exp(rng.uniform(np.log(50), np.log(2000)))), rng.integers(5, 41)


def main(tables=200, first=0):
    tried, missed, false = Counter(), Counter(), 0
    for seed in range(first, first + tables):
        rng = np.random.default_rng([1, seed])
        frame, groups = table_with_rules(rng, *shape(rng), rules=4)
        found, size = found_in(frame), "under 100 people" if len(frame) < 100 else "100 or more"
        for kind, names in groups.items():
            tried.update([kind, size, "all"])
            if frozenset(names) not in found:
                missed.update([kind, size, "all"])
                print(f"seed {seed}, {len(frame)} people: missed {kind}")
                print(*(f"  {text}\n" for own, text in found.items() if own & {*names}), end="")
    for seed in range(first, first + tables):
        rng = np.random.default_rng([2, seed])
        frame = background(rng, *shape(rng))
        if found := found_in(frame):
            false += 1
            print(f"seed {seed}, {len(frame)} people: false", *found.values(), sep="\n  ")
    for kind in sorted(tried):
        print(f"{kind}: {tried[kind] - missed[kind]} of {tried[kind]} found")
    print(f"tables without rules that got one: {false} of {tables}")
    for people, columns in ((2000, 100), (20_000, 100), (2000, 1000)):
        rng = np.random.default_rng(3)
        frame, groups = table_with_rules(rng, people, columns, rules=10)
        own = [name for names in groups.values() for name in names]
        frame = frame[own + [name for name in frame if name not in own][: columns - len(own)]]
        table, began = frame.assign(arm=np.arange(people) % 2), time.process_time()
        pybridge.Trial(table, arm="arm", baseline=list(frame), find_rules=False)
        reading, began = time.process_time() - began, time.process_time()
        trial_of(frame).with_found_rules()
        print(f"{people:,} x {columns}: {time.process_time() - began - reading:.2f} CPU s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
