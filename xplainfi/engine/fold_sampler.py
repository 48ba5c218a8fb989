"""A sampler on one resampling iteration: fitted so that no test row helps to draw for itself."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import cast

import numpy as np
from attrs import frozen

from xplainfi.base.casting import conform
from xplainfi.base.columns import join_columns
from xplainfi.base.errors import InputError
from xplainfi.base.seeds import derive_seed, stream
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Array, Name
from xplainfi.core.backend import share_rows
from xplainfi.core.resampling import assign_folds, distinct, members
from xplainfi.core.task import Task
from xplainfi.engine.blocks import RowBlock
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.evaluator import Evaluator
from xplainfi.engine.fold import Fold
from xplainfi.engine.plausible import Plausible
from xplainfi.samplers.permutation import Shuffled
from xplainfi.samplers.request import Request, SharedDraws
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.residual.feature_model import FEWEST_ROWS
from xplainfi.samplers.sampler import FeatureSampler

_CROSS_FITTING_FOLDS = 5


@frozen(eq=False)
class _Part:
    sampler: FeatureSampler
    table: Table
    row_ids: Array | None


def _learns_from_rows_of(sampler: FeatureSampler, task: Task) -> bool:
    """Say whether a sampler has some of a task's rows: by their ids, or else by their values."""
    own = sampler.task.backend
    if task.backend.has_rows_of(own):
        return bool(np.isin(sampler.rows, task.row_ids).any())
    names = [name for name in task.feature_names if name in own.position]
    theirs, ours = own.row_hashes(names, sampler.rows), task.backend.row_hashes(names, task.row_ids)
    return share_rows(theirs, ours) or share_rows(ours, theirs)


def _has_target_of(task: Task, other: Task) -> bool:
    own, theirs = (
        (t.target_names, type(t), t.classes is None or t.classes.tolist()) for t in (task, other)
    )
    return own == theirs


def _has_training_rows(fold: Fold) -> bool:
    return len(fold.train_rows) > 0 and not np.isin(fold.test_rows, fold.train_rows).any()


class FoldSampler:
    """Draws for the test rows of a fold.

    A copy of the sampler learns from the training rows. If there are none, or they overlap the
    test rows, it is cross-fitted over the test rows. A sampler of other rows is used as it is.

    Parameters
    ----------
    sampler : FeatureSampler
        The user's sampler.
    fold : Fold
        The iteration.
    refit : bool
        False uses it as it is in any case.
    common_numbers : bool
        Give a feature the same random numbers in every call (common random numbers), so that
        their noise cancels in a difference. Such draws name no donors.

    Examples
    --------
    In an `Intervention`:

    >>> from xplainfi import FoldSampler
    >>> def run(self, fold, items, advance):
    ...     draws = FoldSampler(self.sampler, fold).draw(["x1"], None, range(10), fold.stream("x1"))
    """

    def __init__(
        self, sampler: FeatureSampler, fold: Fold, refit: bool = True, common_numbers: bool = False
    ) -> None:
        task, test = fold.setup.task, fold.test_rows
        self._fold, self._table, self._common_numbers = fold, fold.table, common_numbers
        self._seed = derive_seed(fold.setup.seed, "sampler", fold.iteration)
        self._shared: tuple[range | None, list[SharedDraws]] = None, []
        shares_rows = sampler.learns and _learns_from_rows_of(sampler, task)
        refit = refit and shares_rows
        self._knows_targets = refit or (not shares_rows and _has_target_of(sampler.task, task))
        same_ids = sampler.learns and task.backend.has_rows_of(sampler.task.backend)
        self._row_ids = test if refit or same_ids else None
        self._folds = np.zeros(len(test), dtype=np.intp)
        if not refit:
            self._samplers = [sampler.seeded(derive_seed(fold.setup.seed, "sampler"))]
        elif _has_training_rows(fold):
            self._samplers = [sampler.refitted(task, distinct(fold.train_rows), self._seed)]
        else:
            self._cross_fit(sampler, task, test)

    def _cross_fit(self, sampler: FeatureSampler, task: Task, test: Array) -> None:
        if (units := task.units(test)).max() < 2:
            raise InputError(
                "The sampler has no training rows, and too few test rows or groups to be "
                "cross-fitted. Pass a sampler that was built on the model's training data."
            )
        self._folds = assign_folds(units, _CROSS_FITTING_FOLDS, stream(self._seed))
        self._samplers = [
            sampler.refitted(task, distinct(test[self._folds != number]), self._seed + number)
            for number in range(self._folds.max() + 1)
        ]

    @property
    def n_learned(self) -> int:
        """The number of rows that a draw is learned from."""
        return len(self._samplers[0].rows)

    def for_targets(self) -> "FoldSampler | None":
        """Return one that gives `plausible_targets`: this one, if it learns from the right rows."""
        fold, task = self._fold, self._fold.setup.task
        if self._knows_targets:
            return self
        enough = _has_training_rows(fold) or task.units(fold.test_rows).max() >= 2
        return FoldSampler(ConditionalResidualSampler(task), fold) if enough else None

    def for_block(self, block: RowBlock) -> tuple["FoldSampler", BlackBox | Evaluator]:
        """Return the sampler for a block of the test rows, and the evaluator of the same rows."""
        if not block.is_part:
            return self, self._fold.evaluator
        twin, evaluator = copy(self), self._fold.evaluator.part(block.rows)
        vars(twin).pop("_parts", None)
        twin._table, twin._folds = evaluator.table, self._folds[block.rows]
        twin._row_ids = None if self._row_ids is None else self._row_ids[block.rows]
        twin._seed, twin._shared = derive_seed(self._seed, "rows", block.number), (None, [])
        return twin, evaluator

    @cached_property
    def _parts(self) -> list[_Part]:
        """Each fitted sampler with the rows that it draws for."""
        if len(self._samplers) == 1:
            return [_Part(self._samplers[0], self._table, self._row_ids)]
        self._order = np.argsort(np.argsort(self._folds, kind="stable"))
        tables = (self._table.take(rows) for rows in members(self._folds))
        return [
            _Part(s, t, t.row_ids) for s, t in zip(self._samplers, tables, strict=False) if len(t)
        ]

    def draw(
        self,
        features: list[Name],
        given: list[Name] | None,
        repeats: range,
        rng: np.random.Generator,
    ) -> Draws:
        """Draw some repeats for all test rows; `given` is None for all other features.

        A feature that is given keeps its values.
        """
        given = self._others(features) if given is None else given
        fixed = set(given)
        if not (features := [name for name in features if name not in fixed]):
            return Draws({}, np.zeros((len(repeats), len(self._table)), dtype=np.intp))
        requests = self._requests(features, given, repeats, rng)
        return self._merged(features, [sampler.draw(request) for sampler, request in requests])

    def plausible_targets(self, features: list[Name], repeats: range) -> Plausible | None:
        """Return the targets' distribution given all other features, unless rows are too few.

        It must come from `for_targets`, of a `ConditionalResidualSampler`.
        """
        if min(len(part.sampler.rows) for part in self._parts) < FEWEST_ROWS:
            return None
        requests = self._requests(features, self._others(features), repeats, self._fold.stream())
        found = [cast(ConditionalResidualSampler, s).plausible_targets(r) for s, r in requests]
        # A class that some part has not seen leaves it a point short.
        most = max(len(values) for values, _ in found)
        values = [
            np.pad(v, [(0, most - len(v))] + [(0, 0)] * (v.ndim - 1), "edge") for v, _ in found
        ]
        weights = [np.pad(w, ((0, most - len(w)), (0, 0))) for _, w in found]
        return Plausible(self._joined(values), self._joined(weights))

    def _others(self, features: list[Name]) -> list[Name]:
        drawn = set(features)
        return [name for name in self._fold.setup.task.input_names if name not in drawn]

    def _requests(
        self, features: list[Name], given: list[Name], repeats: range, rng: np.random.Generator
    ) -> Iterator[tuple[FeatureSampler, Request]]:
        if repeats != self._shared[0]:
            seeds = (derive_seed(self._seed, "common", repeats, k) for k in range(len(self._parts)))
            self._shared = repeats, [SharedDraws(seed) for seed in seeds]
        for part, shared in zip(self._parts, self._shared[1], strict=True):
            rows = part.table, part.row_ids
            yield (
                part.sampler,
                Request(features, given, *rows, len(repeats), rng, shared, self._common_numbers),
            )

    def _merged(self, features: list[Name], pieces: list[Draws]) -> Draws:
        """Return the parts' draws as one, in the dtypes of the test rows."""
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
        # Ids of another task's rows mean nothing here.
        ours = self._row_ids is not None and not self._common_numbers
        by_kind = zip(*(piece.donors for piece in pieces), strict=False) if ours else ()
        donors = (
            pieces[0].donors
            if isinstance(pieces[0].donors, Shuffled)
            else tuple(map(self._joined, by_kind))
        )
        # Under cross-fitting the same rows move the fit and the test, which triples its share.
        variance = pieces[0].fit_variance * (3 if len(self._samplers) > 1 else 1)
        return Draws(pool, self._joined(shifted), donors, variance)

    def _joined(self, arrays: Sequence[Array]) -> Array:
        """Put the parts' arrays, by repeat and row, in the order of the test rows."""
        return arrays[0] if len(arrays) == 1 else np.hstack(arrays).take(self._order, axis=1)
