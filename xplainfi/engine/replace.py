"""The intervention "replace": a sampler's draws take the place of some columns."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from xplainfi.base.errors import ModelError, listing
from xplainfi.base.seeds import stream
from xplainfi.base.table import Draws
from xplainfi.base.types import Name
from xplainfi.core.truth import Output
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.run import Advance
from xplainfi.engine.tally import Outcome, new_tallies
from xplainfi.samplers.sampler import FeatureSampler

_MOST_REPEATS, _MOST_CELLS = 64, 2**23


def repeat_blocks(n_repeats: int, n_rows: int) -> list[range]:
    """Split repeats into blocks that fit in memory.

    The draws depend on the blocks, so these must not depend on the evaluator or the batch size.
    """
    count = -(-n_repeats // min(max(1, _MOST_CELLS // n_rows), _MOST_REPEATS))
    return [range(n_repeats * k // count, n_repeats * (k + 1) // count) for k in range(count)]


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
        sampler = FoldSampler(self.sampler, self.refit_sampler, fold)
        blocks = repeat_blocks(self.n_repeats, len(fold.table))
        size = fold.evaluator.units_per_call(len(blocks[-1]) * len(fold.table))
        outcomes, waiting = [], new_tallies(fold, len(requests), self.n_repeats)
        for units in _disjoint_batches([self.units[i] for i in requests], size):
            seed, tallies = fold.setup.seed, [next(waiting) for _ in units]
            rngs = [stream(seed, "draws", fold.iteration, *unit) for unit in units]
            for block in blocks:
                draws = [
                    sampler.draw(unit, self._given(fold, unit), block, rng)
                    for unit, rng in zip(units, rngs, strict=True)
                ]
                for tally, drawn, output in zip(tallies, draws, _predict(fold, draws), strict=True):
                    tally.add(output, drawn.donors)
                advance(len(units) * len(block) / self.n_repeats)
            outcomes += [tally.outcome() for tally in tallies]
        return outcomes

    def _given(self, fold: Fold, unit: list[Name]) -> list[Name]:
        if self.given is not None:
            return self.given
        return [name for name in fold.setup.task.feature_names if name not in unit]


def _disjoint_batches(units: list[list[Name]], size: int) -> Iterator[list[list[Name]]]:
    """Yield the units in order, up to `size` at a time and with no column twice in a batch."""
    batch: list[list[Name]] = []
    taken: set[Name] = set()
    for unit in units:
        if len(batch) == size or not taken.isdisjoint(unit):
            yield batch
            batch, taken = [], set()
        batch.append(unit)
        taken.update(unit)
    yield batch


def _predict(fold: Fold, draws: Sequence[Draws]) -> list[Output]:
    if len(draws) > 1:
        try:
            return fold.evaluator.replace(draws)
        except ModelError:
            pass  # One at a time, below, finds the feature to name.
    outputs = []
    for drawn in draws:
        with fold.blame(f"Replacing {listing(drawn.pool)}"):
            outputs += fold.evaluator.replace([drawn])
    return outputs
