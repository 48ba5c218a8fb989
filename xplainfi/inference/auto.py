"""``ci_method="auto"``: an interval and a test that are valid for the computation at hand.

| Splits | Measure | The variance comes from | The interval is for |
|---|---|---|---|
| One | A mean loss | The test rows' gains | The fitted model |
| One | Any other | Halves of the test rows | The fitted model |
| Several, or out of bag | Any | Running everything again on halves of the data | The learner |
| Several, of few row groups | Any | The spread over the groups left out | The learner |

The independent units are the row groups; or else, if the task has an order, stretches of time; or
else the rows. Donors, fitted samplers, reference rows and random orderings add their variances.
"""

from typing import Any

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.errors import InputError, warn
from xplainfi.base.types import Array
from xplainfi.inference.ci_method import CIMethod, ci_methods
from xplainfi.inference.donors import DonorEffects
from xplainfi.inference.evidence import Evidence, Splits
from xplainfi.inference.halves import variance_of_halves
from xplainfi.inference.orthogonal import Controls
from xplainfi.inference.row_tests import mean_gain, totals_of
from xplainfi.inference.rows import LossChanges
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.iterations import corrected_t
from xplainfi.inference.statistics.skewed import Component, combine, skewed_t

#: With fewer row groups, a half has too few to train on some and test on others.
_FEWEST_TO_HALVE = 8
#: A segment's variance borrows so many units' worth from that of the whole.
_BORROWED_UNITS = 4
#: The most extreme row decides these, so no number of rows makes them settle.
_EXTREMES = ("regr.maxae", "max_error", "neg_max_error")


def is_for_learner(splits: Splits) -> bool:
    """Say whether an importance is that of the learner, rather than of one model."""
    return len(splits) > 1 or splits.shares_rows


def needs_halves(splits: Splits) -> bool:
    """Say whether the method has to be run again on halves of the data."""
    return is_for_learner(splits) and (splits.n_units >= _FEWEST_TO_HALVE or len(splits) == 1)


def why_invalid(evidence: Evidence) -> str | None:
    """Return why no interval is valid, and a remedy; None if one is."""
    splits, measure = evidence.splits, evidence.measure
    if measure.id in _EXTREMES:
        return f"a single row decides {measure.id!r}. Use the measure 'regr.mae' or 'regr.rmse'."
    if evidence.reads_neighbours and splits.units is None:
        return (
            "the model's prediction for a row depends on other rows. Give the time the role "
            '"order", or each independent series the role "group".'
        )
    if is_for_learner(splits):
        if len(splits) == 1 and splits.n_units < _FEWEST_TO_HALVE:
            return f'there are only {splits.n_units} row groups. Use resampling="loo".'
        return None
    if splits.n_tested_units < 2:
        return (
            "the test set has only one row or row group. Test on more; with an untrained learner, "
            'resampling="loo" leaves out each in turn.'
        )
    if not all(df >= 1 for _, df in evidence.monte_carlo()):
        return "the error of so few orderings is unknown. Raise `n_permutations` to at least 4."
    if not measure.is_mean_loss and not evidence.has_predictions:
        return (
            f"{measure.id!r} is no mean of row-wise losses, and the predictions were too many to "
            f"keep. Call compute(store_rows=True), or use the measure {evidence.usual_loss!r}."
        )
    return None


def point_estimate(evidence: Evidence) -> Array:
    """Return the orthogonal estimate where there is one, and else the importance."""
    if evidence.has_orthogonal and evidence.measure.is_mean_loss:
        return mean_gain(evidence.by_row(kind="orthogonal"), evidence)
    return evidence.importance


@frozen(eq=False)
class Uncertainty:
    """Estimates by feature, and what makes them uncertain.

    Attributes
    ----------
    estimate : ndarray
        The estimates.
    sampling : Component
        The variance from the choice of the rows.
    deviations : ndarray of shape (n_features, n_pieces)
        What each unit, division or iteration has added to that.
    others : list of Component
        The variances from the method's own random choices.
    procedure : str
        How `sampling` was found.
    """

    estimate: Array
    sampling: Component
    deviations: Array
    others: list[Component]
    procedure: str

    def take(self, features: list[int]) -> "Uncertainty":
        """Return that of the features at some positions."""
        sampling, *others = (
            (variance[features], np.broadcast_to(df, variance.shape)[features])
            for variance, df in (self.sampling, *self.others)
        )
        return Uncertainty(
            self.estimate[features],
            sampling,
            self.deviations[features],
            list(others),
            self.procedure,
        )


class Auto(CIMethod):
    """Chooses the procedure, and names it in the table."""

    recorders = (LossChanges, DonorEffects, Controls)

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the t test, with an interval that leans upwards."""
        for_learner, known = is_for_learner(evidence.splits), uncertainty_of(evidence)
        estimate, (se, df) = known.estimate, combine([known.sampling, *known.others])
        if np.isnan(se[np.isfinite(estimate)]).any():
            warn(
                f"Some intervals are NaN, because {evidence.measure.id!r} is undefined on halves "
                f"of the rows. Use more rows, or the measure {evidence.usual_loss!r}."
            )
        # One model's test is already exact at 0, whereas halves overstate the variance there.
        found = skewed_t(estimate - evidence.null, se, df, hypothesis, downwards=for_learner)
        found = found.shifted(evidence.null)
        models = "these models" if evidence.family in ("refit", "spvim") else "this model"
        notes = {
            "procedure": known.procedure,
            "interval_for": "the learner" if for_learner else models,
        }
        return evolve(found, importance=evidence.importance, notes=notes)


def uncertainty_of(evidence: Evidence) -> Uncertainty:
    """Return the estimates with their variances, or raise an error if no interval is valid."""
    if evidence.splits.tests_seen_rows:
        raise InputError("No interval is valid on rows that the model was trained on.")
    if problem := why_invalid(evidence):
        raise InputError(f"No interval is valid here, because {problem}")
    found = (_of_learner if is_for_learner(evidence.splits) else _of_model)(evidence)
    if evidence.variance_like_whole is None:
        return found
    n_units = evidence.splits.n_tested_units
    return evolve(
        found, sampling=_moderated(found.sampling, evidence.variance_like_whole(), n_units)
    )


def _moderated(own: Component, like_whole: Array, n_units: int) -> Component:
    """Raise a segment's variance towards that which the whole suggests, but never lower it.

    Few rows often lack the rare large losses, and their spread is then far too small. So the whole
    counts as k further units: (df own + k whole) / (df + k), as in Smyth's (2004) moderated t.
    """
    (variance, df), share = own, _BORROWED_UNITS / (_BORROWED_UNITS + n_units - 1)
    return variance + share * np.fmax(like_whole - variance, 0), df


def _from_halves(halves: Array, n_units: int) -> tuple[Component, Array]:
    return variance_of_halves(halves, n_units), (halves[:, 0] - halves[:, 1]).T


def _of_model(evidence: Evidence) -> Uncertainty:
    splits = evidence.splits
    if evidence.measure.is_mean_loss:
        rows = evidence.by_row(kind="orthogonal" if evidence.has_orthogonal else "mean")
        totals = totals_of(rows, evidence)
        (excess, se), deviations = totals.estimate(), totals.residuals
        own: Component = se**2, deviations.shape[1] - 1
        procedure = f"t over test {splits.unit_name}"
    else:
        excess, procedure = (
            evidence.importance - evidence.null,
            f"halves of test {splits.unit_name}",
        )
        own, deviations = _from_halves(evidence.halves_of_test_rows(), splits.n_tested_units)
    others = [(evidence.sampler_variance() * excess**2, np.inf), *evidence.monte_carlo()]
    return Uncertainty(excess + evidence.null, own, deviations, others, procedure)


def _of_learner(evidence: Evidence) -> Uncertainty:
    splits, estimate = evidence.splits, point_estimate(evidence)
    if not needs_halves(splits):
        ratio = float(np.mean(splits.n_test / splits.n_train))
        se = np.asarray(corrected_t(evidence.by_iteration, ratio, Hypothesis()).se)
        own = se**2, min(len(splits), splits.n_units) - 1
        deviations = evidence.by_iteration - evidence.importance[:, None]
        return Uncertainty(
            estimate, own, deviations, [], f"corrected t over {splits.unit_name} left out"
        )
    # Random orderings are as noisy in a half as in the whole, so halves show half their variance.
    orderings = [(variance / 2, df) for variance, df in evidence.monte_carlo()]
    sampling = _from_halves(evidence.halves_of_data(), splits.n_units)
    return Uncertainty(
        estimate, *sampling, orderings, f"refits on halves of the {splits.unit_name}"
    )


ci_methods.add("auto", Auto)
