"""The three scales on which a quantity can be modelled: its values, logarithms or normal scores."""

import numpy as np
from attrs import frozen
from scipy.special import ndtri

from xplainfi.base.standardise import Standardiser
from xplainfi.base.types import Array

SCALES = ("values", "logs", "ranks")
#: A value is stray beyond a gap of this many interquartile ranges of the distinct values.
_GAP = 6
_MOST_KNOTS = 200


@frozen(eq=False)
class Bulk:
    """The range of a quantity without its stray values, such as a mistyped cell or a code 9999.

    Attributes
    ----------
    low, high : float
        Its ends.
    reach : float
        A new value is stray if it is further than this from them.
    """

    low: float
    high: float
    reach: float

    @classmethod
    def of(cls, distinct: Array) -> "Bulk":
        """Find it among sorted, distinct values, so that a frequent code counts only once."""
        first, last = len(distinct) // 4, len(distinct) - 1 - len(distinct) // 4
        reach = _GAP * (distinct[last] - distinct[first])
        gaps = np.flatnonzero(distinct[1:] - distinct[:-1] > reach)
        low = distinct[gaps[gaps < first].max(initial=-1) + 1]
        return cls(low, distinct[gaps[gaps >= last].min(initial=len(distinct) - 1)], reach)

    def stray(self, values: Array) -> Array:
        """Mark the stray values."""
        return np.asarray((values < self.low - self.reach) | (values > self.high + self.reach))

    def tamed(self, values: Array) -> Array:
        """Move stray values to the nearer end."""
        stray = self.stray(values)
        return np.where(stray, values.clip(self.low, self.high), values) if stray.any() else values


@frozen(eq=False)
class ZScores:
    """The z-scores of a quantity, or of its logarithm."""

    logs: bool
    bulk: Bulk
    z: Standardiser

    @classmethod
    def of(cls, distinct: Array, counts: Array, logs: bool = False) -> "ZScores":
        """Estimate from sorted values and their counts, with the stray ones tamed."""
        values = np.log(distinct) if logs else distinct
        bulk = Bulk.of(values)
        return cls(logs, bulk, Standardiser.of(bulk.tamed(values), counts))

    def __call__(self, values: Array, tame: bool = True) -> Array:
        """Return the scores."""
        values = np.log(np.maximum(values, 1e-300)) if self.logs else values
        return self.z(self.bulk.tamed(values) if tame else values)

    def inverse(self, scores: Array) -> Array:
        """Return the values."""
        values = scores * self.z.scale + self.z.mean
        return np.asarray(np.exp(np.minimum(values, 700)) if self.logs else values)


@frozen(eq=False)
class NormalScores:
    """The standard normal quantile of a value's mid-rank, interpolated between some knots."""

    knots: Array
    scores: Array

    @classmethod
    def of(cls, distinct: Array, counts: Array) -> "NormalScores":
        """Estimate from sorted values and their counts."""
        scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
        kept = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _MOST_KNOTS)))
        return cls(distinct[kept], scores[kept])

    def __call__(self, values: Array, tame: bool = True) -> Array:
        """Return the scores, which need no taming."""
        return np.asarray(np.interp(values, self.knots, self.scores))

    def inverse(self, scores: Array) -> Array:
        """Return the values."""
        return np.asarray(np.interp(scores, self.scores, self.knots))


Scale = ZScores | NormalScores


def make_scale(name: str, distinct: Array, counts: Array) -> Scale:
    """Return one of `SCALES`. Ranks stand in for the logarithms of what is not positive."""
    if name == "values" or (name == "logs" and distinct[0] > 0):
        return ZScores.of(distinct, counts, name == "logs")
    return NormalScores.of(distinct, counts)


def point_masses(distinct: Array, counts: Array) -> Array:
    """Mark the values that mean something of their own, like the zeros of a cost or a code -1.

    These are stray and repeated, or much more frequent than the values next to them: three times
    if they have a fifth of the rows, and ten times at an end of the range.
    """
    padded = np.pad(counts, 1, "reflect")
    marked = (counts >= 0.2 * counts.sum()) & (counts >= 1.5 * (padded[:-2] + padded[2:]))
    marked |= (counts > 1) & (Bulk.of(distinct).tamed(distinct) != distinct)
    if len(distinct) > 4:
        marked[0] |= counts[0] >= 10 * counts[1:4].mean()
        marked[-1] |= counts[-1] >= 10 * counts[-4:-1].mean()
    return np.asarray(marked)
