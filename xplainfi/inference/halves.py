"""The variance of an estimate, from its differences between disjoint halves of the data.

The estimates of two disjoint halves are independent, and each has twice the variance of the full
one. So their difference d has four times that variance, and over M random divisions it is
estimated by mean(d²) / 4 (the idea of Nadeau and Bengio's conservative Z, 2003). This needs nothing
of the estimate but that it can be made again.
"""

from collections.abc import Iterator

import numpy as np

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.resampling import assign_folds
from xplainfi.core.truth import Output, Truth
from xplainfi.inference.statistics.skewed import Component

#: Classes are spread evenly if one is so rare that a half could lack it.
_RARE = 20
_TEST_DIVISIONS = 30


def divisions(units: Array, strata: Array, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield marks for the rows of one half, with whole units on each side."""
    units, sizes = np.unique(units, return_inverse=True)[1], np.bincount(strata)
    rare = sizes[sizes > 0].min() < _RARE
    for _ in range(count):
        yield assign_folds(units, 2, rng, strata if rare else None) == 0


def divisions_with_donors(
    units: Array, tested: Array, strata: Array, rng: np.random.Generator
) -> Array:
    """Mark one half by division and row id. The `tested` rows are halved evenly, others by coin."""
    sides = rng.random((_TEST_DIVISIONS, units.max() + 1)) < 0.5
    for side, marks in zip(sides, divisions(units[tested], strata, len(sides), rng), strict=True):
        side[units[tested]] = marks
    return sides[:, units]


def variance_of_halves(estimates: Array, n_units: int) -> Component:
    """Return the variance and its degrees of freedom, from estimates by division, half and feature.

    A division with an undefined estimate is left out.
    """
    squares = np.square(estimates[:, 0] - estimates[:, 1])
    count = np.isfinite(squares).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = squares.sum(axis=0, where=np.isfinite(squares)) / count / 4
        return variance, 1 / (1 / count + 1 / (n_units - 1))


def is_a_sum(measure: Measure, truth: Truth, output: Output) -> bool:
    """Say whether a score doubles when every row is there twice, as a count does."""
    if measure.is_mean_loss:
        return False
    twice = np.tile(np.arange(len(truth)), 2)
    once, doubled = (
        measure.scores(truth, output),
        measure.scores(truth.take(twice), output.part(rows=twice)),
    )
    return bool(once[0] != 0 and np.isclose(doubled[0], 2 * once[0]))
