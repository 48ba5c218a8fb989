"""What is kept of one coalition in one iteration."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.task import Task
from xplainfi.core.truth import Output, Truth
from xplainfi.engine.variants import ByReference, Variants

_MOST_BATCHES = 40


@frozen(eq=False)
class Value:
    """A coalition's scores, and what the interval for one model needs.

    Attributes
    ----------
    scores : ndarray of shape (n_measures,)
        The scores.
    by_batch : ndarray of shape (n_measures, n_batches) or None
        For a mean loss, what each of the `batches` of test rows adds to the score.
    shifted : Variants or None
        With a sampler, the scores if the predictions were off by some errors that its fit may have.
    by_reference : ByReference or None
        Only with the empty coalition: how the Shapley values vary with the reference rows.
    output : Output or None
        The averaged predictions, if they are stored and some measure is no mean loss.
    losses : ndarray of shape (n_measures, n_rows) or None
        If rows are stored, their losses; 0 for a measure that is no mean of these.
    """

    scores: Array
    by_batch: Array | None = None
    shifted: Variants | None = None
    by_reference: ByReference | None = None
    output: Output | None = None
    losses: Array | None = None


def scores_of(values: Sequence[Value]) -> Array:
    """Return the scores by coalition and measure."""
    return np.array([value.scores for value in values])


def sums_by_batch(losses: Array, measures: Sequence[Measure], truth: Truth, batch: Array) -> Array:
    """Return what each batch of rows adds to the mean of losses by coalition, measure and row."""
    members, sums = np.eye(batch.max() + 1)[batch], []
    for own, seen in zip(losses.swapaxes(0, 1), (m.view(truth) for m in measures), strict=True):
        weighted = (
            own if seen.weights is None else np.where(seen.weights > 0, own * seen.weights, 0)
        )
        sums.append(weighted @ members / seen.weight)
    return np.stack(sums, axis=1)


def batches(task: Task, rows: Array) -> Array:
    """Deal the independent units among some rows into a few batches, and return each row's."""
    units = task.independent_units(rows)
    return np.asarray((stream(0, "batches").permutation(units.max() + 1) % _MOST_BATCHES)[units])
