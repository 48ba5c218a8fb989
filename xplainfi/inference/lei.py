"""``ci_method="lei"``: tests on the loss differences of two fitted models (Lei et al. 2018).

Each test row i has the gain d_i = loss(y_i, f_without(x_i)) - loss(y_i, f(x_i)). The importance is
their median, and the default test is Wilcoxon's, of their symmetry about 0.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from attrs import evolve

from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.inference.ci_method import (
    TEST_OPTIONS,
    CIMethod,
    ci_methods,
)
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.row_tests import (
    check_rows,
    check_test,
    mean_loss_of,
    row_ratios,
    run_test,
    warn_if_pooled,
)
from xplainfi.inference.rows import LossChanges
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis


class Lei(CIMethod):
    """Tests on the loss differences of the test rows."""

    families = ("refit",)
    recorders = (LossChanges,)
    options: ClassVar[Mapping[str, Any]] = {
        **TEST_OPTIONS,
        "test": "wilcoxon",
        "B": None,
        "aggregator": "median",
    }

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the aggregated gains as the importance, and the chosen test."""
        test, n_flips = check_test(options["test"], options["B"])
        measure = mean_loss_of("lei", evidence)
        check_rows("lei", evidence)
        warn_if_pooled("lei", evidence)
        rows = evidence.by_row(measure)
        estimates = run_test(rows, evidence, hypothesis, test, n_flips)
        values = row_ratios(rows) if evidence.relation == "ratio" else rows.gain
        return evolve(estimates, importance=_aggregate(values, rows.weights, options["aggregator"]))


def _aggregate(values: Array, weights: Array, aggregator: Any) -> Array:
    name = {np.median: "median", np.mean: "mean"}.get(aggregator, aggregator)
    weighted = np.ptp(weights) > 0
    if callable(name):
        if weighted:
            raise InputError('With weights, `aggregator` must be "median" or "mean".')
        return np.array([float(name(row)) for row in values])
    if check_choice("aggregator", name, ("median", "mean")) == "mean":
        return np.asarray(np.average(values, axis=1, weights=weights))
    if weighted:
        return np.asarray(np.quantile(values, 0.5, axis=1, weights=weights, method="inverted_cdf"))
    return np.asarray(np.median(values, axis=1))


ci_methods.add("lei", Lei)
