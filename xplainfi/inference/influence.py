"""``ci_method="influence"``: cross-fitted influence functions (Williamson et al. 2023).

Each row i has the difference d_i of its influence on the two models' scores, and the estimate is
mean(d). Its variance var(d) / n is only the first-order part. If a feature does not matter, the d_i
vanish and the models' own errors of order 1 / n are all that is left; and the reduced model's count
even if it does. So the variance gets a floor that shrinks more slowly than they do (after
Verdinelli and Wasserman 2024):

    se² = var(d) / n + (L / n^0.75)²,

where L is the worse model's distance from a perfect score, and n counts independent units. On
folds, the first term grows as in `xplainfi.inference.orthogonal`. The test and the interval both
use this.
"""

from typing import Any

import numpy as np
from attrs import evolve

from xplainfi.inference.ci_method import CIMethod, ci_methods
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.orthogonal import cross_validation_factor
from xplainfi.inference.row_tests import check_rows, run_test
from xplainfi.inference.rows import InfluenceChanges, LossChanges
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis


class Influence(CIMethod):
    """Intervals for the population's importance."""

    families = ("refit", "spvim")
    recorders = (LossChanges, InfluenceChanges)

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the t test."""
        check_rows("influence", evidence)
        measure, splits = evidence.measure, evidence.splits
        rows = evidence.by_row(measure if measure.has_influence else measure.as_mean())
        perfect = measure.range[0 if measure.minimize else 1]
        both = np.broadcast_arrays(rows.subtracted, rows.subtracted + rows.gain)
        scores = np.average(both, axis=-1, weights=rows.weights)
        distance = np.abs(scores - (perfect if np.isfinite(perfect) else 0)).max(axis=0)
        n = splits.n_tested_units if splits.groups is not None else len(rows.weights)
        added = (distance / n**0.75) ** 2 + sum(variance for variance, _ in evidence.monte_carlo())
        rows = evolve(
            rows,
            extra_variance=added * rows.weights.sum() ** 2,
            variance_factor=cross_validation_factor(np.array(np.inf))
            if splits.shares_rows
            else 1.0,
        )
        return run_test(rows, evidence, hypothesis, "t")


ci_methods.add("influence", Influence)
