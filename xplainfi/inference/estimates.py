"""What a test is asked, and what it answers."""

from collections.abc import Callable

import numpy as np
from attrs import evolve, frozen
from scipy import stats

from xplainfi.base.types import Array


@frozen
class Question:
    """The hypotheses and the confidence level.

    Attributes
    ----------
    alpha : float
        One minus the confidence level.
    two_sided : bool
        Otherwise the alternative is "greater", and the interval has no upper end.
    """

    alpha: float = 0.05
    two_sided: bool = True

    @property
    def tail(self) -> float:
        """The probability beyond one end of the interval."""
        return self.alpha / 2 if self.two_sided else self.alpha

    def p_value(self, above: Array | float, below: Array | float) -> Array:
        """Combine the chances of a statistic at least, and at most, as large as the observed."""
        return np.asarray(np.minimum(1, 2 * np.minimum(above, below)) if self.two_sided else above)


@frozen(eq=False)
class Estimates:
    """One test per feature against 0. Every field has one entry per feature."""

    estimate: Array
    se: Array
    statistic: Array
    p_value: Array
    lower: Array
    upper: Array

    @classmethod
    def checked(cls, question: Question, *fields: Array, discrete: bool = False) -> "Estimates":
        """Build the result. An interval without width is undefined, unless it is `discrete`."""
        estimate, se, statistic, p_value, lower, upper = np.broadcast_arrays(*fields)
        upper = np.where((upper > lower) | discrete, upper, np.nan)
        lower = np.where(np.isnan(upper), np.nan, lower)
        upper = upper if question.two_sided else upper + np.inf
        return cls(estimate, se, statistic, p_value, lower, upper)

    def mapped(self, function: Callable[[Array], Array]) -> "Estimates":
        """Apply an increasing function to the estimates and the bounds."""
        estimate, lower, upper = map(function, (self.estimate, self.lower, self.upper))
        return evolve(self, estimate=estimate, lower=lower, upper=upper)


def student(estimate: Array, se: Array, df: Array | float, question: Question) -> Estimates:
    """Test estimates with known standard errors by Student's t.

    Without any spread there is no statistic and no interval; an estimate of exactly 0 then gets
    the p-value 1.
    """
    se = np.where(se <= 1e-14 * np.abs(estimate), 0, se)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(se > 0, estimate / se, np.nan)
    p_value = question.p_value(stats.t.sf(statistic, df), stats.t.cdf(statistic, df))
    p_value = np.where((se == 0) & (estimate == 0), 1.0, p_value)
    quantile = stats.t.isf(question.tail, df)
    # One step of Newton's method, since scipy 1.15 gives the quantile to only ten digits.
    quantile = quantile + (stats.t.sf(quantile, df) - question.tail) / stats.t.pdf(quantile, df)
    margin = quantile * se
    bounds = estimate - margin, estimate + margin
    return Estimates.checked(question, estimate, se, statistic, p_value, *bounds)
