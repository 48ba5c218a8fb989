"""The tests behind ``ci_method="cpi"``, ``"lei"`` and ``"influence"``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from attrs import evolve

from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError, warn
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.core.resampling import deal
from xplainfi.inference.estimates import Estimates
from xplainfi.inference.means import Totals, fisher_test, t_test, two_sample_t_test
from xplainfi.inference.ranks import sign_test, wilcoxon_test
from xplainfi.methods.row_evidence import Evidence
from xplainfi.methods.summary import Asked


def infer_from_rows(
    collect: Callable[[bool], Evidence], asked: Asked, relation: str, seed: int
) -> tuple[Array, Estimates]:
    """Return each feature's importance and its test.

    Tests of means estimate a ratio as that of the two mean losses. Tests on ranks and signs work
    on the logarithms of the rows' own ratios, which are symmetric about 0 if the two are alike.
    """
    evidence, ratio = collect(False), relation == "ratio"
    scale = evidence.bottom if ratio else None
    totals = Totals.of(evidence.gain, evidence.weights, evidence.clusters, scale)
    totals = evolve(totals, extra_variance=evidence.sampler_variance)
    if asked.test in ("wilcoxon", "binomial"):
        # Averaging draws would break the symmetry that these tests rely on.
        estimates = _test_ranks(
            collect(True) if asked.ci_method == "cpi" else evidence, asked, ratio
        )
    else:
        if asked.test == "fisher":
            estimates = fisher_test(totals, asked.question, asked.n_flips, stream(seed, "flips"))
        else:
            estimates = t_test(totals, asked.question)
        estimates = estimates.mapped(lambda x: x + ratio)
    if asked.ci_method == "influence":
        estimates = _with_split_test(estimates, evidence, asked, seed)
    if np.isnan(estimates.estimate).any():
        cause = 'a loss of 0 under relation="ratio"' if ratio else "an undefined loss"
        warn(f"Some tests are NaN because of {cause}.")
    if asked.ci_method != "lei":
        return totals.estimate()[0] + ratio, estimates
    values = _ratios(evidence) if ratio else evidence.gain
    return _aggregate(values, evidence.weights, asked.aggregator), estimates


def _ratios(evidence: Evidence) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(evidence.gain == 0, 1, 1 + evidence.gain / evidence.bottom)


def _test_ranks(evidence: Evidence, asked: Asked, ratio: bool) -> Estimates:
    clusters = evidence.clusters
    grouped = clusters is not None and clusters.max() + 1 < len(clusters)
    if grouped or np.ptp(evidence.weights) > 0:
        raise InputError(
            f"test={asked.test!r} cannot honour {'row groups' if grouped else 'weights'}. "
            'Use test="t" or test="fisher".'
        )
    test = wilcoxon_test if asked.test == "wilcoxon" else sign_test
    if not ratio:
        return test(evidence.gain, asked.question)
    with np.errstate(divide="ignore", invalid="ignore"):
        return test(np.log(_ratios(evidence)), asked.question).mapped(np.exp)


def _with_split_test(
    estimates: Estimates, evidence: Evidence, asked: Asked, seed: int
) -> Estimates:
    """Test for zero importance with the two models scored on separate halves of the rows.

    If a feature does not matter, the paired differences vanish and a test on them is not valid
    (Williamson et al. 2023).
    """
    rng, clusters = stream(seed, "halves"), evidence.clusters
    if clusters is None:
        half = deal(np.arange(len(evidence.weights)), 2, rng, evidence.strata) == 0
    else:
        half = deal(clusters, 2, rng) == 0
    first, second = (
        Totals.of(
            values[:, rows], evidence.weights[rows], None if clusters is None else clusters[rows]
        )
        for values, rows in ((evidence.bottom + evidence.gain, half), (evidence.bottom, ~half))
    )
    first = evolve(
        first,
        extra_variance=evidence.sampler_variance
        * (first.bottom.sum() / evidence.weights.sum()) ** 2,
    )
    test = two_sample_t_test(first, second, asked.question)
    return evolve(estimates, statistic=test.statistic, p_value=test.p_value)


def _aggregate(values: Array, weights: Array, aggregator: Any) -> Array:
    name = {None: "median", np.median: "median", np.mean: "mean"}.get(aggregator, aggregator)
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
