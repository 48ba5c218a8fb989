"""``ci_method="none"``: the importances alone."""

from collections.abc import Mapping
from typing import Any, ClassVar

from xplainfi.inference.ci_method import (
    CIMethod,
    ci_methods,
)
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis


class NoInterval(CIMethod):
    """The mean over repeats and iterations."""

    options: ClassVar[Mapping[str, Any]] = {}

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the means."""
        return Estimates(evidence.importance)


ci_methods.add("none", NoInterval)
