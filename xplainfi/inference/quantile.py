"""``ci_method="quantile"``: the alpha / 2 and 1 - alpha / 2 quantiles over iterations.

They describe how the iterations' importances spread, and are no confidence interval or test.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from xplainfi.inference.ci_method import (
    INTERVAL_OPTIONS,
    CIMethod,
    ci_methods,
    warn_if_one_iteration,
)
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.iterations import quantiles


class Quantile(CIMethod):
    """Empirical quantiles."""

    options: ClassVar[Mapping[str, Any]] = INTERVAL_OPTIONS

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the means with the quantiles as their bounds."""
        warn_if_one_iteration("quantile", evidence)
        return Estimates(evidence.importance, *quantiles(evidence.by_iteration, hypothesis))


ci_methods.add("quantile", Quantile)
