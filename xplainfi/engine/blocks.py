"""Cutting a fold's repeats and test rows into blocks, so that the time per row stays constant.

The draws depend on the blocks, so these must not depend on the evaluator or the batch size.
"""

from functools import cached_property

import numpy as np

from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Truth
from xplainfi.engine.fold import Fold

MOST_CELLS = 2**24
_MOST_REPEATS, _MOST_ROWS = 64, 8192


def repeat_blocks(n_repeats: int, cells_per_repeat: int) -> list[range]:
    """Split repeats into blocks that fit in memory."""
    count = -(-n_repeats // min(max(1, MOST_CELLS // cells_per_repeat), _MOST_REPEATS))
    return [range(n_repeats * k // count, n_repeats * (k + 1) // count) for k in range(count)]


class RowBlock:
    """Some of a fold's test rows; by default all.

    Attributes
    ----------
    rows : ndarray
        Their positions among the test rows.
    number : int
        Which block it is.
    span : slice
        Where its rows stand when the blocks are put end to end.
    is_part : bool
        Whether there are other blocks.
    """

    def __init__(
        self, fold: Fold, rows: Array | None = None, number: int = 0, start: int = 0
    ) -> None:
        self._fold, self.number, self.is_part = fold, number, rows is not None
        self.rows = np.arange(len(fold.test_rows)) if rows is None else rows
        self.span = slice(start, start + len(self.rows))
        self._before: dict[str, Array] = {}

    @cached_property
    def truth(self) -> Truth:
        """The rows' outcomes."""
        return self._fold.truth.take(self.rows) if self.is_part else self._fold.truth

    def before(self, measure: Measure) -> Array:
        """Return the rows' linearised scores under the baseline, as one repeat."""
        if measure.id not in self._before:
            baseline = self._fold.baseline.part(rows=self.rows if self.is_part else slice(None))
            self._before[measure.id] = measure.linearised(self.truth, baseline)
        return self._before[measure.id]


def row_blocks(fold: Fold, most_rows: int = _MOST_ROWS) -> list[RowBlock]:
    """Split a large test set at random, so that rows can be shuffled within their block."""
    if (n := len(fold.test_rows)) <= most_rows or fold.evaluator.reads_neighbours:
        return [RowBlock(fold)]
    shuffled = stream(fold.setup.seed, "row blocks", fold.iteration).permutation(n)
    blocks, start = [], 0
    for number, rows in enumerate(np.array_split(shuffled, -(-n // most_rows))):
        blocks.append(RowBlock(fold, np.sort(rows), number, start))
        start += len(rows)
    return blocks
