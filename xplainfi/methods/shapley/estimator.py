"""What the estimators share: the value function they call, and the estimates they report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.engine.marginalise import Coalition

#: Returns one row of values per coalition; each column is a game of its own.
ValueFunction = Callable[[Sequence[Coalition]], Array]


@frozen(eq=False)
class Checkpoint:
    """The estimates after some effort.

    Attributes
    ----------
    used : int
        The effort, in the estimator's unit.
    values, se : ndarray of shape (n_players, n_games)
        The Shapley values, and their Monte Carlo standard errors.
    may_stop : bool
        Whether there are enough draws to trust the standard errors.
    """

    used: int
    values: Array
    se: Array
    may_stop: bool = False

    @property
    def ratio(self) -> float:
        """The largest standard error over the range of the values, in the first game."""
        error, spread = self.se[:, 0].max(), np.ptp(self.values[:, 0])
        if error <= 1e-12 * np.abs(self.values[:, 0]).max():
            return 0.0
        with np.errstate(divide="ignore"):
            return float(error / spread)


class Estimator(Protocol):
    """Which coalitions it asks for must depend on `rng` and `budget` alone, not on their values."""

    @property
    def unit(self) -> str:
        """What its budget counts."""

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return how many coalitions on all test rows a budget is worth, at most."""

    def run(
        self,
        value: ValueFunction,
        n_players: int,
        n_rows: int,
        budget: int,
        rng: np.random.Generator,
    ) -> Iterator[Checkpoint]:
        """Yield the estimates at every checkpoint, the last being that of the whole budget."""


class RunningMean:
    """The mean of a stream of arrays and its standard error, by Welford's update."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Array = np.zeros(())
        self._squares: Array = np.zeros(())

    def add(self, samples: Array) -> None:
        """Take in the arrays along the first axis."""
        own, before = samples.mean(axis=0), self.count
        self.count += len(samples)
        between = (own - self.mean) ** 2 * before * len(samples) / self.count
        self._squares = self._squares + ((samples - own) ** 2).sum(axis=0) + between
        self.mean = self.mean + (own - self.mean) * (len(samples) / self.count)

    @property
    def se(self) -> Array:
        """The standard error; NaN for one sample."""
        return np.asarray(np.sqrt(self._squares / (self.count * (self.count - 1) or np.nan)))


def ends(n_players: int) -> list[Coalition]:
    """Return the empty and the full coalition."""
    return [Coalition.without(range(n_players)), Coalition.without(())]


def plan(
    estimator: Estimator, n_players: int, n_rows: int, budget: int, rng: np.random.Generator
) -> list[Coalition]:
    """Return the distinct coalitions that an estimator asks for, in the order in which it does."""
    asked = dict.fromkeys(ends(n_players))

    def record(coalitions: Sequence[Coalition]) -> Array:
        asked.update(dict.fromkeys(coalitions))
        return np.zeros((len(coalitions), 1))

    list(estimator.run(record, n_players, n_rows, budget, rng))
    return list(asked)
