"""Shapley values as the mean contribution over random orderings (Covert et al. 2020)."""

from collections.abc import Iterable, Iterator
from math import factorial

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.engine.coalition import Coalition
from xplainfi.inference.shapley.estimator import Checkpoint, Estimator, RunningMean, Step

#: The standard error is not trusted before so many distinct draws, if there are that many.
_FEWEST_DISTINCT = 3
#: Draws can agree by chance. A standard error that is no more than rounding, against the values,
#: is trusted only after so many draws, or once every possible one has come up.
_ROUNDING, _FEWEST_AGREEING = 1e-5, 20


@frozen
class Permutation(Estimator):
    """The permutation estimator.

    Attributes
    ----------
    antithetic : bool
        Pair each ordering with its reverse. A pair is exact for interactions of two players.
    min_permutations, check_interval : int
        The first point at which it may stop, and the distance between checkpoints.
    """

    antithetic: bool = True
    min_permutations: int = 10
    check_interval: int = 1

    name, counts = "permutation", "permutations"

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return the number of coalitions, if no two orderings share any."""
        return 1 + budget * n_players

    @property
    def _per_step(self) -> int:
        return 2 if self.antithetic else 1

    def whole_steps(self, budget: int) -> int:
        """Return a budget rounded up to a whole number of steps."""
        return -(-budget // self._per_step) * self._per_step

    def plan(
        self, n_players: int, n_rows: int, budget: int, rng: np.random.Generator
    ) -> Iterator[Step]:
        """Yield a step per ordering or pair, with the coalitions as the players join one by one."""
        for used in range(self._per_step, self.whole_steps(budget) + 1, self._per_step):
            ordering = rng.permutation(n_players)
            orderings = np.array([ordering, ordering[::-1]] if self.antithetic else [ordering])
            coalitions = [
                Coalition.without(each[joined:])
                for each in orderings
                for joined in range(n_players + 1)
            ]
            yield Step(coalitions, orderings, used)

    def combine(
        self, evaluated: Iterable[tuple[Step, Array]], total: Array, budget: int
    ) -> Iterator[Checkpoint]:
        """Yield the mean contributions after every `check_interval` orderings, and at the end."""
        running, seen = RunningMean(), set()
        for step, values in evaluated:
            orderings, used = step.design, step.used
            seen.add(min(each.tobytes() for each in orderings))
            contributions = [
                np.diff(chain, axis=0)[np.argsort(ordering)]
                for ordering, chain in zip(orderings, np.split(values, len(orderings)), strict=True)
            ]
            running.add(np.mean(contributions, axis=0)[None])
            intervals_passed = used // self.check_interval
            if used >= budget or intervals_passed > (used - len(orderings)) // self.check_interval:
                possible = factorial(min(orderings.shape[1], 5)) // len(orderings)
                varied = len(seen) >= min(_FEWEST_DISTINCT, max(1, possible))
                if not running.se[:, 0].max() > _ROUNDING * np.abs(running.mean[:, 0]).max():
                    varied = len(seen) >= possible or running.count >= _FEWEST_AGREEING
                may_stop = used >= self.min_permutations and varied
                yield Checkpoint(used, running.mean, running.se, may_stop)
