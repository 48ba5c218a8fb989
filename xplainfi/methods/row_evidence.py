"""Collecting one value per feature and test row, for the tests that work on rows."""

import numpy as np
from attrs import frozen

from xplainfi.base.errors import InputError, warn
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.prediction import Prediction
from xplainfi.core.resampling import distinct
from xplainfi.engine.run import Run
from xplainfi.engine.tally import Outcome
from xplainfi.methods.summary import Asked

_MEAN_INSTEAD = dict.fromkeys(["regr.sae", "regr.medae", "regr.maxae"], "regr.mae")


@frozen(eq=False)
class Evidence:
    """The rows that were tested at least once and have a weight above 0.

    Attributes
    ----------
    gain : ndarray of shape (n_features, n_rows)
        The row's difference in score, signed so that larger is more important.
    bottom : ndarray of shape (n_features, n_rows) or (1, n_rows)
        The term of that difference which is subtracted; the denominator of a ratio.
    weights : ndarray of shape (n_rows,)
        The weights for scoring.
    clusters : ndarray of shape (n_rows,) or None
        The row groups.
    strata : ndarray of shape (n_rows,)
        The classes, or all 0.
    sampler_variance : ndarray of shape (n_features,)
        What the sampler's own training rows add to the variance of the weighted sum of `gain`.
    """

    gain: Array
    bottom: Array
    weights: Array
    clusters: Array | None
    strata: Array
    sampler_variance: Array


def _changes(
    outcome: Outcome, baseline: Prediction, own: Array, measure: Measure, first: bool
) -> Array:
    """Return how each row's score changed, in the first repeat or on average."""
    if (output := outcome.output) is None:
        kept = outcome.changes[measure.id]
        return kept.first if first else kept.mean
    output = output.part(slice(1)) if first else output
    return np.asarray((measure.linearised(baseline.outcomes, output) - own).mean(axis=0))


def check_row_tests(run: Run[Outcome], measure: Measure, asked: Asked) -> None:
    """Refuse a measure that the tests cannot answer for, and warn of an unsuitable resampling."""
    if asked.ci_method != "influence" and not measure.is_mean_loss:
        usual = "regr.mse" if run.setup.task.task_type == "regr" else "classif.logloss"
        raise InputError(
            f"ci_method={asked.ci_method!r} tests the mean of row-wise losses, and {measure.id!r} "
            f"is not such a mean. Use the measure {_MEAN_INSTEAD.get(measure.id, usual)!r}."
        )
    if run.reads_neighbours and not run.setup.task.col_roles["group"]:
        raise InputError(
            f"ci_method={asked.ci_method!r} needs independent rows, but the model's prediction for "
            'a row depends on other rows. Give each independent series the role "group", or '
            "compute such features before making the task."
        )
    tested = np.concatenate([each.row_ids for each in run.resample_result.predictions()])
    _warn_about_overlap(run, asked, repeated=np.bincount(tested).max() > 1)


def collect_evidence(
    run: Run[Outcome], measure: Measure, worse_is_post: bool, first: bool
) -> Evidence:
    """Pool the iterations: each row gets its mean over repeats and iterations, or its `first`."""
    task = run.setup.task
    baselines = run.resample_result.predictions()
    rows = distinct(np.concatenate([baseline.row_ids for baseline in baselines]))
    base, change = np.zeros((1, len(rows))), np.zeros((len(run.outcomes[0]), len(rows)))
    times = np.zeros(len(rows))
    for baseline, outcomes in zip(baselines, run.outcomes, strict=True):
        own = measure.linearised(baseline.outcomes, baseline.output)[0]
        at, once = np.unique(np.searchsorted(rows, baseline.row_ids), return_index=True)
        usable = np.isfinite(own[once]) & ~(first & (times[at] > 0))
        at, once = at[usable], once[usable]
        times[at] += 1
        base[0, at] += own[once]
        for total, outcome in zip(change, outcomes, strict=True):
            total[at] += _changes(outcome, baseline, own, measure, first)[once]
    truth = measure.view(task.outcomes(rows))
    weights = np.ones(len(rows)) if truth.weights is None else truth.weights
    keep = (weights > 0) & (times > 0)
    if not keep.any():
        raise InputError(f"{measure.id!r} is undefined on every test set. Use larger test sets.")
    if (times == 0).any():
        warn(f"{measure.id!r} is undefined on some test sets; their rows are left out.")
    base, change = (np.compress(keep, part, axis=1) / times[keep] for part in (base, change))
    if not measure.is_mean_loss:
        base, post = (
            measure.pooled(truth.take(np.flatnonzero(keep)), part) for part in (base, base + change)
        )
        change = post - base
    return Evidence(
        change if worse_is_post else -change,
        base if worse_is_post else base + change,
        weights[keep],
        task.role_codes("group", rows[keep]),
        truth.values[keep] if truth.n_classes else np.zeros(keep.sum(), dtype=int),
        _sampler_variance(run, measure, rows[keep], change, weights[keep], times[keep].mean()),
    )


def _sampler_variance(
    run: Run[Outcome], measure: Measure, rows: Array, change: Array, weights: Array, times: float
) -> Array:
    """Treat the estimate as a two-sample statistic of test rows and donors.

    A unit that is both, as under cross-fitting, counts with the sum of its two effects.
    """
    task, variances = run.setup.task, np.zeros(len(change))
    unit_of = np.zeros(len(task.backend), dtype=np.intp)
    for j, own in enumerate(change):
        found = [row[j].donors[measure.id] for row in run.outcomes if measure.id in row[j].donors]
        if found:
            if not unit_of.any():
                unit_of[task.row_ids] = task.units(task.row_ids)
            as_donor = np.bincount(unit_of, sum(each.totals for each in found)) / times
            deviations = weights * (own - np.average(own, weights=weights))
            as_row = np.bincount(unit_of[rows], deviations, len(as_donor))
            noise = sum(each.noise for each in found) / times**2
            variances[j] = max(0.0, float(as_donor @ (as_donor + 2 * as_row)) - noise)
    return variances


def _warn_about_overlap(run: Run[Outcome], asked: Asked, repeated: bool) -> None:
    resampling = run.setup.resampling
    if repeated:
        warn(
            f"ci_method={asked.ci_method!r} is made for rows that are tested once, but "
            f"{resampling.id!r} tests some several times. Each row counts once, and the level is "
            "only approximate. Use a holdout split."
        )
    elif len(resampling) > 1 and asked.ci_method != "influence":
        warn(
            f"ci_method={asked.ci_method!r} is made for one model and one test set. The "
            f"{len(resampling)} folds are pooled, although their models share training rows, so "
            "the level is only approximate."
        )
