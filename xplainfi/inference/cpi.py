"""``ci_method="cpi"``: the conditional predictive impact (Watson and Wright 2021).

Each test row i has the gain d_i = loss(y_i, f(perturbed x_i)) - loss(y_i, f(x_i)), averaged over
the repeats. The default is the t test of mean(d) = 0, with se² = var(d) / n plus the variance that
the sampler's donors add (`xplainfi.inference.donors`). With the default sampler, given all other
features, the tests of means are on the terms of `xplainfi.inference.orthogonal` instead.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from attrs import evolve

from xplainfi.inference.ci_method import (
    TEST_OPTIONS,
    CIMethod,
    ci_methods,
)
from xplainfi.inference.donors import DonorEffects
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.orthogonal import Controls
from xplainfi.inference.row_tests import (
    RANK_TESTS,
    check_rows,
    check_test,
    mean_gain,
    mean_loss_of,
    run_test,
    warn_if_pooled,
)
from xplainfi.inference.rows import LossChanges
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.skewed import with_relative_variance


class CPI(CIMethod):
    """Tests on the loss differences of one model's test rows."""

    families = ("perturbation",)
    recorders = (LossChanges, DonorEffects, Controls)
    options: ClassVar[Mapping[str, Any]] = {**TEST_OPTIONS, "test": "t", "B": None}

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the mean gain as the importance, and the chosen test."""
        test, n_flips = check_test(options["test"], options["B"])
        measure = mean_loss_of("cpi", evidence)
        takes_folds = evidence.has_orthogonal and test == "t"
        check_rows("cpi", evidence, takes_folds)
        if not takes_folds:
            warn_if_pooled("cpi", evidence)
        tested = rows = evidence.by_row(measure)
        if test in RANK_TESTS:  # Averaging draws would break the symmetry that these rely on.
            tested = evidence.by_row(measure, "first")
        elif evidence.has_orthogonal:
            tested = evidence.by_row(measure, "orthogonal")
        estimates = run_test(tested, evidence, hypothesis, test, n_flips)
        if test == "t":  # R's other samplers keep R's interval.
            relative = evidence.sampler_variance(only_knockoffs=True)
            estimates = with_relative_variance(estimates, relative, evidence.null)
        return evolve(estimates, importance=mean_gain(rows, evidence))


ci_methods.add("cpi", CPI)
