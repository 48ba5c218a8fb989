"""What the estimators share: they plan which coalitions to evaluate, and combine their values."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.engine.coalition import Coalition


@frozen(eq=False)
class Step:
    """Coalitions that are evaluated together.

    Attributes
    ----------
    coalitions : list of Coalition
        They may repeat, also between steps.
    design : ndarray
        What the estimator needs to know about how it chose them.
    used : int
        How much of the budget this step and the earlier ones spend.
    """

    coalitions: list[Coalition]
    design: Array
    used: int


@frozen(eq=False)
class Checkpoint:
    """The estimates after some effort.

    Attributes
    ----------
    used : int
        How much of the budget is spent.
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


class Estimator:
    """A way to estimate Shapley values. Its plan depends on random numbers, never on the values."""

    name: ClassVar[str]
    #: What its budget counts.
    counts: ClassVar[str]

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return how many coalitions on all test rows a budget is worth, at most."""
        raise NotImplementedError

    def plan(
        self, n_players: int, n_rows: int, budget: int, rng: np.random.Generator
    ) -> Iterator[Step]:
        """Yield the steps that a budget pays for."""
        raise NotImplementedError

    def combine(
        self, evaluated: Iterable[tuple[Step, Array]], total: Array, budget: int
    ) -> Iterator[Checkpoint]:
        """Yield the estimates at every checkpoint, taking no step before it is needed.

        Parameters
        ----------
        evaluated : iterable of pairs
            Each step with its coalitions' values, by coalition and game. Larger is better.
        total : ndarray of shape (n_games,)
            The value of the full coalition less that of the empty one.
        budget : int
            The step that spends it ends in a checkpoint.
        """
        raise NotImplementedError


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
