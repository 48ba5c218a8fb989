"""What is kept of one coalition in one iteration."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.core.task import Task
from xplainfi.core.truth import Output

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
    shifted : ndarray of shape (n_measures, n_shifts) or None
        With a sampler, the scores if the predictions were off by some errors that its fit may have.
    by_reference : ndarray of shape (n_measures, n_parts, n_players) or None
        Only with the empty coalition: rough Shapley values of the scores, on a few test rows, with
        each of some disjoint parts of the reference rows.
    output : Output or None
        The averaged predictions, if they are stored.
    """

    scores: Array
    by_batch: Array | None = None
    shifted: Array | None = None
    output: Output | None = None
    by_reference: Array | None = None


def scores_of(values: Sequence[Value]) -> Array:
    """Return the scores by coalition and measure."""
    return np.array([value.scores for value in values])


def n_probed(n_rows: int) -> int:
    """Return how many of so many test rows `by_reference` is for."""
    return min(n_rows, max(48, n_rows // 24))


def batches(task: Task, rows: Array) -> Array:
    """Deal the independent units among some rows into a few batches, and return each row's."""
    units = task.independent_units(rows)
    return np.asarray((stream(0, "batches").permutation(units.max() + 1) % _MOST_BATCHES)[units])
