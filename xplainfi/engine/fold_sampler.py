"""A sampler on one resampling iteration: fitted so that no test row helps to draw for itself."""

from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.columns import column_values, join_columns
from xplainfi.base.errors import InputError
from xplainfi.base.seeds import derive_seed, stream
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.model import cast_columns, differ
from xplainfi.engine.fold import Fold
from xplainfi.samplers.sampler import Common, FeatureSampler, Request

_CROSS_FITTING_FOLDS = 5


def sampler_of_kind(
    sampler: Any, kinds: tuple[type[FeatureSampler], ...], method: str
) -> FeatureSampler:
    """Return a copy of a sampler, if it is of a kind that a method can use."""
    if not isinstance(sampler, kinds):
        got = (
            f"the class {sampler.__name__}; call it with the task"
            if isinstance(sampler, type)
            else type(sampler).__name__
        )
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"`sampler` must be a {wanted} for {method}, got {got}.")
    return sampler.clone()


@frozen(eq=False)
class _Part:
    sampler: FeatureSampler
    positions: Array
    table: Table
    row_ids: Array | None


class FoldSampler:
    """Draws for the test rows of a fold.

    A copy of the sampler learns from the training rows. If there are none, or they overlap the
    test rows, it is cross-fitted over the test rows. A sampler of another task is used as it is.

    Parameters
    ----------
    sampler : FeatureSampler
        The user's sampler.
    refit : bool
        False uses it as it is in any case.
    fold : Fold
        The iteration.
    """

    def __init__(self, sampler: FeatureSampler, refit: bool, fold: Fold) -> None:
        task, test = fold.setup.task, fold.test_rows
        self._table, self._block = fold.table, range(0)
        self._seed = seed = derive_seed(fold.setup.seed, "sampler", fold.iteration)
        everything = np.arange(len(test))
        if not sampler.learns:
            self.parts = [_Part(sampler, everything, fold.table, None)]
            return
        shared = sampler.task.backend.fingerprint == task.backend.fingerprint
        if not (refit and shared and np.array_equal(sampler.rows, task.row_ids)):
            as_it_is = sampler.seeded(derive_seed(fold.setup.seed, "sampler"))
            self.parts = [_Part(as_it_is, everything, fold.table, test if shared else None)]
            return
        train = np.unique(fold.train_rows)
        if len(train) and not np.isin(test, train).any():
            self.parts = [_Part(sampler.refitted(task, train, seed), everything, fold.table, test)]
            return
        units = task.units(test)
        if units.max() < 2:
            raise InputError(
                "The sampler has no training rows, and too few test rows or groups to be "
                "cross-fitted. Pass a sampler that was built on the model's training data."
            )
        folds = (stream(seed).permutation(units.max() + 1) % _CROSS_FITTING_FOLDS)[units]
        self.parts = []
        for number in np.unique(folds):
            inside = np.flatnonzero(folds == number)
            fitted = sampler.refitted(task, np.unique(test[folds != number]), seed + number)
            self.parts.append(_Part(fitted, inside, fold.table.take(inside), test[inside]))

    def draw(
        self, features: list[Name], given: list[Name], block: range, rng: np.random.Generator
    ) -> Draws:
        """Draw a block of repeats for all test rows; a feature that is given keeps its values."""
        n_repeats = len(block)
        if block != self._block:
            seeds = (derive_seed(self._seed, "common", block, k) for k in range(len(self.parts)))
            self._block, self._common = block, [Common(seed) for seed in seeds]
        features = [name for name in features if name not in given]
        if not features:
            return Draws({}, np.zeros((n_repeats, len(self._table)), dtype=np.intp))
        pieces = [
            part.sampler.draw(
                Request(features, given, part.table, part.row_ids, n_repeats, rng, common)
            )
            for part, common in zip(self.parts, self._common, strict=True)
        ]
        index = pieces[0].index
        if len(pieces) > 1:
            index, offset = np.empty((n_repeats, len(self._table)), dtype=np.intp), 0
            for part, piece in zip(self.parts, pieces, strict=True):
                index[:, part.positions] = piece.index + offset
                offset += piece.pool_size
        pool = {
            name: [self._typed(name, piece.pool[name]) for piece in pieces] for name in features
        }
        return Draws({name: join_columns(parts) for name, parts in pool.items()}, index)

    def _typed(self, name: Name, values: Column) -> Column:
        """Return drawn values in the dtype that the model gets the column in."""
        dtype = self._table[name].dtype
        if not differ(values.dtype, dtype):
            return values
        drawn = pd.Series(values)
        problem = InputError(
            f"The sampler drew values of {name!r} that do not fit the task's dtype, {dtype}. Give "
            "the column the same dtype and levels in the sampler's task and in the method's."
        )
        try:
            typed = cast_columns(drawn.to_frame(0), {0: dtype})[0]
        except (TypeError, ValueError):
            raise problem from None
        truncated = dtype.kind in "iu" and drawn.dtype.kind == "f" and (drawn % 1 > 0).any()
        if truncated or typed.isna().sum() > drawn.isna().sum():
            raise problem
        return column_values(typed)
