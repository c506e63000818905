"""Drawing a replica: balanced sampling from pools of a model's people, block by block."""

from collections.abc import Iterator

import numpy as np

from pybridge.analysis.intraclass import outcome_icc
from pybridge.base.seeds import derive
from pybridge.synth.clusters import apportion
from pybridge.synth.fitted_model import FittedModel
from pybridge.synth.replica.balancing import exchange, tilted_sample, whitening
from pybridge.synth.replica.targets import EstimatingFunctions, Group, Statistic, Targets
from pybridge.trial.schema import Schema

_BLOCK = 10_000  # people
_MIN_POOL = 2500
_POOL_TIMES = (1.5, 4)  # as many people as are chosen; a large pool is tilted more gently
_DRAWN_CELLS = 16_000_000  # of all pools together, while that leaves them large enough
_MAX_WORK = 60_000_000  # rows × statistics; a larger replica matches fewer of them
_EXCHANGED = 1500  # of the chosen, and twice as many others, that exchanges are looked for among
_ROUNDS, _USUAL_SERIES = (16, 8, 8, 12, 12, 12), 2  # of exchanges, in each series
_TOLERANCE, _EFFECT_TOLERANCE = 0.01, 0.08  # standard errors: overall, and of any effect
_SERIES, _MEMORY, _LOOSE_RIDGE = 24, 0.7, 0.5  # of `balanced_sample`
_CLUSTERED_TRIES, _CLUSTERED_ROWS = 8, 8000  # replicas to choose among, and their people in all
_GROUP_WEIGHTS: dict[Group, float] = {
    "effect": 1.0,
    "common event": 0.6,
    "planned analysis": 0.8,
    "disposition": 0.4,
    "coefficient": 0.7,
    "visit": 0.4,
    "arm difference": 0.25,
    "event": 0.2,
    "prognosis": 0.15,
    "variance": 0.2,
    "correlation": 0.15,
}


def matched_statistics(targets: Targets, rows: int) -> tuple[Statistic, ...]:
    """The statistics that a replica of this size matches. A small one gets its share of them."""
    room = max(rows // 2, rows * len(targets.statistics) // sum(targets.arm_sizes))
    return targets.statistics[: min(room, max(_MAX_WORK // rows, 20))]


def replica_blocks(
    fitted: FittedModel, targets: Targets, rows: int, seed: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Each block's rows, and its complete and observed table.

    With clusters there is one block: of several tries, that whose outcome has the nearest ICC.
    """
    if fitted.clusters is None:
        return _balanced_blocks(fitted, targets, rows, seed)
    wanted, count = (
        fitted.clusters.outcome_icc,
        np.clip(_CLUSTERED_ROWS // rows, 1, _CLUSTERED_TRIES),
    )
    tries = (next(_balanced_blocks(fitted, targets, rows, derive(seed, k))) for k in range(count))
    return iter([min(tries, key=lambda one: abs(outcome_icc(fitted.schema, one[2]) - wanted))])


def _balanced_blocks(
    fitted: FittedModel, targets: Targets, rows: int, seed: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """A block aims to cancel the imbalance that earlier ones left. Exchanges improve the last."""
    schema, statistics = fitted.schema, matched_statistics(targets, rows)
    spreads, rng = targets.spreads[: len(statistics)], np.random.default_rng([seed, 3])
    blocks = 1 if fitted.clusters else -(-rows // _BLOCK)
    left, imbalance = apportion(np.array(targets.arm_sizes), rows), np.zeros(len(statistics))
    first, whiten = 0, None
    for block in range(blocks):
        sizes = apportion(left, left.sum() // (blocks - block))
        complete, observed, quotas = draw_pool(fitted, sizes, (seed, block), rows)
        strata = complete[:, schema.cluster if fitted.clusters else schema.arm].astype(int)
        functions = EstimatingFunctions(statistics, targets.analyses, schema, observed, complete)
        pool = functions.linearized(np.ones(len(strata)))
        whiten = whitening(pool, spreads) if whiten is None else whiten
        chosen = tilted_sample(pool, whiten, strata, quotas, -imbalance, rng)
        if block < blocks - 1:
            imbalance += pool @ chosen
        elif statistics:
            one_se = rows / np.sqrt(max(fitted.people, rows))
            _exchange_in_series(functions, pool, whiten, strata, chosen, imbalance, one_se, rng)
        yield slice(first, first + sizes.sum()), complete[chosen], observed[chosen]
        first, left = first + sizes.sum(), left - sizes


def balanced_sample(
    targets: Targets,
    schema: Schema,
    values: np.ndarray,
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The rows of one pool that make a replica, with `sizes` people in each arm.

    It is for more statistics than greedy exchanges can settle. Each series also aims to cancel the
    errors that have persisted, as in the method of multipliers, and the best sample is kept.
    """
    rows, arms = int(sizes.sum()), values[:, schema.arm].astype(int)
    statistics = matched_statistics(targets, rows)
    functions = EstimatingFunctions(statistics, targets.analyses, schema, values, values)
    pool, spreads = functions.linearized(np.ones(len(arms))), targets.spreads[: len(statistics)]
    chosen = tilted_sample(pool, whitening(pool, spreads), arms, sizes, 0 * spreads, rng)
    weights = np.array([_GROUP_WEIGHTS[x.group] for x in statistics])
    weights[[x.group == "effect" for x in statistics]] *= 2
    weights[[x.group == "effect" and bool(getattr(x, "column", 0)) for x in statistics]] *= 2
    one_se = rows / np.sqrt(max(sum(targets.arm_sizes), rows))
    scale = (weights[:, None] * whitening(pool, spreads, _LOOSE_RIDGE) / one_se).astype(np.float32)
    multipliers, tried = np.zeros(len(statistics)), []
    for left in range(_SERIES, -1, -1):
        points = functions.linearized(chosen + 1e-3 * chosen.mean()).T.astype(np.float32) @ scale.T
        error = chosen @ points
        tried.append((error @ error, chosen.copy()))
        if not left or error @ error <= _TOLERANCE**2:
            break
        multipliers = (_MEMORY * multipliers + (1 - _MEMORY) * error) * (4 < left < _SERIES - 1)
        exchange(points, arms, chosen, error + multipliers, _TOLERANCE, _ROUNDS[1], rng)
    return np.flatnonzero(min(tried, key=lambda one: one[0])[1])


def _exchange_in_series(
    functions: EstimatingFunctions,
    pool: np.ndarray,
    whiten: np.ndarray,
    arms: np.ndarray,
    chosen: np.ndarray,
    imbalance: np.ndarray,
    one_se: float,
    rng: np.random.Generator,
) -> None:
    """Balance `chosen`, in place. `one_se` is the length of an imbalance of one standard error.

    Between series of exchanges, regressions are linearized again about the people chosen. While the
    effects are still off, further series give the other statistics less weight. An estimator that
    is nearly a matched regression can overshoot, so with one the best series is kept.
    """
    weights = np.array([_GROUP_WEIGHTS[statistic.group] for statistic in functions.statistics])
    sides = ((chosen, _EXCHANGED), (~chosen, 2 * _EXCHANGED))
    movable = np.concatenate([np.flatnonzero(side)[:most] for side, most in sides])
    points = whiten.astype(np.float32) @ pool[:, movable].astype(np.float32)
    changing, effects = functions.regressions, weights == weights[0]
    tried = []
    for series, rounds in enumerate((*_ROUNDS, 0)[: len(_ROUNDS) + functions.has_estimators]):
        if series:
            before = pool[np.ix_(changing, movable)]
            pool = functions.linearized(chosen + 1e-3 * chosen.mean())
            points += whiten[:, changing] @ (pool[np.ix_(changing, movable)] - before)
        error = whiten @ (imbalance + pool @ chosen)
        tried.append((np.abs(error[effects]).max(), chosen.copy()))
        if not rounds:
            chosen[:] = min(tried[1:], key=lambda one: one[0])[1]
            return
        if series >= _USUAL_SERIES:
            if tried[-1][0] < _EFFECT_TOLERANCE * one_se:
                return
            weights = np.where(effects, weights, weights / 2)
        inside, scaled = chosen[movable], points.T * weights.astype(np.float32)
        exchange(scaled, arms[movable], inside, error * weights, _TOLERANCE * one_se, rounds, rng)
        chosen[movable] = inside


def check_targets(fitted: FittedModel) -> None:
    """Raise an error unless a model's targets can be worked out on its own people."""
    targets, schema = fitted.targets, fitted.schema
    assert targets is not None
    if len(targets.arm_sizes) != len(schema.variables[schema.arm].levels):
        raise ValueError("the replica's arms are not the trial's")
    tables = fitted.draw_follow_up(fitted.draw_baseline(64, (0,)), (0,))[::-1]
    EstimatingFunctions(targets.statistics, targets.analyses, schema, *tables).linearized(
        np.ones(64)
    )


def draw_pool(
    fitted: FittedModel, sizes: np.ndarray, seed: tuple[int, int], rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The complete and the observed table of more people than `sizes`, and how many to choose.

    They are chosen within each arm or, if there are clusters, within each of those.
    """
    schema, wanted = fitted.schema, int(sizes.sum())
    cells = _DRAWN_CELLS / len(schema.variables)
    times = np.clip(min(cells / rows, 1 + rows / fitted.people), *_POOL_TIMES)
    people = int(max(wanted * times, min(_MIN_POOL, cells / 8)))
    if fitted.clusters is not None:
        quotas, arms = fitted.clusters.sizes(sizes, np.random.default_rng([*seed, 4]))
        clusters = fitted.clusters.draw(quotas * -(-people // wanted), arms, seed, balanced=True)
        start = fitted.draw_baseline(len(clusters.codes), (*seed, 0), clusters)
        return *fitted.draw_follow_up(start, (*seed, 5), clusters), quotas
    start = fitted.draw_baseline(people, (*seed, 0))
    if schema.randomized:
        arms = np.repeat(np.arange(len(sizes)), sizes + apportion(sizes, people - wanted))
        start[:, schema.arm] = np.random.default_rng([*seed, 4]).permutation(arms)
    for attempt in range(1, 100):  # in a cohort, a small arm can come up short
        short = np.bincount(start[:, schema.arm].astype(int), minlength=len(sizes)) < sizes
        if not short.any():
            break
        more = fitted.draw_baseline(people, (*seed, attempt))
        start = np.r_[start, more[short[more[:, schema.arm].astype(int)]]]
    else:
        raise ValueError("The model never draws one of its arms")
    return *fitted.draw_follow_up(np.asfortranarray(start), (*seed, 5)), sizes
