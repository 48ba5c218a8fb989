"""The evaluator that predicts each training row by the trees that have not seen it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from xplainfi.adapters.bags import in_bag
from xplainfi.adapters.composites import steps
from xplainfi.base.errors import InputError, warn
from xplainfi.base.table import Draws
from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.core.task import Task
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.evaluators.tree import TreeEvaluator


def out_of_bag(learner: Learner, task: Task, rows: Array) -> tuple[Array, Array]:
    """Return the rows that some tree has not seen, and mark those trees for each.

    A tree has seen a row if it has seen its group. A forest that was fitted elsewhere has been
    checked to have the task's rows as its own.
    """
    state, forest = learner.state, steps(learner.model)[-1]
    known = state is not None and state.fingerprint == task.backend.fingerprint
    trained = state.row_ids if state is not None and known else task.row_ids
    if not learner.model_for(task).features:  # With one class, there are no trees.
        raise InputError('resampling="oob" needs a target with more than one class.')
    units = task.units(np.concatenate([rows, trained]))
    bags = in_bag(forest, len(trained))
    seen = np.zeros((len(bags), units.max() + 1), dtype=bool)
    for own, bag in zip(seen, bags, strict=True):
        own[units[len(rows) :][bag]] = True
    unseen = ~seen.T[units[: len(rows)]]
    usable = unseen.any(axis=1)
    if not usable.any():
        raise InputError(
            'Every tree has seen every row, so resampling="oob" has nothing to test on. Let the '
            'forest draw samples of the rows, or use "cv".'
        )
    if not usable.all():
        warn(f"{np.sum(~usable)} rows were seen by every tree, and are left out. Grow more trees.")
    return rows[usable], np.ascontiguousarray(unseen[usable])


class OutOfBagEvaluator(TreeEvaluator):
    """Averages, for each row, the trees that `unseen` marks by row and tree.

    The model's own `predict` uses all trees. So it checks how they are read, but cannot stand in.
    """

    def __init__(self, black_box: BlackBox, unseen: Array) -> None:
        try:
            super().__init__(black_box)
            self.verify()
        except NotImplementedError as reason:
            raise InputError(
                f'resampling="oob" has to walk the trees, and cannot: {reason}. Transform the data '
                'before making the task, or use "cv".'
            ) from None
        self.unseen = unseen

    @cached_property
    def raw_baseline(self) -> Array:
        """The raw outputs of the rows as they are."""
        from xplainfi.kernels.replace import predict

        return np.asarray(predict(self.ensemble.trees, self.design.X, self.unseen) / self._counts)

    @property
    def _counts(self) -> Array:
        return np.asarray(np.count_nonzero(self.unseen, axis=1))

    def part(self, rows: Array) -> Self:
        """Return the evaluator for some of the rows."""
        twin = super().part(rows)
        twin.unseen = self.unseen[rows]
        return twin

    def _replace(self, draws: Sequence[Draws]) -> list[Output]:
        return self._from_design(draws)

    def _raw_replaced(
        self, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
    ) -> Sequence[Array]:
        from xplainfi.kernels.replace import replace

        sums = replace(self.ensemble.trees, self.design.X, columns, pools, index, self.unseen)
        return list(sums / self._counts)

    def marginalise(self, coalitions: Coalitions) -> Array:
        """Refuse."""
        raise InputError('resampling="oob" cannot average features out. Use "cv".')
