"""Whole clusters: their sizes and arms, and the random effects that their people share.

The stages are a marginal model, and know nothing of clusters. Each person's random numbers, one per
stage, are independent standard normals: the sum of a cluster's part with covariance R and their own
with covariance I − R. That is a Gaussian copula between people, so it changes no margin or effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from scipy.special import gammaincinv

from pybridge.base.documents import Document, VariableIndex
from pybridge.base.matrices import with_eigenvalues_within
from pybridge.trial.schema import Schema

MOST_SHARED = 0.99  # of the variance of any random number


def apportion(sizes: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers in these proportions with this total, by the largest remainder method."""
    whole, remainders = np.divmod(sizes * total, sizes.sum())
    whole = whole.astype(int)
    whole[np.argsort(-remainders, kind="stable")[: total - whole.sum()]] += 1
    return whole


def labelled(schema: Schema, values: np.ndarray) -> Schema:
    """The schema with a fresh label for each cluster of a synthetic table."""
    if (j := schema.cluster) is None:
        return schema
    count, variables = int(values[:, j].max()) + 1, list(schema.variables)
    labels = tuple(f"SYN-C{k + 1:0{len(str(count))}}" for k in range(count))
    variables[j] = replace(variables[j], levels=labels, codes=())
    return replace(schema, variables=tuple(variables))


class ClusterModel(Document):
    """All that a model knows of the real clusters. None of it is any one cluster's."""

    mean_size: Annotated[float, Meta(ge=1)]
    size_sd: Annotated[float, Meta(ge=0)]
    variables: tuple[VariableIndex, ...]  # the first of each stage, in the order of drawing
    covariance: np.ndarray  # R
    outcome_icc: float = 0.0  # which a replica aims at
    missing_together: tuple[VariableIndex, ...] = ()  # cluster-level, and so are their gaps

    def sizes(self, people: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The size and the arm of each new cluster, given the people in each arm.

        Sizes are a stratified sample of 1 plus a gamma variable. An arm has two clusters or more.
        """
        sizes, extra = [], self.mean_size - 1
        for total in people.tolist():
            count = min(max(round(total / self.mean_size), 2), total)
            weights = np.ones(count)
            if self.size_sd and extra:
                shares = (np.arange(count) + rng.random(count)) / count
                weights = gammaincinv((extra / self.size_sd) ** 2, shares) + 1e-12
            sizes.append(1 + apportion(weights, total - count) if count else np.zeros(0, int))
        arms = np.repeat(np.arange(len(people)), [len(own) for own in sizes])
        order = rng.permutation(len(arms))
        return np.concatenate(sizes)[order], arms[order]

    def draw(
        self, sizes: np.ndarray, arms: np.ndarray, seed: Sequence[int], balanced: bool = False
    ) -> "Clusters":
        """Clusters of these sizes and arms, with their random effects.

        `balanced` effects have, as far as their number allows, no sampling noise in mean or spread.
        """
        rng, count = np.random.default_rng([*seed, 9]), len(self.variables)
        between = with_eigenvalues_within(self.covariance, 1e-9, MOST_SHARED)
        effects = rng.standard_normal((len(sizes), count))
        if balanced and (spare := len(sizes) - len(np.unique(arms))) > 0:
            for arm in np.unique(arms):
                effects[arms == arm] -= effects[arms == arm].mean(axis=0)
            if spare >= count:
                effects = np.linalg.qr(effects)[0]
            effects *= np.sqrt(spare) / np.linalg.norm(effects, axis=0)
        codes = np.repeat(np.arange(len(sizes)), sizes)
        own = rng.standard_normal((len(codes), count))
        within = np.linalg.cholesky(np.eye(count) - between)
        centres = (effects @ np.linalg.cholesky(between).T)[codes] + own @ np.tril(within, -1).T
        first = (np.cumsum(sizes) - sizes)[codes]
        places = {j: k for k, j in enumerate(self.variables)}
        shares, sds = between.diagonal(), within.diagonal()
        return Clusters(codes, arms[codes], first, places, centres, own, sds, shares, (*seed, 10))


@dataclass(frozen=True)
class Clusters:
    """The clusters of one synthetic trial. Arrays have a row per person, and a column per stage."""

    codes: np.ndarray
    arms: np.ndarray
    first: np.ndarray  # the row of the first person in their cluster
    places: dict[int, int]  # a stage's column, by its first variable
    centres: np.ndarray  # of a random number, given the cluster and the person's earlier numbers
    own: np.ndarray  # the standardized rest of it
    sds: np.ndarray  # per stage, of that rest
    shares: np.ndarray  # per stage: the intraclass correlation of its random numbers
    seed: tuple[int, ...]


@dataclass
class SharedNoise:
    """Hands out the random numbers of `clusters`, as the stages of one table ask for them."""

    clusters: Clusters
    place: int | None = None  # of the stage that is drawing
    _given: dict[int, int] = field(default_factory=dict)  # per place, the numbers handed out
    _start: int = 0
    _attempts: int = 0

    def next_stage(self, j: int) -> None:
        """Go on to the stage whose first variable is j."""
        self.place = self.clusters.places.get(j)
        self._start = 0 if self.place is None else self._given.get(self.place, 0)
        self._attempts = 0

    def next_attempt(self) -> None:
        """Let the stage draw, or draw again with the same cluster effects."""
        self._attempts += 1
        if self.place is not None:
            self._given[self.place] = self._start

    def normal(self, fresh: np.ndarray) -> np.ndarray:
        """The next number, from independent ones. A stage's later ones get further effects."""
        if (k := self.place) is None:
            return fresh
        clusters, call = self.clusters, self._given[k]
        self._given[k] += 1
        if call == 0:
            own = clusters.own[:, k] if self._attempts == 1 else fresh
            return clusters.centres[:, k] + clusters.sds[k] * own
        rng, share = np.random.default_rng([*clusters.seed, k, call]), clusters.shares[k]
        effects = rng.standard_normal(clusters.codes[-1] + 1)[clusters.codes]
        return np.sqrt(share) * effects + np.sqrt(1 - share) * fresh
