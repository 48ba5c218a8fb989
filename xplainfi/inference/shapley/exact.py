"""Shapley values from all coalitions (Shapley 1953).

Of p players, j gets the sum, over the coalitions S without j, of
(v(S + j) - v(S)) / (p C(p - 1, |S|)).
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import comb

from xplainfi.base.types import Array
from xplainfi.engine.coalition import Coalition
from xplainfi.inference.shapley.estimator import Checkpoint, Estimator, Step


class Exact(Estimator):
    """The exact estimator, which has no sampling error. Its budget is all coalitions."""

    name, counts = "exact", "coalitions"

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return the number of coalitions."""
        return float(2**n_players)

    def plan(
        self, n_players: int, n_rows: int, budget: int, rng: np.random.Generator
    ) -> Iterator[Step]:
        """Yield one step, in which the bits of a coalition's position say who is present."""
        present = (np.arange(2**n_players)[:, None] >> np.arange(n_players)) % 2 == 1
        coalitions = [Coalition.without(np.flatnonzero(~members)) for members in present]
        yield Step(coalitions, present, len(present))

    def combine(
        self, evaluated: Iterable[tuple[Step, Array]], total: Array, budget: int
    ) -> Iterator[Checkpoint]:
        """Yield the one checkpoint."""
        for step, values in evaluated:
            present, n_players = step.design, step.design.shape[1]
            shapley = np.empty((n_players, values.shape[1]))
            for player, members in enumerate(present.T):
                without = np.flatnonzero(~members)
                weights = 1 / (n_players * comb(n_players - 1, present[without].sum(axis=1)))
                shapley[player] = weights @ (values[without + (1 << player)] - values[without])
            yield Checkpoint(step.used, shapley, np.zeros_like(shapley))
