"""z-scores, the one way in which learners and samplers put columns on a common scale."""

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array

#: A standard deviation below this share of the mean is the rounding error of a constant.
_ROUNDING = 1e-13


@frozen(eq=False)
class Standardiser:
    """The mean and the standard deviation of a column, or of each column of a matrix.

    A constant column has the standard deviation 0, and all its z-scores are 0.
    """

    mean: Array
    sd: Array

    @classmethod
    def of(cls, X: Array, weights: Array | None = None, ddof: int = 0) -> "Standardiser":
        """Estimate from some rows; the variance is over their number minus `ddof`."""
        mean = np.average(X, axis=0, weights=weights)
        squares = X - mean
        squares *= squares
        variance = np.average(squares, axis=0, weights=weights)
        sd = np.sqrt(variance * (len(X) / max(1, len(X) - ddof)))
        constant = sd <= _ROUNDING * np.abs(mean)
        observed = X[0 if weights is None else weights.argmax()]
        return cls(np.where(constant, observed, mean), np.where(constant, 0.0, sd))

    @property
    def scale(self) -> Array:
        """The standard deviation, but 1 for a constant column."""
        return np.where(self.sd > 0, self.sd, 1.0)

    def centring(self) -> "Standardiser":
        """Return the standardiser that only subtracts the mean."""
        return Standardiser(self.mean, np.sign(self.sd))

    def __call__(self, X: Array) -> Array:
        """Return the z-scores."""
        z: Array = X - self.mean
        z /= np.where(self.sd > 0, self.sd, np.inf)
        return z
