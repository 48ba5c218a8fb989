"""How each test row's loss changes: recorded per iteration, and pooled over the iterations."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from xplainfi.base.errors import InputError, warn
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Truth
from xplainfi.engine.blocks import RowBlock
from xplainfi.engine.recorder import Batch, Recorder, Sizes, zeros
from xplainfi.engine.recording import Record
from xplainfi.engine.run import Baseline
from xplainfi.inference.donors import DonorEffects, donor_variance
from xplainfi.inference.evidence import RowGains, Splits
from xplainfi.inference.orthogonal import Controls, control_weight, cross_validation_factor


class LossChanges(Recorder):
    """Keeps how each row's loss differs from the baseline's.

    Attributes
    ----------
    first, mean : ndarray of shape (n_rows,)
        In the first repeat, and on average.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.first = zeros(sizes.n_rows, sizes.saves_memory)
        self.mean = self.first if sizes.n_repeats == 1 else self.first.copy()

    def add(self, batch: Batch) -> None:
        """Take in a batch."""
        rows = batch.block.rows if batch.block.is_part else slice(None)
        if self.mean is not self.first:
            self.mean[rows] += batch.changes.sum(axis=0) / self.sizes.n_repeats
        if not batch.repeats.start:
            self.first[rows] = batch.changes[0]

    def spread_of(self, rows: Array) -> float:
        """Return how much some rows' changes vary, over how much all do.

        Of their standard deviations between rows and between repeats, the larger ratio counts.
        """
        both = self.mean, self.first - self.mean
        return max(float(each[rows].std() / (each.std() or 1)) for each in both)

    def for_rows(self, rows: Array) -> "LossChanges":
        """Return the changes of some rows."""
        twin = copy(self)
        twin.first, twin.mean = self.first[rows], self.mean[rows]
        return twin


class InfluenceChanges(LossChanges):
    """Keeps the same for a score that is no mean, with the row's influence in place of a loss."""

    @classmethod
    def takes(cls, measure: Measure) -> bool:
        """Say whether a measure has an influence function, but no losses to stand for it."""
        return measure.has_influence and not measure.is_mean_loss


def pool_rows(
    baselines: Sequence[Baseline],
    records: Sequence[Sequence[Record]],
    splits: Splits,
    measure: Measure,
    wanted: str = "mean",
) -> RowGains:
    """Give each tested row its change; `wanted` is the `kind` of `Evidence.by_row`.

    The result's `gain` is the change from the baseline, and `subtracted` is the baseline's value.
    """
    truth, row_ids = Truth.join([b.truth for b in baselines]), [b.row_ids for b in baselines]
    where = np.full(max(ids.max() for ids in row_ids) + 1, -1)
    where[np.concatenate(row_ids)] = np.arange(len(truth))
    rows = np.flatnonzero(where >= 0)
    truth, kind = measure.view(truth.take(where[rows])), LossChanges
    if not measure.is_mean_loss:
        kind = InfluenceChanges
    before, change = np.zeros((1, len(rows))), np.zeros((len(records[0]), len(rows)))
    times, first_repeat = np.zeros(len(rows)), wanted == "first"
    by_feature = list(zip(*records, strict=True))
    controls = [
        [r.recorded(Controls, measure) for r in own] for own in by_feature if wanted == "orthogonal"
    ]
    control_weights = np.array([control_weight(own) for own in controls] or [0.0] * len(change))
    for i, (baseline, by_item) in enumerate(zip(baselines, records, strict=True)):
        own = measure.linearised(baseline.truth, baseline.output)[0]
        at, once = np.unique(np.searchsorted(rows, baseline.row_ids), return_index=True)
        usable = np.isfinite(own[once]) & ~(first_repeat & (times[at] > 0))
        at, once = at[usable], once[usable]
        times[at] += 1
        before[0, at] += own[once]
        for total, record in zip(change, by_item, strict=True):
            recorded = record.recorded(kind, measure)
            total[at] += (recorded.first if first_repeat else recorded.mean)[once]
        for total, own_controls, weight in zip(change, controls, control_weights, strict=False):
            if (control := own_controls[i].mean) is not None:
                total[at] -= weight * control[once]
    weights = np.ones(len(rows)) if truth.weights is None else truth.weights
    keep = np.flatnonzero((weights > 0) & (times > 0))
    if not len(keep):
        raise InputError(f"{measure.id!r} is undefined on every test set. Use larger test sets.")
    if (times == 0).any():
        warn(f"{measure.id!r} is undefined on some test sets; their rows are left out.")
    rows, truth, weights, times = rows[keep], truth.take(keep), weights[keep], times[keep]
    before, change = (part.take(keep, axis=1) / times for part in (before, change))
    if not measure.is_mean_loss:
        before, after = (measure.pooled(truth, part) for part in (before, before + change))
        change = after - before
    variance = np.zeros(len(change))
    for j, of_item in enumerate(by_feature):
        if control_weights[j] < 1 and any(record.has_donors for record in of_item):
            effects = [record.recorded(DonorEffects, measure) for record in of_item]
            variance[j] = donor_variance(
                effects, rows, change[j], weights, splits.units, times.mean()
            )
    # The donors move the control as they do the change, so their effects cancel with it.
    variance *= (1 - control_weights) ** 2
    factor: Array | float = 1.0
    if controls and splits.shares_rows:
        factor = cross_validation_factor(np.array([own[0].n_coefficients for own in by_feature]))
    return RowGains(change, before, weights, splits.clusters(rows), variance, factor)


def record_for_rows(
    record: Record, baseline: Baseline, rows: Array, measures: Sequence[Measure]
) -> Record:
    """Return what an item's record would be for the test rows at some positions."""
    block = RowBlock(baseline.truth, baseline.output, rows)
    if record.store is not None:
        store = record.store.for_rows(rows)
        scores = [measure.scores(block.truth, store.output) for measure in measures]
        return record.for_rows(block, np.array(scores), store, {})
    scores = []
    recorders: dict[tuple[type[Recorder], str], Recorder] = {}
    for measure in measures:
        if not measure.is_mean_loss:
            raise not_stored_error()
        changes = record.recorded(LossChanges, measure)
        recorders[LossChanges, measure.id] = changes.for_rows(rows)
        if record.has_donors:
            effects, spread = record.recorded(DonorEffects, measure), changes.spread_of(rows)
            recorders[DonorEffects, measure.id] = effects.for_rows(rows, spread)
        # Only the mean over the repeats is known.
        after = block.baseline_losses(measure) + changes.mean[rows]
        scores.append(measure.view(block.truth).mean(after).repeat(record.scores.shape[1]))
    return record.for_rows(block, np.array(scores), None, recorders)


def not_stored_error() -> InputError:
    """Return the error for segments whose predictions have not been kept."""
    return InputError(
        "`by` needs the predictions, which were too many to keep. Call compute(store_rows=True)."
    )
