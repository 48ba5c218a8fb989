"""Shuffling the rows at hand."""

from functools import partial

import numpy as np

from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name
from xplainfi.core.task import Task
from xplainfi.samplers.donors import copy_from_cells
from xplainfi.samplers.marginal import MarginalSampler
from xplainfi.samplers.request import Request


def permutations(n_repeats: int, n: int, rng: np.random.Generator) -> Array:
    """Return random orders of ``range(n)``, one per row of the result."""
    # Sorting random numbers that carry their position in the low bits is twice as fast as
    # shuffling, because numpy's sort is vectorised.
    position_bits = np.uint64((1 << n.bit_length()) - 1)
    keys: Array = np.asarray(rng.bit_generator.random_raw((n_repeats, n)))
    keys &= ~position_bits
    keys |= np.arange(n, dtype=np.uint64)
    keys.sort(axis=1)
    keys &= position_bits
    return keys.view(np.int64)


class MarginalPermutationSampler(MarginalSampler):
    """Shuffles features among the requested rows, afresh for each draw.

    The columns of a group get the same shuffle.

    Parameters
    ----------
    task : Task
        The data.
    random_state : int, optional
        Seeds the sequence of draws.

    Examples
    --------
    >>> from xplainfi import MarginalPermutationSampler, tsk
    >>> sampler = MarginalPermutationSampler(tsk("mtcars"))
    >>> sorted(sampler.sample("cyl", row_ids=[0, 2, 4])["cyl"])
    [4.0, 6.0, 8.0]
    """

    label = "Permutation within the requested rows"
    learns = False

    def _draw(self, request: Request) -> Draws:
        # Sorting anew for every feature and repeat would be slow. So all features share one random
        # permutation s_r per repeat, each feature has one of its own, t, and its shuffle in repeat
        # r is t(s_r(i)). That is uniform, and independent of any other feature's in that repeat.
        n = len(request.table)
        shared = request.shared.get("shuffles", partial(permutations, request.n_repeats, n))
        index = permutations(1, n, request.rng)[0].take(shared, mode="clip")
        return Draws({name: request.table[name] for name in request.features}, index)


class ShuffleOrCopy(MarginalPermutationSampler):
    """Shuffles, but copies some feature sets, which no test set varies, from the task's rows."""

    def __init__(self, task: Task, copied: list[list[Name]]) -> None:
        super().__init__(task)
        self._copied = {frozenset(columns) for columns in copied}

    def _draw(self, request: Request) -> Draws:
        if frozenset(request.features) in self._copied:
            return copy_from_cells(request, self.training)
        return super()._draw(request)
