"""The evaluator for a model that reads neighbouring rows, and the probe that finds such models."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError, ModelError
from xplainfi.base.table import Draws
from xplainfi.base.types import Array
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox

_PROBE_ROWS = 256
#: Predictions that differ by less than this share of their range count as equal. That is generous,
#: because a network's rounding depends on the size of the batch.
_TOLERANCE = 1e-3


class WholeTable(BlackBox):
    """Calls the model with all test rows, in their order, once for each repeat."""

    name = "whole table"
    reads_neighbours = True

    def sets_per_call(self, cells_per_set: int) -> int:
        """Return 1, since nothing is gained from more."""
        return 1

    @cached_property
    def baseline(self) -> Output:
        """The predictions for the rows as they are."""
        rows = np.arange(len(self.table))
        return self._call([self._build([(rows, {}, rows)])])

    def replace(self, draws: Sequence[Draws]) -> list[Output]:
        """Return the predictions under each set of draws."""
        rows = np.arange(len(self.table))
        return [
            Output.join([self._call([self._build([(rows, d.pool, each)])]) for each in d.index])
            for d in draws
        ]


def probe(box: BlackBox, index: pd.Index) -> BlackBox:
    """Return the evaluator that gives a model's own predictions for the user's rows.

    A black box stacks, reorders and repeats rows. The probe does that to a sample of them, and
    sees whether their predictions stay. A model that fails on the sample needs the whole table too.

    Parameters
    ----------
    box : BlackBox
        The model and its rows, without an index.
    index : Index
        The rows' labels in the user's frame.
    """
    index = index if box.model.takes_index else None
    indexed = BlackBox(box.model, box.table, box.kinds, box.batch_size, index)
    n = min(len(box.table), box.batch_size)
    rows = np.random.default_rng(0).integers(n, size=min(_PROBE_ROWS, box.batch_size, max(2, n)))
    box.baseline, expected = indexed.baseline, indexed.baseline.part(rows=rows)
    for candidate in [box] if index is None else [box, indexed]:
        try:
            found = candidate.predict([(rows, {}, rows)])
        except ModelError:
            continue
        if _agree(found, expected):
            return candidate
    first = np.arange(n)
    if not _agree(indexed.predict([(first, {}, first)]), indexed.baseline.part(rows=first)):
        return indexed  # The model is random, and no order of the rows is better than another.
    return WholeTable(box.model, box.table, box.kinds, box.batch_size, index)


def check_unbroken(whole: BlackBox) -> None:
    """Refuse test rows that have lost the neighbours that the model reads.

    A model that reads the other rows but not their order, as for their mean, needs none.
    """
    ids = whole.table.row_ids
    if (np.diff(ids) != 1).sum() <= 0.1 * len(ids):
        return
    rows = np.random.default_rng(0).permutation(len(ids))
    shuffled = whole.part(rows)
    vars(shuffled).pop("baseline", None)
    if not _agree(shuffled.baseline, whole.baseline.part(rows=rows)):
        raise InputError(
            "The model's prediction for a row depends on the rows next to it, but `resampling` "
            "tests on scattered rows. Use splits that keep rows in sequence, such as "
            "TimeSeriesSplit or an unshuffled KFold, or compute such features before making the "
            "task."
        )


def _agree(found: Output, expected: Output) -> bool:
    return all(_equal(found[kind], expected[kind]) for kind in expected.kinds)


def _equal(found: Array, expected: Array) -> bool:
    """Compare up to rounding, which for classes means exactly."""
    if expected.dtype.kind != "f":
        return bool((found == expected).all())
    single = (expected.astype(np.float32) == expected).all()
    rounding = (1e-6 if single else 1e-12) * np.abs(expected).max()
    return bool(np.abs(found - expected).max() <= _TOLERANCE * np.ptp(expected) + rounding)
