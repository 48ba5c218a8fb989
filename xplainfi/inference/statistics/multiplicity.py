"""Adjusting p-values for the number of tests, under the names of R's `p.adjust`."""

import numpy as np

from xplainfi.base.types import Array

ADJUSTMENTS = {
    "none": None,
    "holm": "holm",
    "hochberg": "simes-hochberg",
    "hommel": "hommel",
    "bonferroni": "bonferroni",
    "BH": "fdr_bh",
    "BY": "fdr_by",
    "fdr": "fdr_bh",
}


def adjust_p_values(p_values: Array, method: str) -> Array:
    """Return adjusted p-values. Missing ones stay missing and are not counted."""
    adjusted, known = np.array(p_values, dtype=float), ~np.isnan(p_values)
    if ADJUSTMENTS[method] is not None and known.any():
        from statsmodels.stats.multitest import multipletests

        adjusted[known] = multipletests(adjusted[known], method=ADJUSTMENTS[method])[1]
    return adjusted
