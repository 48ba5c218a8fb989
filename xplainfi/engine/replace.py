"""The intervention "replace": a sampler's draws take the place of some columns."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from attrs import define, frozen

from xplainfi.base.errors import listing
from xplainfi.base.table import Draws
from xplainfi.base.types import Name
from xplainfi.engine.blocks import MOST_CELLS, RowBlock, repeat_blocks
from xplainfi.engine.evaluators.linear import count_coefficients
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.needs import Needs
from xplainfi.engine.recording import Record, Recording, start_recordings
from xplainfi.samplers.sampler import FeatureSampler

#: So many feature sets go through the blocks together; their fits all stay in a sampler's cache.
_MOST_SETS = 128


@define(eq=False)
class _Item:
    """A feature set while it is worked on."""

    columns: list[Name]
    rng: np.random.Generator
    recording: Recording
    fit_variance: float = 0.0


@frozen(eq=False)
class Replace(Intervention[Record]):
    """One item per feature set, which is a feature or a group.

    Attributes
    ----------
    feature_sets : list of list of column labels
        The columns that are replaced together.
    given : list of column labels or None
        What their draws are conditioned on; None for all other features.
    sampler : FeatureSampler
        The source of the draws.
    refit_sampler : bool
        As `refit` in `FoldSampler`.
    n_repeats : int
        The number of draws per row.
    models_target : bool
        Whether to record `Plausible` targets too, for the orthogonal estimate.
    """

    feature_sets: list[list[Name]]
    given: list[Name] | None
    sampler: FeatureSampler
    refit_sampler: bool
    n_repeats: int
    models_target: bool = False

    @property
    def needs(self) -> Needs:
        """A prediction per draw, and the columns to condition on."""
        return Needs(len(self) * self.n_repeats, columns=self.given or ())

    def __len__(self) -> int:
        return len(self.feature_sets)

    def run(self, fold: Fold, items: Sequence[int], advance: Advance) -> Iterator[Record]:
        """Score the model with each of some feature sets replaced."""
        sampler = FoldSampler(self.sampler, fold, self.refit_sampler)
        targets = sampler.for_targets() if self.models_target else None
        blocks, n_rows, width = fold.row_blocks(), len(fold.test_rows), fold.truth.width
        repeat_ranges = repeat_blocks(self.n_repeats, max(n_rows, len(blocks[0].rows) * width))
        recordings = start_recordings(fold, blocks, len(items), self.n_repeats, fold.baseline)
        work = [
            _Item(self.feature_sets[i], fold.stream(*self.feature_sets[i]), recording)
            for i, recording in zip(items, recordings, strict=True)
        ]
        counts: Sequence[float | None] = [None] * len(work)
        if self.models_target:
            counts = count_coefficients(fold.evaluator, [item.columns for item in work])
        step, cells = _MOST_SETS, len(repeat_ranges[-1]) * n_rows
        if len(blocks) > 1 and fold.needs_all_rows:
            step = max(1, min(step, MOST_CELLS // (cells * width)))
        if fold.setup.checkpoint is not None:  # As few as go at full speed, so that little is lost.
            step = min(step, fold.evaluator.sets_per_call(cells // len(blocks)))
        for start in range(0, len(work), step):
            some = work[start : start + step]
            for repeats, block in product(repeat_ranges, blocks):
                self._run_block(fold, sampler, targets, some, repeats, block, advance)
            for item, count in zip(some, counts[start:], strict=False):
                yield item.recording.finish(count, item.fit_variance)

    def _run_block(
        self,
        fold: Fold,
        fold_sampler: FoldSampler,
        targets: FoldSampler | None,
        work: list[_Item],
        repeats: range,
        block: RowBlock,
        advance: Advance,
    ) -> None:
        """Draw, predict and record some repeats of one block of rows."""
        sampler, evaluator = fold_sampler.for_block(block)
        targets = sampler if targets is fold_sampler else targets and targets.for_block(block)[0]
        cells = len(repeats) * len(block.rows)
        size = min(evaluator.sets_per_call(cells), max(1, MOST_CELLS // cells // fold.truth.width))
        for batch in (work[start : start + size] for start in range(0, len(work), size)):
            # What the model never reads needs no draws, and has an importance of exactly 0.
            draws = [
                sampler.draw(item.columns, self.given, repeats, item.rng)
                if not self.sampler.learns or evaluator.reads(item.columns)
                else Draws.unchanged(evaluator.table, item.columns, len(repeats))
                for item in batch
            ]
            outputs = fold.in_one_call(
                evaluator.replace, draws, lambda drawn: f"Replacing {listing(drawn.pool)}"
            )
            for item, drawn, output in zip(batch, draws, outputs, strict=True):
                plausible, item.fit_variance = None, drawn.fit_variance
                if targets is not None and not output.repeats(block.baseline):
                    plausible = targets.plausible_targets(item.columns, repeats)
                item.recording.add(output, repeats, block, drawn.donors, plausible)
            advance(len(batch) * cells / (self.n_repeats * len(fold.test_rows)))
