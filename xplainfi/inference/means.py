"""Tests on the mean of row-wise differences, with weights and with clusters of dependent rows."""

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.types import Array
from xplainfi.inference.estimates import Estimates, Question, student

_FLIPPED_AT_ONCE = 2**17


@frozen(eq=False)
class Totals:
    """Sums over each independent unit, whose quotient ``sum(top) / sum(bottom)`` is estimated.

    For a weighted mean, `top` sums weight times value and `bottom` sums the weights.

    Attributes
    ----------
    top : ndarray of shape (n_features, n_units)
        The numerators.
    bottom : ndarray of shape (n_features, n_units) or (1, n_units)
        The denominators.
    extra_variance : ndarray of shape (n_features,) or float
        What other sources than these units add to the variance of ``sum(top)``.
    """

    top: Array
    bottom: Array
    extra_variance: Array | float = 0.0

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

    def estimate(self) -> tuple[Array, Array]:
        """Return the quotients and their cluster-robust standard errors."""
        n, bottom = self.top.shape[1], self.bottom.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            quotient = self.top.sum(axis=1) / np.where(bottom == 0, np.nan, bottom)
            residuals = self.top - quotient[:, None] * self.bottom
            variance = np.einsum("ij,ij->i", residuals, residuals) * n / np.float64(n - 1)
            variance += self.extra_variance
            return quotient, np.sqrt(variance if n > 1 else variance * np.nan) / np.abs(bottom)


def t_test(totals: Totals, question: Question) -> Estimates:
    """Run the one-sample t test, which this is exactly for unweighted, independent rows."""
    estimate, se = totals.estimate()
    return student(estimate, se, totals.top.shape[1] - 1, question)


def two_sample_t_test(first: Totals, second: Totals, question: Question) -> Estimates:
    """Run Welch's test of the first quotient minus the second, from separate units."""
    (a, se_a), (b, se_b) = first.estimate(), second.estimate()
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = se_a**4 / (first.top.shape[1] - 1) + se_b**4 / (second.top.shape[1] - 1)
        df = (se_a**2 + se_b**2) ** 2 / shares
    return student(a - b, np.hypot(se_a, se_b), df, question)


def fisher_test(
    totals: Totals, question: Question, n_flips: int, rng: np.random.Generator
) -> Estimates:
    """Run the test that flips the signs of whole units at random.

    The interval holds the shifts that the same flips do not reject. Its ends are order statistics
    of the flipped units' own quotients (Hartigan 1969).
    """
    (n_features, n), stacked = totals.top.shape, np.vstack([totals.top, totals.bottom])
    flipped, step = np.zeros((n_flips, len(stacked))), max(8, _FLIPPED_AT_ONCE // n_flips // 8 * 8)
    for start in range(0, n, step):
        chunk = stacked[:, start : start + step]
        octets = np.frombuffer(rng.bytes(n_flips * step // 8), dtype=np.uint8)
        bits = np.unpackbits(octets).reshape(n_flips, step)[:, : chunk.shape[1]]
        flipped += bits.astype(float) @ chunk.T
    top, bottom = flipped[:, :n_features], flipped[:, n_features:]
    observed = totals.top.sum(axis=1)
    null, slack = observed - 2 * top, 1e-12 * np.abs(totals.top).sum(axis=1)
    if question.two_sided:
        null, observed = np.abs(null), np.abs(observed)
    p_value = (1 + (null >= observed - slack).sum(axis=0)) / (n_flips + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        quotients = top / bottom
    # A flip of no unit ties with the data at every shift, so it can never help to reject.
    rank = int(question.tail * (n_flips + 1) + 1e-9)
    ends = [np.sort(np.where(np.isfinite(q), q, -np.inf), axis=0) for q in (quotients, -quotients)]
    lower, upper = (end[rank - 1] if rank else np.full(n_features, -np.inf) for end in ends)
    estimate, se = totals.estimate()
    with np.errstate(divide="ignore", invalid="ignore"):
        widening = np.nan_to_num(se / Totals(totals.top, totals.bottom).estimate()[1], nan=1)
    lower, upper = (estimate + (end - estimate) * widening for end in (lower, -upper))
    result = Estimates.checked(question, estimate, se * np.nan, estimate, p_value, lower, upper)
    return evolve(result, p_value=np.where(np.isnan(estimate), np.nan, p_value))
