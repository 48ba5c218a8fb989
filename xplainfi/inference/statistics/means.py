"""Tests on the mean of row-wise differences, with weights and with clusters of dependent rows."""

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.types import Array
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis, student

_FLIPPED_AT_ONCE = 2**17


@frozen(eq=False)
class Totals:
    """Sums over each independent unit, for estimating ``sum(numerator) / sum(denominator)``.

    For a weighted mean, `numerator` sums weight times value and `denominator` sums the weights.

    Attributes
    ----------
    numerator : ndarray of shape (n_features, n_units)
        The numerators.
    denominator : ndarray of shape (n_features, n_units) or (1, n_units)
        The denominators.
    extra_variance : ndarray of shape (n_features,) or float
        What other sources than these units add to the variance of ``sum(numerator)``.
    variance_factor : ndarray of shape (n_features,) or float
        Multiplies the units' own share of that variance.
    """

    numerator: Array
    denominator: Array
    extra_variance: Array | float = 0.0
    variance_factor: Array | float = 1.0

    @classmethod
    def of(
        cls, values: Array, weights: Array, clusters: Array | None, scale: Array | None = None
    ) -> "Totals":
        """Sum values by feature and row, for their mean or its ratio to that of `scale`."""
        parts = [values * weights, weights[None] if scale is None else scale * weights]
        if clusters is not None:
            codes = np.unique(clusters, return_inverse=True)[1]
            parts = [np.array([np.bincount(codes, row) for row in part]) for part in parts]
        return cls(*parts)

    @property
    def quotient(self) -> Array:
        """The estimate; NaN where the denominators add up to 0."""
        below = self.denominator.sum(axis=1)
        return np.asarray(self.numerator.sum(axis=1) / np.where(below == 0, np.nan, below))

    @property
    def residuals(self) -> Array:
        """How far each unit's numerator is from what the estimate would make it."""
        return np.asarray(self.numerator - self.quotient[:, None] * self.denominator)

    def estimate(self) -> tuple[Array, Array]:
        """Return the quotients and their cluster-robust standard errors."""
        n, denominator = self.numerator.shape[1], self.denominator.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            quotient, residuals = self.quotient, self.residuals
            variance = np.einsum("ij,ij->i", residuals, residuals) * n / np.float64(n - 1)
            variance = variance * self.variance_factor + self.extra_variance
            return quotient, np.sqrt(variance if n > 1 else variance * np.nan) / np.abs(denominator)


def t_test(totals: Totals, hypothesis: Hypothesis) -> Estimates:
    """Run the one-sample t test, which this is exactly for unweighted, independent rows."""
    estimate, se = totals.estimate()
    return student(estimate, se, totals.numerator.shape[1] - 1, hypothesis)


def fisher_test(
    totals: Totals, hypothesis: Hypothesis, n_flips: int, rng: np.random.Generator
) -> Estimates:
    """Run the test that flips the signs of whole units at random.

    The interval holds the shifts that the same flips do not reject. Its ends are order statistics
    of the flipped units' own quotients (Hartigan 1969).
    """
    (n_features, n), stacked = (
        totals.numerator.shape,
        np.vstack([totals.numerator, totals.denominator]),
    )
    flipped, step = np.zeros((n_flips, len(stacked))), max(8, _FLIPPED_AT_ONCE // n_flips // 8 * 8)
    for start in range(0, n, step):
        chunk = stacked[:, start : start + step]
        octets = np.frombuffer(rng.bytes(n_flips * step // 8), dtype=np.uint8)
        bits = np.unpackbits(octets).reshape(n_flips, step)[:, : chunk.shape[1]]
        flipped += bits.astype(float) @ chunk.T
    numerator, denominator = flipped[:, :n_features], flipped[:, n_features:]
    observed = totals.numerator.sum(axis=1)
    null, slack = observed - 2 * numerator, 1e-12 * np.abs(totals.numerator).sum(axis=1)
    if hypothesis.two_sided:
        null, observed = np.abs(null), np.abs(observed)
    p_value = (1 + (null >= observed - slack).sum(axis=0)) / (n_flips + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        quotients = numerator / denominator
    # Flipping no unit gives the quotient 0 / 0. It repeats the data under any shift, so it counts
    # as the most extreme value at both ends.
    rank = int(hypothesis.tail * (n_flips + 1) + 1e-9)
    ends = [np.sort(np.where(np.isfinite(q), q, -np.inf), axis=0) for q in (quotients, -quotients)]
    lower, upper = (end[rank - 1] if rank else np.full(n_features, -np.inf) for end in ends)
    estimate, se = totals.estimate()
    with np.errstate(divide="ignore", invalid="ignore"):
        widening = np.nan_to_num(
            se / Totals(totals.numerator, totals.denominator).estimate()[1], nan=1
        )
    lower, upper = (estimate + (end - estimate) * widening for end in (lower, -upper))
    result = Estimates.of_test(hypothesis, estimate, se * np.nan, estimate, p_value, lower, upper)
    return evolve(result, p_value=np.where(np.isnan(estimate), np.nan, p_value))
