"""The intervention "replace": a sampler's draws take the place of some columns."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from attrs import frozen

from xplainfi.base.errors import ModelError, listing
from xplainfi.base.seeds import stream
from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.choice import Evaluator
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.run import Advance
from xplainfi.engine.tally import Outcome, new_tallies
from xplainfi.samplers.sampler import FeatureSampler

_MOST_REPEATS, _MOST_ROWS, _MOST_CELLS = 64, 8192, 2**24
#: So many units go through the blocks together, which stays within a sampler's cache of fits.
_MOST_UNITS = 128


def repeat_blocks(n_repeats: int, n_rows: int) -> list[range]:
    """Split repeats into blocks that fit in memory.

    The draws depend on the blocks, so these must not depend on the evaluator or the batch size.
    """
    count = -(-n_repeats // min(max(1, _MOST_CELLS // n_rows), _MOST_REPEATS))
    return [range(n_repeats * k // count, n_repeats * (k + 1) // count) for k in range(count)]


def row_blocks(fold: Fold) -> list[Array | None]:
    """Split a large test set at random, so that the time per row does not grow with its size.

    Rows are shuffled within their block. None stands for the whole of a small test set.
    """
    if (n := len(fold.test_rows)) <= _MOST_ROWS:
        return [None]
    shuffled = stream(fold.setup.seed, "row blocks", fold.iteration).permutation(n)
    return [np.sort(rows) for rows in np.array_split(shuffled, -(-n // _MOST_ROWS))]


@frozen(eq=False)
class Replace:
    """One request per unit, which is a feature or a group.

    Attributes
    ----------
    units : list of list of column labels
        The columns that are replaced together.
    given : list of column labels or None
        What their draws are conditioned on; None for all other features.
    sampler : FeatureSampler
        The source of the draws.
    refit_sampler : bool
        As in `FoldSampler`.
    n_repeats : int
        The number of draws per row.
    """

    units: list[list[Name]]
    given: list[Name] | None
    sampler: FeatureSampler
    refit_sampler: bool
    n_repeats: int

    def __len__(self) -> int:
        return len(self.units)

    def run(self, fold: Fold, requests: Sequence[int], advance: Advance) -> list[Outcome]:
        """Score the model with each requested unit replaced."""
        whole, n = FoldSampler(self.sampler, self.refit_sampler, fold), len(fold.test_rows)
        blocks = list(product(repeat_blocks(self.n_repeats, n), enumerate(row_blocks(fold))))
        held_back = len(blocks[-1][0]) * n * max(1, fold.truth.n_classes) * fold.needs_all_rows
        step = (
            max(1, min(_MOST_UNITS, _MOST_CELLS // max(1, held_back)))
            if n > _MOST_ROWS
            else _MOST_UNITS
        )
        tallies = list(new_tallies(fold, len(requests), self.n_repeats))
        for start in range(0, len(requests), step):
            units = {i: self.units[requests[i]] for i in range(len(requests))[start : start + step]}
            rngs = {i: stream(fold.setup.seed, "draws", fold.iteration, *units[i]) for i in units}
            for repeats, (number, rows) in blocks:
                evaluator, sampler = fold.evaluator, whole
                if rows is not None:
                    evaluator = evaluator.part(rows)
                    sampler = whole.part(rows, evaluator.table, number)
                cells = len(repeats) * len(evaluator.table)
                for batch in _disjoint_batches(units, evaluator.units_per_call(cells)):
                    draws = [
                        sampler.draw(units[i], self._given(fold, units[i]), repeats, rngs[i])
                        for i in batch
                    ]
                    for i, drawn, output in zip(
                        batch, draws, _predict(fold, evaluator, draws), strict=True
                    ):
                        tallies[i].add(output, repeats, rows, drawn.donors)
                    advance(len(batch) * cells / (self.n_repeats * n))
        return [tally.outcome() for tally in tallies]

    def _given(self, fold: Fold, unit: list[Name]) -> list[Name]:
        if self.given is not None:
            return self.given
        return [name for name in fold.setup.task.feature_names if name not in unit]


def _disjoint_batches(units: dict[int, list[Name]], size: int) -> Iterator[list[int]]:
    """Yield the units' keys in order, up to `size` at a time and with no column twice."""
    batch: list[int] = []
    taken: set[Name] = set()
    for key, unit in units.items():
        if len(batch) == size or not taken.isdisjoint(unit):
            yield batch
            batch, taken = [], set()
        batch.append(key)
        taken.update(unit)
    yield batch


def _predict(fold: Fold, evaluator: Evaluator, draws: Sequence[Draws]) -> list[Output]:
    if len(draws) > 1:
        try:
            return evaluator.replace(draws)
        except ModelError:
            pass  # One at a time, below, finds the feature to name.
    outputs = []
    for drawn in draws:
        with fold.blame(f"Replacing {listing(drawn.pool)}"):
            outputs += evaluator.replace([drawn])
    return outputs
