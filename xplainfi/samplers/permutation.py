"""Shuffling the rows at hand."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from xplainfi.base.table import Draws, Table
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


class Shuffled(Sequence[Array]):
    """The donors of shuffles, which are worked out only if a test asks for them."""

    def __init__(self, table: Table, own: Array, shared: Array) -> None:
        self._ids, self._shared = table.row_ids.take(own), shared

    def __len__(self) -> int:
        return 1

    def __getitem__(self, i: Any) -> Any:
        return (self.first(len(self._shared)),)[i]

    def __iter__(self) -> Iterator[Array]:
        yield self[0]

    def first(self, n_repeats: int) -> Array:
        """Return the donors' ids in the first repeats."""
        return np.asarray(self._ids.take(self._shared[:n_repeats], mode="clip"))

    def of_rows(self, rows: Array) -> Array:
        """Return the donors' ids for the rows at some positions."""
        return np.asarray(self._ids.take(self._shared[:, rows], mode="clip"))


def donors_of_rows(donors: Sequence[Array], rows: Array) -> list[Array]:
    """Return `Draws.donors` for the rows at some positions, without working out the others."""
    if isinstance(donors, Shuffled):
        return [donors.of_rows(rows)]
    return [ids[:, rows] for ids in donors]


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
        own, pool = (
            permutations(1, n, request.rng)[0],
            {name: request.table[name] for name in request.features},
        )
        return Draws(pool, own.take(shared, mode="clip"), Shuffled(request.table, own, shared))


class ShuffleOrCopy(MarginalPermutationSampler):
    """Shuffles, but copies some feature sets, which no test set varies, from the task's rows."""

    def __init__(self, task: Task, copied: list[list[Name]]) -> None:
        super().__init__(task)
        self._copied = {frozenset(columns) for columns in copied}

    def _draw(self, request: Request) -> Draws:
        if frozenset(request.features) in self._copied:
            return copy_from_cells(request, self.training)
        return super()._draw(request)
