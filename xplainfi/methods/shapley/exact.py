"""Shapley values from all coalitions."""

from collections.abc import Iterator

import numpy as np
from attrs import frozen
from scipy.special import comb

from xplainfi.engine.marginalise import Coalition
from xplainfi.methods.shapley.estimator import Checkpoint, ValueFunction


@frozen
class Exact:
    """The exact estimator, which has no budget and no sampling error."""

    unit = "coalitions"

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return the number of coalitions."""
        return float(2**n_players)

    def run(
        self,
        value: ValueFunction,
        n_players: int,
        n_rows: int,
        budget: int,
        rng: np.random.Generator,
    ) -> Iterator[Checkpoint]:
        """Yield the one checkpoint."""
        numbers = np.arange(2**n_players)
        present = (numbers[:, None] >> np.arange(n_players)) % 2 == 1
        values = value([Coalition.without(np.flatnonzero(~members)) for members in present])
        shapley = np.empty((n_players, values.shape[1]))
        for player, members in enumerate(present.T):
            without = numbers[~members]
            weights = 1 / (n_players * comb(n_players - 1, present[without].sum(axis=1)))
            shapley[player] = weights @ (values[without + (1 << player)] - values[without])
        yield Checkpoint(len(numbers), shapley, np.zeros_like(shapley))
