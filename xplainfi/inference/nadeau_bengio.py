"""``ci_method="nadeau_bengio"``: the t test over iterations, corrected for their shared rows.

With J iterations whose importances have the variance s², se² = s² (1 / J + n_test / n_train), on
J - 1 degrees of freedom (Nadeau and Bengio 2003).
"""

from typing import Any

import numpy as np
from attrs import evolve

from xplainfi.base.errors import warn
from xplainfi.inference.ci_method import (
    CIMethod,
    ci_methods,
    warn_if_one_iteration,
)
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.iterations import corrected_t

#: R's xplainfi takes this for n_test / n_train in a bootstrap.
_BOOTSTRAP_RATIO = 0.632
_FEWEST_ITERATIONS = 10


class NadeauBengio(CIMethod):
    """The corrected t test."""

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the t test."""
        splits, ratio = evidence.splits, 0.0
        warn_if_one_iteration("nadeau_bengio", evidence)
        if len(splits) > 1:
            if splits.are_folds or len(splits) < _FEWEST_ITERATIONS:
                warn(
                    f"The Nadeau-Bengio correction is made for at least {_FEWEST_ITERATIONS} "
                    "iterations of subsampling or the bootstrap, but the resampling is "
                    f"{splits.id!r} with {len(splits)}."
                )
            if evidence.family == "perturbation":
                warn(
                    "The Nadeau-Bengio interval misses how the model varies between data sets, "
                    'and is too narrow for a perturbation method. Use ci_method="auto".'
                )
            sizes = float(np.mean(splits.n_test / splits.n_train))
            ratio = _BOOTSTRAP_RATIO if splits.bootstrapped else sizes
        tested = corrected_t(evidence.by_iteration - evidence.null, ratio, hypothesis)
        return evolve(tested.shifted(evidence.null), estimate=evidence.importance)


ci_methods.add("nadeau_bengio", NadeauBengio)
