"""``ci_method="raw"``: the t test over iterations.

With J iterations whose importances have the variance s², se² = s² / J, on J - 1 degrees of freedom.
That treats the iterations as independent although they share rows, so the interval is too narrow.
"""

from typing import Any

from attrs import evolve

from xplainfi.inference.ci_method import (
    CIMethod,
    ci_methods,
    warn_if_one_iteration,
)
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.iterations import corrected_t


class Raw(CIMethod):
    """The uncorrected t test."""

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the t test."""
        warn_if_one_iteration("raw", evidence)
        tested = corrected_t(evidence.by_iteration - evidence.null, 0.0, hypothesis)
        return evolve(tested.shifted(evidence.null), estimate=evidence.importance)


ci_methods.add("raw", Raw)
