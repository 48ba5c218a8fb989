"""The Wilcoxon signed-rank test, as in R 4.5, and the sign test. Both drop zeros."""

from collections.abc import Callable
from math import ceil

import numpy as np
from scipy import stats

from xplainfi.base.types import Array
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.walsh import walsh_average

_EXACT_BELOW = 50
#: The estimate, the statistic, the p-value and the two bounds.
Row = tuple[float, float, float, float, float]


def _each(
    test: Callable[[Array, bool, Hypothesis], Row], values: Array, hypothesis: Hypothesis
) -> Estimates:
    results = []
    for row in values:
        nonzero = np.sort(row[row != 0])
        if not np.isfinite(row).all():
            results.append((np.nan,) * 5)
        elif len(nonzero):
            result = test(nonzero, len(nonzero) < len(row), hypothesis)
            results.append(result if nonzero[0] < nonzero[-1] else (*result[:3], np.nan, np.nan))
        else:
            results.append((0.0, 0.0, 1.0, np.nan, np.nan))
    estimate, statistic, p_value, lower, upper = np.array(results).T
    return Estimates.of_test(
        hypothesis, estimate, estimate * np.nan, statistic, p_value, lower, upper, discrete=True
    )


def _wilcoxon(x: Array, had_zeros: bool, hypothesis: Hypothesis) -> Row:
    n, n_averages = len(x), len(x) * (len(x) + 1) // 2
    sizes, ties = np.unique(np.abs(x), return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    statistic = float(ranks[np.searchsorted(sizes, x[x > 0])].sum())
    if n < _EXACT_BELOW and len(sizes) == n and not had_zeros:
        cdf = np.cumsum(_signed_rank_pmf(n))
        above, below = cdf[n_averages - int(statistic)], cdf[int(statistic)]
        outside = int(np.searchsorted(cdf, hypothesis.tail - 1e-12))
    else:
        centred, sd = statistic - n_averages / 2, _signed_rank_sd(n, ties)
        correction = 0.5 * np.sign(centred) if hypothesis.two_sided else 0.5
        above, below = stats.norm.sf([(centred - correction) / sd, (correction - centred) / sd])
        # After a shift, only equal values still tie; opposite ones no longer do.
        sd = _signed_rank_sd(n, np.unique(x, return_counts=True)[1])
        outside = ceil(n_averages / 2 - 0.5 - stats.norm.isf(hypothesis.tail) * sd)
    middle = {(n_averages - 1) // 2, n_averages // 2}
    estimate = float(np.mean([walsh_average(x, rank) for rank in middle]))
    lower, upper = -np.inf, np.inf
    if outside > 0:
        lower, upper = walsh_average(x, outside - 1), walsh_average(x, n_averages - outside)
    return estimate, statistic, float(hypothesis.p_value(above, below)), lower, upper


def _signed_rank_pmf(n: int) -> Array:
    pmf = np.ones(1)
    for rank in range(1, n + 1):
        pmf = (np.pad(pmf, (0, rank)) + np.pad(pmf, (rank, 0))) / 2
    return pmf


def _signed_rank_sd(n: int, ties: Array) -> float:
    return float(
        np.sqrt(n * (n + 1) * (2 * n + 1) / 24 - (ties.astype(float) ** 3 - ties).sum() / 48)
    )


def wilcoxon_test(values: Array, hypothesis: Hypothesis) -> Estimates:
    """Test each feature's row of values; the estimate is the Hodges-Lehmann pseudo-median."""
    return _each(_wilcoxon, values, hypothesis)


def _sign(x: Array, had_zeros: bool, hypothesis: Hypothesis) -> Row:
    n, positive = len(x), int((x > 0).sum())
    above, below = stats.binom.cdf([n - positive, positive], n, 0.5)
    outside = int(stats.binom.ppf(hypothesis.tail + 1e-12, n, 0.5))
    lower, upper = (x[outside - 1], x[n - outside]) if outside else (-np.inf, np.inf)
    return float(np.median(x)), positive, float(hypothesis.p_value(above, below)), lower, upper


def sign_test(values: Array, hypothesis: Hypothesis) -> Estimates:
    """Test each feature's row of values; the estimate is the median of those that are not 0."""
    return _each(_sign, values, hypothesis)
