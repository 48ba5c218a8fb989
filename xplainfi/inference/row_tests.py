"""What the `ci_method`s that test rows share: their checks, and the choice of the test."""

import numpy as np
from attrs import evolve

from xplainfi.base.checks import check_choice, check_count
from xplainfi.base.errors import InputError, warn
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.inference.evidence import Evidence, RowGains
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.means import Totals, fisher_test, t_test
from xplainfi.inference.statistics.ranks import sign_test, wilcoxon_test

RANK_TESTS = {"wilcoxon": wilcoxon_test, "binomial": sign_test}
_TESTS = ("t", "wilcoxon", "fisher", "binomial")
_DEFAULT_FLIPS, _MOST_FLIPS = 1999, 10**7
_MEAN_INSTEAD = dict.fromkeys(["regr.sae", "regr.medae", "regr.maxae"], "regr.mae")


def check_test(test: str, n_flips: int | None) -> tuple[str, int]:
    """Return the checked options `test` and `B`."""
    test = check_choice("test", test, _TESTS)
    if n_flips is not None and test != "fisher":
        raise InputError(f"`B` has no effect with test={test!r}; change one of them.")
    if (count := _DEFAULT_FLIPS if n_flips is None else check_count("B", n_flips)) > _MOST_FLIPS:
        raise InputError(f"`B` is {count:,}; the limit is {_MOST_FLIPS:,}. Use fewer sign flips.")
    return test, count


def mean_loss_of(name: str, evidence: Evidence) -> Measure:
    """Return the measure as a mean of row-wise losses, or refuse it."""
    measure = evidence.measure
    if (mean := measure.as_mean()) is None:
        raise InputError(
            f"ci_method={name!r} tests the mean of row-wise losses, and {measure.id!r} is not such "
            f"a mean. Use the measure {_MEAN_INSTEAD.get(measure.id, evidence.usual_loss)!r}."
        )
    return mean


def check_rows(name: str, evidence: Evidence, takes_folds: bool = False) -> None:
    """Refuse rows that depend on each other through the model, and warn of repeated ones.

    `takes_folds` says that the test allows for cross-validation, repeated or not.
    """
    splits = evidence.splits
    if evidence.reads_neighbours and splits.units is None:
        raise InputError(
            f"ci_method={name!r} needs independent rows, but the model's prediction for a row "
            'depends on other rows. Give each independent series the role "group", or compute '
            "such features before making the task."
        )
    if splits.groups is not None and splits.n_tested_units < 2:
        raise InputError(
            f"ci_method={name!r} needs several row groups, but the test set has one. Use "
            'resampling="loo", which leaves out each in turn, with ci_method="auto".'
        )
    if splits.repeats_test_rows and not (takes_folds and splits.are_folds):
        warn(
            f"ci_method={name!r} is made for rows that are tested once, but {splits.id!r} tests "
            "some several times. Each row counts once, and the level is only approximate. Use a "
            "holdout split."
        )


def warn_if_pooled(name: str, evidence: Evidence) -> None:
    """Warn that a test for one model gets the folds of several."""
    if len(evidence.splits) > 1 and not evidence.splits.repeats_test_rows:
        warn(
            f"ci_method={name!r} is made for one model and one test set. The "
            f"{len(evidence.splits)} folds are pooled, although their models share training rows, "
            "so the level is only approximate."
        )


def totals_of(rows: RowGains, evidence: Evidence) -> Totals:
    """Sum the gains by independent unit, for their mean or for a ratio."""
    scale = rows.subtracted if evidence.relation == "ratio" else None
    totals = Totals.of(rows.gain, rows.weights, rows.clusters, scale)
    return evolve(totals, extra_variance=rows.extra_variance, variance_factor=rows.variance_factor)


def mean_gain(rows: RowGains, evidence: Evidence) -> Array:
    """Return the difference, or the ratio, of the two mean losses."""
    return totals_of(rows, evidence).quotient + evidence.null


def row_ratios(rows: RowGains) -> Array:
    """Return the ratio of each row's two losses; it is 1 if they are equal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(rows.gain == 0, 1, 1 + rows.gain / rows.subtracted)


def run_test(
    rows: RowGains, evidence: Evidence, hypothesis: Hypothesis, test: str, n_flips: int = 0
) -> Estimates:
    """Test the rows' gains.

    Tests of means estimate a ratio as that of the two mean losses. Tests on ranks and signs work
    on the logarithms of the rows' own ratios, which are symmetric about 0 if the two are alike.
    """
    ratio = evidence.relation == "ratio"
    if test in RANK_TESTS:
        estimates = _test_ranks(rows, hypothesis, test, ratio, evidence.splits.groups is not None)
    elif test == "fisher":
        flips = stream(evidence.seed, "flips")
        estimates = fisher_test(totals_of(rows, evidence), hypothesis, n_flips, flips)
        estimates = estimates.shifted(evidence.null)
    else:
        estimates = t_test(totals_of(rows, evidence), hypothesis).shifted(evidence.null)
    if np.isnan(estimates.estimate).any():
        cause = 'a loss of 0 under relation="ratio"' if ratio else "an undefined loss"
        warn(f"Some tests are NaN because of {cause}.")
    return estimates


def _test_ranks(
    rows: RowGains, hypothesis: Hypothesis, test: str, ratio: bool, grouped: bool
) -> Estimates:
    grouped = grouped and rows.clusters is not None and rows.clusters.max() + 1 < len(rows.clusters)
    if grouped or np.ptp(rows.weights) > 0:
        raise InputError(
            f"test={test!r} cannot honour {'row groups' if grouped else 'weights'}. "
            'Use test="t" or test="fisher".'
        )
    if not ratio:
        return RANK_TESTS[test](rows.gain, hypothesis)
    with np.errstate(divide="ignore", invalid="ignore"):
        return RANK_TESTS[test](np.log(row_ratios(rows)), hypothesis).mapped(np.exp)
