"""Which tables, parameters and values an occasion has: a chain of yes-or-no trees.

Each flag is drawn in two steps: whether the person ever has it, as with a test for one sex, and
then whether each occasion has, given its visit and the flags before it.
"""

import numpy as np

from pybridge.base.disclosure_policy import MIN_CELL_SIZE
from pybridge.base.documents import Document
from pybridge.synth.linked.measures.occasions import Occasions
from pybridge.synth.linked.measures.trees import Tree, grow, grow_screened
from pybridge.trial.linked.derive.cells import people_in

_ALWAYS = 11  # the rate of a visit at which nobody lacks it
_OF_VISIT = 4  # the first features: the visit's rate, the state, the time and the flags so far


class Flag(Document):
    """Something that an occasion has or lacks. By default, all that could have it do."""

    ever: Tree = Tree((1,))
    now: Tree = Tree((1,))
    rates: tuple[int, ...] = ()  # at each visit, in tenths rounded up; 0 if too few have it there


class FlagChain:
    """Flags of the same occasions, each of which depends on those before it."""

    def __init__(self, occasions: Occasions, x: np.ndarray, visits: int) -> None:
        self.occasions, self.visits, self.people = occasions, visits, len(x)
        self.of_person, self.flags = list(x.T), list[np.ndarray]()
        self.count = np.zeros(len(occasions))
        self.of_row = list(x.T[:, occasions.person])

    def fit(self, has: np.ndarray, could: np.ndarray) -> Flag:
        """The next flag, which some of the occasions that could have it do."""
        person, visit = self.occasions.person, self.occasions.visit
        common = people_in(visit[has], person[has], self.visits) >= MIN_CELL_SIZE
        has, flag = has & common[visit], Flag()
        if (has != could).any():
            tried, had = self._counts(could), self._counts(has) > 0
            x = np.column_stack([tried, *self.of_person])[tried > 0]
            ever = grow(x, had[tried > 0] * 1, np.flatnonzero(tried))
            rows = np.flatnonzero(could & had[person] & common[visit])
            counts = np.bincount(visit[rows], minlength=self.visits).clip(1)
            shares = np.bincount(visit[has], minlength=self.visits) / counts
            rates = np.where(shares == 1, _ALWAYS, np.ceil(10 * shares))
            rows = rows[shares[visit[rows]] < 1]
            flag = Flag(ever, self._tree(has, rows, rates), tuple(rates.astype(int).tolist()))
        self._add(has)
        return flag

    def draw(self, flag: Flag, could: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Which of the occasions that could have the next flag do."""
        has = could
        if flag.rates:
            ever = flag.ever.draw([self._counts(could), *self.of_person], rng)
            features = self._features(np.array(flag.rates))
            has = could & (features[0] > 0) & (ever[self.occasions.person] > 0)
            has &= (features[0] == _ALWAYS) | (flag.now.draw(features, rng) > 0)
        self._add(has)
        return has

    def _tree(self, has: np.ndarray, rows: np.ndarray, rates: np.ndarray) -> Tree:
        """A tree on the visit, and on the few features that best tell what the visit does not."""
        y, person = has[rows] * 1, self.occasions.person[rows]
        if people_in(y, person, 2).min() < MIN_CELL_SIZE:
            return Tree((1,))
        x = np.array([feature[rows] for feature in self._features(rates)])
        surprise = y - np.bincount(group := x[0].astype(int), y)[group] / np.bincount(group)[group]
        return grow_screened(x, y, person, surprise, _OF_VISIT)

    def _features(self, rates: np.ndarray) -> list[np.ndarray]:
        at = self.occasions
        own = [rates[at.visit], at.state, np.nan_to_num(at.time), self.count]
        return [*own, *self.flags, *self.of_row]

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.occasions.person[rows], minlength=self.people)

    def _add(self, has: np.ndarray) -> None:
        self.flags.append(has)
        self.of_person.append(self._counts(has) > 0)
        self.count = self.count + has
