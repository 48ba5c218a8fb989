"""Cutting a fold's repeats and test rows into blocks, so that the time per row stays constant.

The draws depend on the blocks, so these must not depend on the evaluator or the batch size.
"""

import numpy as np

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output, Truth

MOST_CELLS = 2**24
MOST_ROWS, _MOST_REPEATS = 8192, 64


def repeat_blocks(n_repeats: int, cells_per_repeat: int) -> list[range]:
    """Split repeats into blocks that fit in memory."""
    count = -(-n_repeats // min(max(1, MOST_CELLS // cells_per_repeat), _MOST_REPEATS))
    return [range(n_repeats * k // count, n_repeats * (k + 1) // count) for k in range(count)]


class RowBlock:
    """Some of a fold's test rows; by default all. It holds neither their features nor the model.

    Parameters
    ----------
    truth, baseline : Truth and Output
        The targets of all test rows, and the predictions for them as they are.
    rows : ndarray, optional
        The block's positions among them.
    number, start : int
        Which block it is, and how many rows the earlier ones have.

    Attributes
    ----------
    span : slice
        Where its rows stand when the blocks are put end to end.
    is_part : bool
        Whether there are other blocks.
    """

    def __init__(
        self,
        truth: Truth,
        baseline: Output,
        rows: Array | None = None,
        number: int = 0,
        start: int = 0,
    ) -> None:
        self.number, self.is_part = number, rows is not None
        self.rows = np.arange(len(truth)) if rows is None else rows
        self.span = slice(start, start + len(self.rows))
        self.truth = truth if rows is None else truth.take(rows)
        self.baseline = baseline if rows is None else baseline.part(rows=rows)
        self._losses: dict[str, Array] = {}

    def baseline_losses(self, measure: Measure) -> Array:
        """Return the measure's `linearised` values for the rows as they are, as one repeat."""
        if measure.id not in self._losses:
            self._losses[measure.id] = measure.linearised(self.truth, self.baseline)
        return self._losses[measure.id]
