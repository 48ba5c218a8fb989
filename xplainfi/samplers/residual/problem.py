"""What a model of one feature is fitted on."""

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.types import Array
from xplainfi.core.learner import Learner

_N_FOLDS = 8


@frozen(eq=False)
class Problem:
    """One feature and its inputs, on the training rows.

    Attributes
    ----------
    Z : ndarray of shape (n_rows, n_inputs)
        The inputs, complete and standardised.
    y : ndarray of shape (n_rows,)
        The feature: a quantity, or classes numbered from 0.
    units : ndarray of shape (n_rows,)
        Equal for rows that must stay in one fold; numbered from 0 in random order.
    learner : Learner or None
        The user's learner for this kind of `y`.
    seed : int
        For the fits.
    """

    Z: Array
    y: Array
    units: Array
    learner: Learner | None
    seed: int

    @property
    def folds(self) -> Array:
        """Each row's fold."""
        return self.units % _N_FOLDS

    def take(self, rows: Array) -> "Problem":
        """Return the problem on some rows."""
        units = np.unique(self.units[rows], return_inverse=True)[1]
        return evolve(self, Z=self.Z[rows], y=self.y[rows], units=units)
