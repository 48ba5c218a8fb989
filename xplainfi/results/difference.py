"""The difference between two results, with its interval.

Its variance is V_a + V_b - 2 r √(V_a V_b), plus what each method's own random choices add. Each V
is that of ``ci_method="auto"``. If both rest on the same rows, r is the correlation of the two
estimates: over these rows, or over the same halves of them. Otherwise it is 0.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.base.types import Array, Name
from xplainfi.inference.auto import Uncertainty, uncertainty_of
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.statistics.estimates import student
from xplainfi.inference.statistics.multiplicity import adjust_p_values
from xplainfi.inference.statistics.skewed import Component, combine
from xplainfi.results.table import hypothesis_of


def _correlation(a: Array, b: Array) -> Array:
    """Correlate deviations, by feature and unit, about 0; a unit that either lacks is left out."""
    known = np.isfinite(a) & np.isfinite(b)
    a, b = np.where(known, a, 0), np.where(known, b, 0)
    scale = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
    return np.asarray((a * b).sum(axis=1) / np.where(scale > 0, scale, 1))


def _paired(a: Uncertainty, b: Uncertainty) -> Component:
    (first, df), (second, other_df) = a.sampling, b.sampling
    shared = _correlation(a.deviations, b.deviations) * np.sqrt(first * second)
    variance = first + second - 2 * shared
    return np.where(variance < 1e-12 * shared, 0, variance), np.minimum(df, other_df)


def difference_table(
    features: Sequence[Sequence[Name]],
    evidence: Sequence[Evidence],
    options: Mapping[str, Any],
) -> pd.DataFrame:
    """Return the first result's importances less the second's, for the features of both."""
    places = [{name: j for j, name in enumerate(own)} for own in features]
    if not (shared := [name for name in places[0] if name in places[1]]):
        raise InputError("The two results have no feature or group of the same name.")
    a, b = (
        uncertainty_of(each).take([at[name] for name in shared])
        for each, at in zip(evidence, places, strict=True)
    )
    paired = (
        evidence[0].rows_digest() == evidence[1].rows_digest()
        and a.procedure == b.procedure
        and a.deviations.shape == b.deviations.shape
        # SAGE has its rows in batches.
        and (evidence[0].family == "sage") == (evidence[1].family == "sage")
    )
    sampling = [_paired(a, b)] if paired else [a.sampling, b.sampling]
    hypothesis = hypothesis_of(options, len(shared))
    found = student(
        a.estimate - b.estimate, *combine([*sampling, *a.others, *b.others]), hypothesis
    )
    return pd.DataFrame(
        {
            "feature": shared,
            "a": a.estimate,
            "b": b.estimate,
            "difference": found.estimate,
            "se": found.se,
            "statistic": found.statistic,
            "p_value": adjust_p_values(np.asarray(found.p_value), options["p_adjust"]),
            "conf_lower": found.lower,
            "conf_upper": found.upper,
            "paired": paired,
        }
    )
