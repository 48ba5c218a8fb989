"""ConditionalResidualSampler."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from attrs import evolve

from xplainfi.base.casting import conform
from xplainfi.base.columns import ENCODABLE, join_columns
from xplainfi.base.errors import InputError
from xplainfi.base.seeds import draw_seed
from xplainfi.base.table import Draws, Table
from xplainfi.base.threads import one_thread
from xplainfi.base.types import Array, Column, Name, Names, RandomState, TaskType
from xplainfi.core.as_learner import as_learner
from xplainfi.core.learner import Learner
from xplainfi.core.task import Task
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.donors import copy_from_cells
from xplainfi.samplers.request import Request
from xplainfi.samplers.residual.feature_model import FEWEST_ROWS, FeatureModel
from xplainfi.samplers.residual.inputs import Inputs, Rows
from xplainfi.samplers.residual.problem import N_FOLDS, Problem
from xplainfi.samplers.residual.relations import Relations
from xplainfi.samplers.residual.target import Target, fit_target

#: With fewer training cells than this, the fits are too small to gain from several threads.
_CELLS_WORTH_THREADS = 2**21


class ConditionalResidualSampler(ConditionalSampler):
    """Predicts a feature from the conditioning columns and adds a real residual; the default.

    The prediction is ridge regression, with the curves, products and effects of levels that its
    residuals call for, then gradient boosting on what is left. Held-out rows decide on each part,
    and on the scale: values, logarithms or ranks. The residual is that of a training row with a
    similar predicted mean and spread, from a fit that did not see the row.

    Levels, numbers with few values, point masses and being missing are drawn from calibrated
    class probabilities. Draws stay in the observed range, and on the observed values if these
    repeat. Exact relations are kept: a zip code and its state, a total and its parts, a set of
    dummies. The features of a group are drawn one after the other, each given those before.

    Parameters
    ----------
    task : Task
        The data: numbers, levels and dates, with or without missing values.
    conditioning_set, random_state
        See `ConditionalSampler`.
    learner : Learner, str or estimator, optional
        A regressor that predicts quantities instead. It gets a complete, numeric matrix.
    classifier : Learner, str or estimator, optional
        The same for class probabilities, which are then calibrated.

    Examples
    --------
    >>> from xplainfi import ConditionalResidualSampler, tsk
    >>> task = tsk("penguins")
    >>> drawn = ConditionalResidualSampler(task, random_state=1).sample(["body_mass", "sex"])
    >>> bool(drawn["body_mass"].corr(drawn["flipper_length"]) > 0.8)
    True
    """

    label = "Prediction plus residual"
    feature_types = ENCODABLE

    def __init__(
        self,
        task: Task,
        conditioning_set: Names | None = None,
        learner: Any = None,
        *,
        classifier: Any = None,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(task, conditioning_set, random_state=random_state)
        self.learner = _untrained("learner", learner, "regr")
        self.classifier = _untrained("classifier", classifier, "classif")

    def training_data(self, given: Iterable[Name] = ()) -> tuple[Problem, Relations]:
        """Return the training rows of the features and some other columns, and their relations."""
        features = self.task.feature_names
        others = self.in_order(set(given).difference(features))
        return self.learned(("data", others), partial(self._prepare, [*features, *others]))

    def _prepare(self, names: list[Name]) -> tuple[Problem, Relations]:
        units = self.task.units(self.rows)
        units = self.fit_stream("folds").permutation(units.max() + 1)[units]
        order = np.lexsort((units, units % N_FOLDS))
        table, codecs, units = self.training.take(order), self.codecs, units[order]
        rows = Inputs(table, {name: codecs[name] for name in names}).rows(table)
        everything = np.ones(len(names), dtype=bool)
        problem = Problem(rows, self.rows[order], units, units % N_FOLDS, everything, units)
        return problem, Relations(rows, units)

    def _fit(
        self, name: Name, given: Array, problem: Problem, relations: Relations
    ) -> FeatureModel:
        seed = draw_seed(self.fit_stream(name, given.sum()))
        own = evolve(
            problem, given=given, y=problem.rows.own(name), learner=self.learner, seed=seed
        )
        return FeatureModel(name, own, relations, self.classifier)

    def few_threads(self) -> AbstractContextManager[Any]:
        """Keep to one thread, unless the fits are large enough to gain from more."""
        built_in = self.learner is None and self.classifier is None
        return one_thread(built_in and len(self.rows) * self.task.n_features < _CELLS_WORTH_THREADS)

    def plausible_targets(self, request: Request) -> tuple[Array, Array]:
        """Return a few targets for each row and their probabilities, given `request.given`."""
        problem, _ = self.training_data(request.given)
        inputs = problem.rows.inputs
        with self.few_threads():
            full: Target = self.learned("target", partial(self._fit_target, problem))
            given = inputs.mask(request.given)
            model: Target = self.learned(("target", given.tobytes()), lambda: full.given(given))
            return model.points(_rows_of(request, inputs))

    def _fit_target(self, problem: Problem) -> Target:
        truth, seed = self.task.ground_truth(problem.ids), draw_seed(self.fit_stream("target"))
        return fit_target(evolve(problem, seed=seed), truth)

    def _draw(self, request: Request) -> Draws:
        if len(self.rows) < FEWEST_ROWS:
            return copy_from_cells(request, self.training)
        problem, relations = self.training_data(request.given)
        inputs = problem.rows.inputs
        rows = _rows_of(request, inputs)
        has_new_levels = (
            inputs.columns[n].nominal and (rows.own(n) < 0).any() for n in request.features
        )
        if not request.given and not any(has_new_levels):
            return copy_from_cells(request, self.training)
        with self.few_threads():
            return self._draw_in_turn(request, rows, problem, relations)

    def _draw_in_turn(
        self, request: Request, rows: Rows, problem: Problem, relations: Relations
    ) -> Draws:
        """Draw each feature given the conditioning columns and the features before it.

        If that makes a row impossible, the row keeps its own values in this repeat.
        """
        inputs, shape = rows.inputs, (request.n_repeats, len(rows))
        given, impossible, donors = inputs.mask(request.given), np.zeros(shape, bool), list[Array]()
        for name in request.features:
            key = name, given.tobytes(), tuple(inputs.names[self.task.n_features :])
            model = self.learned(key, partial(self._fit, name, given, problem, relations))
            codes, marks, ids = model.draw(rows, request.row_ids, shape[0], request.stream(name))
            rows, given = rows.with_drawn(name, codes), given | inputs.mask([name])
            impossible |= marks
            donors += ids
        pool = {name: _decoded(name, rows, request.table, impossible) for name in request.features}
        return Draws(pool, np.arange(impossible.size).reshape(shape), tuple(donors))


def _rows_of(request: Request, inputs: Inputs) -> Rows:
    """Encode the rows of a request, once for all features."""
    return request.shared.get(("rows", len(inputs.names)), lambda _: inputs.rows(request.table))


def _decoded(name: Name, rows: Rows, table: Table, kept: Array) -> Column:
    """Return a drawn column. What a row keeps, or takes from another at hand, is copied exactly."""
    codec, codes, own = rows.inputs.codecs[name], rows.codes(name), table[name]
    if isinstance(own, np.ndarray) and own.dtype == codec.dtype == np.float64:
        return np.where(kept, own, codes).ravel()
    sources = np.where(kept | (codes == rows.own(name)), np.arange(len(table)), -1)
    if codec.nominal:
        sources = np.where((codes < 0) & ~kept, -1 - codes, sources).astype(np.intp)
    sources, fresh = sources.ravel(), np.flatnonzero(sources < 0)
    sources[fresh] = len(table) + np.arange(len(fresh))
    return join_columns([own, conform(name, codec.decode(codes.ravel()[fresh]), own.dtype)]).take(
        sources
    )


def _untrained(argument: str, learner: Any, task_type: TaskType) -> Learner | None:
    if learner is None:
        return None
    resolved = as_learner(learner).reset()
    if resolved.task_type not in (None, task_type) or resolved.frozen_because:
        raise InputError(
            f"`{argument}` must be a {task_type} learner that can be trained. Pass a regressor as "
            "`learner` and a classifier as `classifier`."
        )
    return resolved.configure(predict_type="prob") if task_type == "classif" else resolved
