"""Recorder: what keeps something of an intervention's predictions, for a test to use later."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output, Truth
from xplainfi.engine.blocks import RowBlock
from xplainfi.engine.plausible import Plausible

#: With more rows than this, sums are kept in single precision, which is ample for a test statistic.
_MOST_DOUBLE_ROWS = 100_000


@frozen
class Sizes:
    """How much a recorder gets.

    Attributes
    ----------
    n_rows, n_repeats : int
        The test rows, and the predictions for each.
    n_ids : int
        All row ids are below this.
    saves_memory : bool
        Whether the predictions were too many to store.
    """

    n_rows: int
    n_repeats: int
    n_ids: int
    saves_memory: bool


def zeros(size: int, saves_memory: bool = True) -> Array:
    """Return a running sum for each of so many rows."""
    return np.zeros(size, np.float32 if saves_memory and size > _MOST_DOUBLE_ROWS else float)


@frozen(eq=False, slots=False)
class Batch:
    """Some repeats of a block of test rows, under one measure.

    Attributes
    ----------
    measure : Measure
        The measure.
    output : Output
        The predictions.
    repeats : range
        Which repeats they are.
    block : RowBlock
        Which rows they are.
    donors : sequence of ndarray
        As in `Draws`.
    plausible : Plausible or None
        The rows' targets, as far as the features that were not replaced tell.
    """

    measure: Measure
    output: Output
    repeats: range
    block: RowBlock
    donors: Sequence[Array]
    plausible: Plausible | None

    @cached_property
    def truth(self) -> Truth:
        """The rows' targets, as the measure sees them."""
        return self.measure.view(self.block.truth)

    @cached_property
    def losses(self) -> Array:
        """The measure's `linearised` values, by repeat and row; for a mean loss, the losses."""
        return self.measure.linearised(self.truth, self.output)

    @cached_property
    def changes(self) -> Array:
        """How `losses` differ from the baseline's. Recorders share it, and must not change it."""
        return np.asarray(self.losses - self.block.baseline_losses(self.measure))


class Recorder:
    """Keeps something for one item, iteration and measure. A `CIMethod` names those it needs."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes

    @classmethod
    def takes(cls, measure: Measure) -> bool:
        """Say whether there is anything to record for a measure."""
        return measure.is_mean_loss

    def add(self, batch: Batch) -> None:
        """Take in a batch. Each repeat of each row comes once."""
        raise NotImplementedError
