"""Shapley values by unbiased weighted least squares, with paired draws (Covert and Lee 2021).

A coalition z, as a vector of 0 and 1 over p players, is drawn with a size k of probability
proportional to 1 / (k (p - k)). Then E[z z'] is c times the identity plus a constant, with
c = E[k (p - k)] / (p (p - 1)). Under the constraint that the values add up to the total, the
least-squares solution is total / p + E[(z - k / p) (v(z) - v(1 - z))] / (2 c).
"""

from collections.abc import Iterable, Iterator

import numpy as np

from xplainfi.base.types import Array
from xplainfi.engine.coalition import Coalition
from xplainfi.inference.shapley.estimator import Checkpoint, Estimator, RunningMean, Step

_DRAWS_PER_STEP = 512


def _sizes(n_players: int) -> tuple[Array, Array]:
    """Return the sizes of coalitions that are drawn, and their probabilities."""
    sizes = np.arange(1, n_players)
    chances = 1 / (sizes * (n_players - sizes))
    return sizes, chances / chances.sum()


class Kernel(Estimator):
    """The kernel estimator: each draw is a coalition and its complement, on one test row."""

    name, counts = "kernel", "coalitions"

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return what the two ends and the single rows are worth in whole coalitions."""
        return 2 + 2 * budget / n_rows

    def plan(
        self, n_players: int, n_rows: int, budget: int, rng: np.random.Generator
    ) -> Iterator[Step]:
        """Yield steps with the drawn coalitions first, and then their complements."""
        if n_players == 1:  # The one player gets the total, so there is nothing to draw.
            yield Step([], np.zeros((0, 1)), 0)
            return
        sizes, chances = _sizes(n_players)
        for used in range(0, budget, _DRAWS_PER_STEP):
            count = min(_DRAWS_PER_STEP, budget - used)
            ranks = rng.permuted(np.tile(np.arange(n_players), (count, 1)), axis=1)
            present = ranks < rng.choice(sizes, count, p=chances)[:, None]
            rows = rng.integers(n_rows, size=count).tolist()
            coalitions = Coalition.of_rows(np.vstack([~present, present]), 2 * rows)
            yield Step(coalitions, present, used + count)

    def combine(
        self, evaluated: Iterable[tuple[Step, Array]], total: Array, budget: int
    ) -> Iterator[Checkpoint]:
        """Yield the estimates after every step."""
        running = RunningMean()
        for step, values in evaluated:
            present, p = step.design, step.design.shape[1]
            if p == 1:
                yield Checkpoint(0, total[None], np.zeros_like(total[None]), may_stop=True)
                return
            sizes, chances = _sizes(p)
            c = chances @ (sizes * (p - sizes)) / (p * (p - 1))
            drawn, complement = np.split(values, 2)
            centred = present - present.mean(axis=1, keepdims=True)
            running.add(centred[:, :, None] * (drawn - complement)[:, None] / (2 * c))
            yield Checkpoint(step.used, running.mean + total / p, running.se, may_stop=True)
