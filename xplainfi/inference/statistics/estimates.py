"""The hypotheses of a test, and its results."""

from collections.abc import Callable, Mapping

import numpy as np
from attrs import evolve, field, frozen
from scipy import stats

from xplainfi.base.types import Array


@frozen
class Hypothesis:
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

    def interval(self, lower: Array, upper: Array, discrete: bool = False) -> tuple[Array, Array]:
        """Return two-sided bounds as reported: undefined without width, unless `discrete`."""
        upper = np.where((upper > lower) | discrete, upper, np.nan)
        lower = np.where(np.isnan(upper), np.nan, lower)
        return lower, upper if self.two_sided else upper + np.inf

    def p_value(self, above: Array | float, below: Array | float) -> Array:
        """Combine the chances of a statistic at least, and at most, as large as the observed."""
        return np.asarray(np.minimum(1, 2 * np.minimum(above, below)) if self.two_sided else above)


@frozen(eq=False)
class Estimates:
    """What a `CIMethod` returns. Every field has one entry per feature, or is left out.

    Attributes
    ----------
    estimate : ndarray
        What the interval is for.
    lower, upper : ndarray, optional
        The interval.
    se, statistic, p_value : ndarray, optional
        The test.
    importance : ndarray, optional
        The importance, if that need not be the `estimate`. The table then has both.
    notes : mapping of str to str
        Further columns, with the same text for every feature.

    Examples
    --------
    >>> import numpy as np
    >>> from xplainfi import Estimates
    >>> Estimates(np.array([2.0]), np.array([1.0]), np.array([3.0])).shifted(1).upper
    array([4.])
    """

    estimate: Array
    lower: Array | None = None
    upper: Array | None = None
    se: Array | None = None
    statistic: Array | None = None
    p_value: Array | None = None
    importance: Array | None = None
    notes: Mapping[str, str] = field(factory=dict)

    @classmethod
    def of_test(cls, hypothesis: Hypothesis, *fields: Array, discrete: bool = False) -> "Estimates":
        """Build from the estimate, its error, the statistic, the p-value and the two bounds."""
        estimate, se, statistic, p_value, *bounds = np.broadcast_arrays(*fields)
        lower, upper = hypothesis.interval(bounds[0], bounds[1], discrete)
        return cls(estimate, lower, upper, se, statistic, p_value)

    def mapped(self, function: Callable[[Array], Array]) -> "Estimates":
        """Apply an increasing function to the estimates and the bounds."""
        lower, upper = (None if end is None else function(end) for end in (self.lower, self.upper))
        return evolve(self, estimate=function(self.estimate), lower=lower, upper=upper)

    def shifted(self, by: float) -> "Estimates":
        """Add a number to the estimates and the bounds."""
        return self.mapped(lambda values: values + by)


def student(estimate: Array, se: Array, df: Array | float, hypothesis: Hypothesis) -> Estimates:
    """Test estimates with known standard errors by Student's t.

    Without any spread there is no statistic and no interval; an estimate of exactly 0 then gets
    the p-value 1.
    """
    se = np.where(se <= 1e-14 * np.abs(estimate), 0, se)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(se > 0, estimate / se, np.nan)
    p_value = hypothesis.p_value(stats.t.sf(statistic, df), stats.t.cdf(statistic, df))
    p_value = np.where((se == 0) & (estimate == 0), 1.0, p_value)
    quantile = stats.t.isf(hypothesis.tail, df)
    # One step of Newton's method, since scipy 1.15 gives the quantile to only ten digits.
    quantile = quantile + (stats.t.sf(quantile, df) - hypothesis.tail) / stats.t.pdf(quantile, df)
    margin = quantile * se
    bounds = estimate - margin, estimate + margin
    return Estimates.of_test(hypothesis, estimate, se, statistic, p_value, *bounds)
