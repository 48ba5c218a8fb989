"""Intervals for an estimate whose variance grows with its value, as an importance's does.

Near 0 an importance behaves like a squared coefficient: a low estimate comes with a small standard
error, and the usual interval then ends too early. As for a proportion (Wilson 1927), the remedy is
to judge each candidate value θ by the variance that it would have.
"""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from xplainfi.base.types import Array
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis, student

#: A variance by feature, and its degrees of freedom.
Component = tuple[Array, Array | float]
#: The variance at 0 is taken to be that which an estimate of this many standard errors adds.
_OFFSET = 5.0


def combine(components: Sequence[Component]) -> tuple[Array, Array]:
    """Return the standard error of a sum, and its degrees of freedom (Satterthwaite 1946)."""
    total = np.asarray(sum(variance for variance, _ in components))
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse = sum((variance / total) ** 2 / df for variance, df in components)
        return np.sqrt(total), np.nan_to_num(1 / inverse, nan=1.0, posinf=1e9)


def skewed_t(
    estimate: Array, se: Array, df: Array, hypothesis: Hypothesis, downwards: bool
) -> Estimates:
    """Return the t test and the values θ that it accepts, each with its own variance.

    That is se² at the estimate, and proportional to max(θ, 0) + 5 se. Unless `downwards` is set, it
    does not fall below se², which leaves the lower bound and the test of 0 as they usually are.
    """
    usual = student(estimate, se, df, hypothesis)
    if usual.lower is None or usual.upper is None:
        return usual
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (estimate - usual.lower) / se
        slope = se**2 / (np.maximum(estimate, 0) + _OFFSET * se)
        se_at_zero = np.nan_to_num(np.sqrt(slope * _OFFSET * se)) + 0 * se
    # Above 0 the bounds solve (estimate - θ)² = t² (se_at_zero² + slope θ).
    middle = estimate + t**2 * slope / 2
    reach = np.sqrt(np.maximum(middle**2 - estimate**2 + (t * se_at_zero) ** 2, 0))
    flat = student(estimate, se_at_zero, df, hypothesis)
    lower, upper = (
        np.where(np.asarray(bound) > 0, middle + sign * reach, np.asarray(bound))
        for bound, sign in ((flat.lower, -1), (flat.upper, 1))
    )
    found = evolve(flat, se=usual.se, lower=lower) if downwards else usual
    return evolve(found, upper=upper if hypothesis.two_sided else usual.upper)


def with_relative_variance(found: Estimates, relative: Array, null: float) -> Estimates:
    """Widen bounds for a factor of some relative variance, which leaves the test of 0 as it is.

    A bound θ solves (estimate - θ)² = margin² + t² relative θ², where t is the margin over `se`.
    """
    if found.lower is None or found.upper is None or found.se is None or not relative.any():
        return found
    estimate, margin = found.estimate - null, found.estimate - found.lower
    with np.errstate(divide="ignore", invalid="ignore"):
        k = np.minimum(relative * (margin / found.se) ** 2, 0.5)
    root = np.sqrt(k * estimate**2 + (1 - k) * margin**2)
    lower, upper = ((estimate + sign * root) / (1 - k) + null for sign in (-1, 1))
    return evolve(found, lower=lower, upper=np.where(np.isinf(found.upper), np.inf, upper))
