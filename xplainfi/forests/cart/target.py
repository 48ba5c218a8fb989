"""The target of a tree, and what the rows of a node say about it."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from xplainfi.base.types import Array
from xplainfi.forests.cart.histogram import SUM, WEIGHT, Terms
from xplainfi.forests.cart.splits import uniform
from xplainfi.kernels.jit import merged

#: Sums are scaled to about this size, which leaves an int64 room to double them.
_LARGEST_SUM = 2.0**60


class Target(NamedTuple):
    """The rows' targets and weights.

    Attributes
    ----------
    y : ndarray of shape (n_rows,)
        Numbers, or the codes of classes, as floats.
    n_classes : int
        0 for numbers.
    weights : ndarray of shape (n_rows,)
        Positive integers.
    weight_unit : float
        The weight that 1 stands for.
    votes : bool
        Whether a leaf gives all to its heaviest class, a random one if tied, rather than shares.
    """

    y: Array
    n_classes: int
    weights: Array
    weight_unit: float
    votes: bool

    @classmethod
    def of(
        cls, y: Array, n_classes: int, weights: Array | None = None, votes: bool = False
    ) -> "Target":
        """Take targets and, for a single tree, positive weights."""
        unit, integers = 1.0, np.ones(len(y), dtype=np.int64)
        if weights is not None:
            unit = float(np.exp2(np.frexp(weights.sum())[1])) / _LARGEST_SUM
            integers = np.rint(weights / unit).astype(np.int64).clip(min=1)
        return cls(np.array(y, dtype=float), n_classes, integers, unit, votes)

    @property
    def n_entries(self) -> int:
        """The number of entries in a bin."""
        return SUM + (self.n_classes if self.n_classes > 2 else 1) + (self.weight_unit != 1)

    def terms(self) -> Terms:
        """Return room for the `Terms`."""
        weights, amounts = np.zeros((2, len(self.y)), dtype=np.int64)
        entry = (SUM + self.y if self.n_classes > 2 else self.y[:0]).astype(np.uint32)
        count = WEIGHT if self.weight_unit == 1 else self.n_entries - 1
        return Terms(weights, amounts, entry, count)


@merged
def sum_numbers(
    rows: Array, y: Array, terms: Terms, total: Array, value: Array
) -> tuple[float, float]:
    """Give a node its weight and its mean, and return the mean and the range of its targets."""
    weight, weighted, low, high = 0, 0.0, np.inf, -np.inf
    for i in range(len(rows)):
        row = rows[i]
        weight, weighted = weight + terms.weights[row], weighted + terms.weights[row] * y[row]
        low, high = (y[row] if y[row] < low else low), (y[row] if y[row] > high else high)
    total[uint64(terms.count_at)] = len(rows)
    total[WEIGHT], value[0] = weight, weighted / weight if low < high else low
    return value[0], high - low


@merged
def round_numbers(
    rows: Array, y: Array, terms: Terms, total: Array, mean: float, spread: float
) -> float:
    """Make integers of the rows' weighted deviations, and return the number that 1 stands for.

    Doing so in every node keeps them accurate in any units, and beside any outlier.
    """
    unit, summed = spread * (total[WEIGHT] / _LARGEST_SUM), 0
    for i in range(len(rows)):
        row = rows[i]
        terms.amounts[row] = amount = int(terms.weights[row] * (y[row] - mean) / unit)
        summed += amount
    total[SUM] = summed
    return float(unit)


@merged
def sum_classes(rows: Array, terms: Terms, total: Array, shares: Array) -> int:
    """Give a node its bin and its class shares, and return the weight of its heaviest class."""
    weight = first = 0
    for k in range(len(total)):
        total[k] = 0
    for i in range(len(rows)):
        row = rows[i]
        weight, first = weight + terms.weights[row], first + terms.amounts[row]
        if len(terms.entry):
            total[terms.entry[row]] += terms.weights[row]
    total[uint64(terms.count_at)] = len(rows)
    total[WEIGHT], total[SUM], most = weight, first, 0
    for k in range(len(shares)):
        own = weight - first if len(shares) == 2 and k == 1 else total[SUM + k]
        shares[k], most = own / weight, max(most, own)
    return most


@merged
def make_leaf(node: np.void, values: Array, votes: bool, counter: Array) -> None:
    """Make a node a leaf. With `votes`, its class shares become 1 for the largest."""
    first, end, most, n_tied = len(values), 0, 0.0, 0
    for k in range(len(values)):
        first, end = (min(first, k), k + 1) if values[k] != 0 else (first, end)
        most = max(most, values[k])
    if votes and most < 1:
        for k in range(len(values)):
            if values[k] == most:
                n_tied += 1
                first = k if uniform(counter) * n_tied < 1 else first
            values[k] = 0.0
        values[first], end = 1.0, first + 1
    node["rule"], node["threshold"] = 0, 0.0
    node["children"][0], node["children"][1] = min(first, end), end
