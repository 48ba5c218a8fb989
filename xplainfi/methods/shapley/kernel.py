"""Shapley values by unbiased weighted least squares, with paired draws (Covert and Lee 2021)."""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from xplainfi.engine.marginalise import Coalition
from xplainfi.methods.shapley.estimator import Checkpoint, RunningMean, ValueFunction, ends

_CHUNK = 512


@frozen
class Kernel:
    """The kernel estimator: each draw is a coalition and its complement, on one test row."""

    unit = "coalitions"

    def cost(self, n_players: int, n_rows: float, budget: int) -> float:
        """Return what the two ends and the single rows are worth in whole coalitions."""
        return 2 + 2 * budget / n_rows

    def run(
        self,
        value: ValueFunction,
        n_players: int,
        n_rows: int,
        budget: int,
        rng: np.random.Generator,
    ) -> Iterator[Checkpoint]:
        """Yield the estimates after every 512 draws."""
        share = np.diff(value(ends(n_players)), axis=0) / n_players
        if n_players == 1:
            yield Checkpoint(0, share, np.zeros_like(share), may_stop=True)
            return
        sizes = np.arange(1, n_players)
        chances = 1 / (sizes * (n_players - sizes))
        chances /= chances.sum()
        # E[z z'] is this times the identity, plus a constant that the sum constraint removes.
        curvature = chances @ (sizes * (n_players - sizes)) / (n_players * (n_players - 1))
        running = RunningMean()
        while running.count < budget:
            count = min(_CHUNK, budget - running.count)
            ranks = rng.permuted(np.tile(np.arange(n_players), (count, 1)), axis=1)
            present = ranks < rng.choice(sizes, count, p=chances)[:, None]
            rows = rng.integers(n_rows, size=count).tolist()
            inside, outside = (
                value(
                    [
                        Coalition.without(np.flatnonzero(a), row)
                        for a, row in zip(absent, rows, strict=True)
                    ]
                )
                for absent in (~present, present)
            )
            centred = present - present.mean(axis=1, keepdims=True)
            running.add(centred[:, :, None] * (inside - outside)[:, None] / (2 * curvature))
            yield Checkpoint(running.count, running.mean + share, running.se, may_stop=True)
