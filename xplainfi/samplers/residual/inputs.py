"""Conditioning columns as a complete, standardised matrix."""

import numpy as np
from attrs import frozen

from xplainfi.base.standardise import Standardiser
from xplainfi.base.types import Array

_MOST_INDICATORS = 64


@frozen(eq=False)
class Input:
    """Expands one encoded column.

    A quantity becomes its z-score, 0 where it is missing. The most frequent levels get an
    indicator each, and so does being missing.
    """

    standardiser: Standardiser | None
    levels: Array
    has_missing: bool

    @classmethod
    def learn(cls, codes: Array, nominal: bool) -> "Input":
        """Describe a column of the training rows."""
        observed = codes[np.isfinite(codes)]
        has_missing = 0 < len(observed) < len(codes)
        if not len(observed) or observed.min() == observed.max():
            return cls(None, observed[:0], has_missing)
        if not nominal:
            return cls(Standardiser.of(observed), observed[:0], has_missing)
        levels, counts = np.unique(observed, return_counts=True)
        by_count = levels[np.argsort(-counts, kind="stable")]
        frequent = by_count[1:] if len(levels) == 2 else by_count[:_MOST_INDICATORS]
        return cls(None, frequent, has_missing)

    def expand(self, codes: Array) -> list[Array]:
        """Return the columns, each shaped like `codes`."""
        columns = [codes == level for level in self.levels]
        if self.standardiser is not None:
            columns.append(np.where(np.isfinite(codes), self.standardiser(codes), 0))
        return [*columns, ~np.isfinite(codes)] if self.has_missing else columns


def stack(columns: list[Array], shape: tuple[int, ...]) -> Array:
    """Return columns, broadcast to a shape and flattened, as a column-major matrix."""
    matrix = np.empty((len(columns), *shape))
    for target, column in zip(matrix, columns, strict=True):
        target[...] = column
    return matrix.reshape(len(columns), int(np.prod(shape))).T
