"""Variants of SAGE's mean predictions, which show what one split's interval has to add.

The means depend on which reference rows were drawn, or on how a sampler was fitted. More test rows
do not reduce that error.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Self

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.table import Table
from xplainfi.base.threads import spans
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.resampling import assign_folds, members
from xplainfi.core.truth import Output, Truth
from xplainfi.engine.coalition import Coalition
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.fold import Fold

_PARTS, _SHIFTS = 4, 8
#: Parts of the reference rows are tried on one test row in 24, and on at least 48.
_ROWS_PER_PROBE, _FEWEST_PROBED = 24, 48
#: Shifted predictions are kept for at most so many test rows.
_MOST_KEPT = 512


@frozen(eq=False)
class Variants:
    """The scores of several variants of the predictions.

    Attributes
    ----------
    scores : ndarray of shape (n_measures, n_variants)
        The scores.
    share : float
        The share of the test rows that they are for.
    rows : ndarray
        The positions of some test rows.
    output : Output or None
        The predictions by variant for these rows, if rows are stored.
    """

    scores: Array
    share: float
    rows: Array
    output: Output | None

    def for_rows(
        self, rows: Array, truth: Truth, measures: Sequence[Measure], numbers: list[int]
    ) -> Self:
        """Score some of a fold's measures within a segment; `truth` is for all test rows.

        If the segment has too few of the kept rows for that, the scores of the whole stand in.
        """
        inside = np.flatnonzero(np.isin(self.rows, rows))
        if self.output is not None and len(inside):
            seen, output = truth.take(self.rows[inside]), self.output.part(rows=inside)
            scores = np.array([measures[k].scores(seen, output) for k in numbers])
            if np.isfinite(scores).all():
                return evolve(self, scores=scores, share=len(inside) / len(rows), output=None)
        return evolve(self, scores=self.scores[numbers], output=None)


@frozen(eq=False)
class ByReference(Variants):
    """The coalitions of one `order` and its reverse, with disjoint parts of the reference rows."""

    order: Array

    def shapley_values(self, number: int) -> Array:
        """Return a measure's rough Shapley values, by part and player."""
        gains = np.diff(self.scores[number].reshape(-1, 2, len(self.order) + 1))
        return np.asarray((gains[:, 0] + gains[:, 1, ::-1])[:, np.argsort(self.order)] / 2)


def by_reference(
    fold: Fold,
    reference: Table,
    n_players: int,
    absent_features: Callable[[list[Coalition]], Array],
    at_once: Callable[[int], int],
) -> ByReference | None:
    """Try independent parts of the reference rows on a few test rows; None if they are too few.

    `at_once` says how many coalitions can be evaluated together on so many rows.
    """
    units = fold.setup.task.independent_units(reference.row_ids)
    if len(reference) < 2 * _PARTS or not units.any():
        return None
    rng, n = fold.stream("probe"), len(fold.table)
    rows = np.sort(rng.permutation(n)[: max(_FEWEST_PROBED, n // _ROWS_PER_PROBE)])
    order = rng.permutation(n_players)
    evaluator, truth = fold.evaluator.part(rows), fold.truth.take(rows)
    chains = [
        Coalition.without(each[k:]) for each in (order, order[::-1]) for k in range(n_players + 1)
    ]
    parts = map(reference.take, members(assign_folds(units, _PARTS, rng)))
    scores, outputs = [], []
    for part, span in product(parts, spans(len(chains), at_once(len(rows)))):
        means = evaluator.marginalise(Coalitions(absent_features(chains[span]), part))
        output = fold.model.from_averages(means)
        scores.append([measure.scores(truth, output) for measure in fold.setup.measures])
        if fold.setup.store_rows:
            outputs.append(output)
    kept = Output.join(outputs) if outputs else None
    return ByReference(np.hstack(scores), len(rows) / n, rows, kept, order)


def shifted(fold: Fold, means: Array, n_learned: int) -> list[Variants]:
    """Move each coalition's mean predictions by errors that a sampler's fit may have.

    A sampler that has learned from k rows misses a mean prediction by about the draws' spread over
    √k. Such errors are made up from the rows' own deviations, with a random sign for each
    independent unit.
    """
    own, n = fold.model.averageable(fold.baseline), means.shape[1]
    deviations = own - means
    deviations -= deviations.mean(axis=1, keepdims=True)
    rng, units = fold.stream("shifts"), fold.setup.task.independent_units(fold.test_rows)
    signs = rng.choice([-1.0, 1.0], (_SHIFTS, units.max() + 1))[:, units]
    errors = signs @ deviations / np.sqrt(n * n_learned)
    rows = np.sort(rng.permutation(n)[:_MOST_KEPT])
    low, high = np.minimum(own.min(), means.min()), np.maximum(own.max(), means.max())
    found = []
    for mean, own_errors in zip(means, errors, strict=True):
        output = fold.model.from_averages((mean + own_errors[:, None]).clip(low, high))
        kept = output.part(rows=rows) if fold.setup.store_rows else None
        found.append(Variants(fold.scores(output), 1.0, rows, kept))
    return found
