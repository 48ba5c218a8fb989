"""What an evaluator gets when features are marginalised over reference rows."""

import numpy as np
from attrs import frozen

from xplainfi.base.table import Table
from xplainfi.base.types import Array


@frozen(eq=False)
class Coalitions:
    """Sets of absent features, each to be taken, together, from every reference row.

    An evaluator returns the mean prediction by coalition, test row and output, where the
    outputs are the one number or the probabilities of the classes.

    Attributes
    ----------
    absent : ndarray of shape (n_coalitions, n_features)
        Marks features, in the model's order.
    reference : Table
        The reference rows.
    rows : ndarray of shape (n_coalitions,) or None
        If given, each coalition is for only this one test row.
    """

    absent: Array
    reference: Table
    rows: Array | None = None

    def __len__(self) -> int:
        return len(self.absent)

    def test_rows(self, c: int, n: int) -> Array:
        """Return the test rows, of n, that a coalition is for."""
        return np.arange(n) if self.rows is None else self.rows[c : c + 1]
