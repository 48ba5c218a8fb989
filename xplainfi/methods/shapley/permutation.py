"""Shapley values as the mean contribution over random orderings (Covert et al. 2020)."""

from collections.abc import Iterator
from math import factorial

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.engine.marginalise import Coalition
from xplainfi.methods.shapley.estimator import Checkpoint, RunningMean, ValueFunction

#: The standard error is not trusted before so many distinct draws, if there are that many.
_FEWEST_DISTINCT = 3


@frozen
class Permutation:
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
    unit = "permutations"

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return the number of coalitions, if no two orderings share any."""
        return 1 + budget * n_players

    def run(
        self,
        value: ValueFunction,
        n_players: int,
        n_rows: int,
        budget: int,
        rng: np.random.Generator,
    ) -> Iterator[Checkpoint]:
        """Yield the estimates at every checkpoint."""
        running, seen, step = RunningMean(), set(), 1 + self.antithetic
        enough = min(_FEWEST_DISTINCT, max(1, factorial(min(n_players, 5)) // step))
        for used in range(step, budget + step, step):
            ordering = rng.permutation(n_players)
            orderings = [ordering, ordering[::-1]][:step]
            seen.add(min(each.tobytes() for each in orderings))
            running.add(np.mean([_contributions(value, each) for each in orderings], axis=0)[None])
            if used >= budget or used // self.check_interval > (used - step) // self.check_interval:
                may_stop = used >= self.min_permutations and (
                    len(seen) >= enough or not running.mean.any()
                )
                yield Checkpoint(used, running.mean, running.se, may_stop)


def _contributions(value: ValueFunction, ordering: Array) -> Array:
    """Return what each player adds when it joins those before it."""
    values = value([Coalition.without(ordering[k:]) for k in range(len(ordering) + 1)])
    return np.asarray(np.diff(values, axis=0)[np.argsort(ordering)])
