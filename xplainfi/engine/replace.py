"""The intervention "replace": a sampler's draws take the place of some columns."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from attrs import frozen

from xplainfi.base.errors import listing
from xplainfi.base.seeds import stream
from xplainfi.base.types import Name
from xplainfi.engine.blocks import MOST_CELLS, RowBlock, repeat_blocks, row_blocks
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.run import Advance
from xplainfi.engine.tally import Outcome, Tally, new_tallies
from xplainfi.samplers.sampler import FeatureSampler

#: So many units go through the blocks together, which stays within a sampler's cache of fits.
_MOST_UNITS = 128


@frozen(eq=False)
class _Unit:
    """A unit while it is worked on."""

    columns: list[Name]
    rng: np.random.Generator
    tally: Tally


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
        whole = FoldSampler(self.sampler, self.refit_sampler, fold)
        blocks, n_rows = row_blocks(fold), len(fold.test_rows)
        repeat_ranges = repeat_blocks(self.n_repeats, n_rows)
        tallies = new_tallies(fold, blocks, len(requests), self.n_repeats)
        seed = fold.setup.seed
        units = [
            _Unit(self.units[i], stream(seed, "draws", fold.iteration, *self.units[i]), tally)
            for i, tally in zip(requests, tallies, strict=True)
        ]
        step = _MOST_UNITS
        if len(blocks) > 1 and fold.needs_all_rows:
            held_back = len(repeat_ranges[-1]) * n_rows * max(1, fold.truth.n_classes)
            step = max(1, min(step, MOST_CELLS // held_back))
        for start, repeats, block in product(range(0, len(units), step), repeat_ranges, blocks):
            for cells in self._run_block(fold, whole, units[start : start + step], repeats, block):
                advance(cells / (self.n_repeats * n_rows))
        return [tally.outcome() for tally in tallies]

    def _run_block(
        self, fold: Fold, whole: FoldSampler, units: list[_Unit], repeats: range, block: RowBlock
    ) -> Iterator[int]:
        """Draw, predict and tally one block, yielding the number of predictions as it goes."""
        sampler, evaluator = whole.for_block(block)
        cells = len(repeats) * len(block.rows)
        for batch in _disjoint_batches(units, evaluator.units_per_call(cells)):
            draws = [sampler.draw(unit.columns, self.given, repeats, unit.rng) for unit in batch]
            outputs = fold.together(
                evaluator.replace, draws, lambda drawn: f"Replacing {listing(drawn.pool)}"
            )
            for unit, drawn, output in zip(batch, draws, outputs, strict=True):
                unit.tally.add(output, repeats, block, drawn.donors)
            yield len(batch) * cells


def _disjoint_batches(units: list[_Unit], size: int) -> Iterator[list[_Unit]]:
    """Yield the units in order, up to `size` at a time and with no column twice."""
    batch: list[_Unit] = []
    taken: set[Name] = set()
    for unit in units:
        if len(batch) == size or not taken.isdisjoint(unit.columns):
            yield batch
            batch, taken = [], set()
        batch.append(unit)
        taken.update(unit.columns)
    yield batch
