"""What a model of one column is fitted on."""

from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.samplers.residual.inputs import Rows

N_FOLDS = 8
_SAMPLED_ROWS = 3000


@frozen(eq=False, slots=False)
class Problem:
    """One column and its conditioning columns, on some training rows.

    Attributes
    ----------
    rows : Rows
        The training rows, in the order of their folds.
    ids, units : ndarray of shape (n_rows,)
        Their ids, and numbers that are equal for rows that depend on each other.
    folds : ndarray of shape (n_rows,)
        Each row's fold, which is that of its unit.
    given : ndarray of shape (n_columns,)
        Marks the conditioning columns.
    y : ndarray of shape (n_rows,)
        The column: a quantity, or classes numbered from 0.
    learner : Learner or None
        The user's learner for this kind of `y`.
    seed : int
        For the fits.
    """

    rows: Rows
    ids: Array
    units: Array
    folds: Array
    given: Array
    y: Array
    learner: Learner | None = None
    seed: int = 0

    @property
    def has_classes(self) -> bool:
        """Whether `y` holds classes."""
        return self.y.dtype.kind == "i"

    @cached_property
    def usable(self) -> Array:
        """The inputs that come from the conditioning columns."""
        return np.flatnonzero(self.given[self.rows.inputs.owners])

    @cached_property
    def spans(self) -> list[slice]:
        """The rows of each fold that has any."""
        bounds = np.unique(np.searchsorted(self.folds, np.arange(N_FOLDS + 1))).tolist()
        return list(map(slice, bounds, bounds[1:]))

    @cached_property
    def sample(self) -> "Problem":
        """The problem on enough rows to compare scales by."""
        return self.take(slice(None, None, -(-len(self.y) // _SAMPLED_ROWS)))

    def take(self, positions: Array | slice) -> "Problem":
        """Return the problem on some rows, given by increasing positions."""
        if len(self.y[positions]) == len(self.y):
            return self
        arrays = {name: getattr(self, name)[positions] for name in ("ids", "units", "folds", "y")}
        return evolve(self, rows=self.rows.part(positions), **arrays)


def clearly_lower(losses: Array, other: Array, errors: float = 2.0) -> bool:
    """Say whether row-wise losses are below others by more than some standard errors."""
    gain = other - losses
    return bool(gain.mean() > errors * gain.std() / np.sqrt(len(gain)))
