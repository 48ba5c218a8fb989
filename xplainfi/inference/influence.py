"""``ci_method="influence"``: cross-fitted influence functions (Williamson et al. 2023).

Each row i has the difference d_i of its influence on the two models' scores, and the interval is
mean(d) ± t sd(d) / √n. If a feature does not matter the d_i vanish, and a test on them is not
valid. The p-value is therefore Welch's, with the two models scored on separate halves of the rows.
"""

from typing import Any

import numpy as np
from attrs import evolve

from xplainfi.base.seeds import stream
from xplainfi.core.resampling import assign_folds
from xplainfi.inference.ci_method import CIMethod, ci_methods
from xplainfi.inference.evidence import Evidence, RowGains
from xplainfi.inference.row_tests import check_rows, run_test
from xplainfi.inference.rows import InfluenceChanges, LossChanges
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.means import Totals, two_sample_t_test


class Influence(CIMethod):
    """Intervals for the population's importance."""

    families = ("refit", "spvim")
    recorders = (LossChanges, InfluenceChanges)

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the paired interval, with the test on halves."""
        check_rows("influence", evidence)
        measure = evidence.measure
        rows = evidence.by_row(measure if measure.has_influence else measure.as_mean())
        paired = run_test(rows, evidence, hypothesis, "t")
        halves = _test_on_halves(rows, hypothesis, stream(evidence.seed, "halves"))
        return evolve(paired, statistic=halves.statistic, p_value=halves.p_value)


def _test_on_halves(rows: RowGains, hypothesis: Hypothesis, rng: np.random.Generator) -> Estimates:
    clusters = rows.clusters
    if clusters is None:
        half = assign_folds(np.arange(len(rows.weights)), 2, rng, rows.strata) == 0
    else:
        half = assign_folds(clusters, 2, rng) == 0
    first, second = (
        Totals.of(values[:, some], rows.weights[some], None if clusters is None else clusters[some])
        for values, some in ((rows.subtracted + rows.gain, half), (rows.subtracted, ~half))
    )
    share = first.denominator.sum() / rows.weights.sum()
    first = evolve(first, extra_variance=rows.extra_variance * share**2)
    return two_sample_t_test(first, second, hypothesis)


ci_methods.add("influence", Influence)
