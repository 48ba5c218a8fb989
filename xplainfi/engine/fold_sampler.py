"""A sampler on one resampling iteration: fitted so that no test row helps to draw for itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from xplainfi.base.casting import conform
from xplainfi.base.columns import join_columns
from xplainfi.base.errors import InputError
from xplainfi.base.seeds import derive_seed, stream
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Array, Name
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
    coupled : bool
        As in `Request`.
    """

    def __init__(
        self, sampler: FeatureSampler, refit: bool, fold: Fold, coupled: bool = False
    ) -> None:
        task, test = fold.setup.task, fold.test_rows
        self._table, self._block, self._coupled = fold.table, range(0), coupled
        self._seed = seed = derive_seed(fold.setup.seed, "sampler", fold.iteration)
        if not sampler.learns:
            self.parts = [_Part(sampler, fold.table, None)]
            return
        shared = sampler.task.backend.fingerprint == task.backend.fingerprint
        if not (refit and shared and np.array_equal(sampler.rows, task.row_ids)):
            as_it_is = sampler.seeded(derive_seed(fold.setup.seed, "sampler"))
            self.parts = [_Part(as_it_is, fold.table, test if shared else None)]
            return
        train = np.unique(fold.train_rows)
        if len(train) and not np.isin(test, train).any():
            self.parts = [_Part(sampler.refitted(task, train, seed), fold.table, test)]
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
            self.parts.append(_Part(fitted, fold.table.take(inside), test[inside]))
        self._order = np.argsort(np.argsort(folds, kind="stable"))

    def draw(
        self, features: list[Name], given: list[Name], block: range, rng: np.random.Generator
    ) -> Draws:
        """Draw a block of repeats for all test rows; a feature that is given keeps its values."""
        shape, fixed = (len(block), len(self._table)), set(given)
        if not (features := [name for name in features if name not in fixed]):
            return Draws({}, np.zeros(shape, dtype=np.intp))
        if block != self._block:
            seeds = (derive_seed(self._seed, "common", block, k) for k in range(len(self.parts)))
            self._block, self._common = block, [Common(seed) for seed in seeds]
        pieces = [
            part.sampler.draw(
                Request(
                    features,
                    given,
                    part.table,
                    part.row_ids,
                    len(block),
                    rng,
                    common,
                    self._coupled,
                )
            )
            for part, common in zip(self.parts, self._common, strict=True)
        ]
        pool = {
            name: join_columns(
                conform(name, piece.pool[name], self._table.dtypes[name]) for piece in pieces
            )
            for name in features
        }
        offsets = np.cumsum([0] + [piece.pool_size for piece in pieces])
        shifted = [
            p.index + start if start else p.index for p, start in zip(pieces, offsets, strict=False)
        ]
        # Ids of another task's rows mean nothing here, and coalitions make no use of any.
        ours = self.parts[0].row_ids is not None and not self._coupled
        donors = zip(*(piece.donors for piece in pieces), strict=False) if ours else ()
        return Draws(pool, self._joined(shifted), tuple(map(self._joined, donors)))

    def _joined(self, arrays: Sequence[Array]) -> Array:
        """Put the parts' arrays, by repeat and row, in the order of the test rows."""
        return arrays[0] if len(arrays) == 1 else np.hstack(arrays).take(self._order, axis=1)
