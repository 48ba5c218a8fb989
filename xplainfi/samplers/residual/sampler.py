"""ConditionalResidualSampler."""

from functools import partial
from typing import Any

import numpy as np

from xplainfi.base.columns import ENCODABLE
from xplainfi.base.errors import InputError
from xplainfi.base.parallel import one_thread
from xplainfi.base.seeds import draw_seed
from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name, Names, RandomState, TaskType
from xplainfi.core.as_learner import as_learner
from xplainfi.core.learner import Learner
from xplainfi.core.task import Task
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.donors import copy_from_cells
from xplainfi.samplers.request import Request
from xplainfi.samplers.residual.feature_model import FeatureModel
from xplainfi.samplers.residual.inputs import Input, stack
from xplainfi.samplers.residual.problem import Problem

_FEWEST_ROWS = 8
#: With fewer training cells than this, the fits are too small to gain from several threads.
_CELLS_WORTH_THREADS = 2**21


class ConditionalResidualSampler(ConditionalSampler):
    """Predicts a feature from the conditioning columns and adds a real residual; the default.

    The prediction is ridge regression, with the curves and products that its residuals call for,
    then gradient boosting on what is left if that helps on held-out rows. The residual is that of
    a training row with a similar predicted mean and spread, from a fit that did not see the row.

    Levels, numbers with up to ten values, point masses and being missing are drawn from
    calibrated class probabilities. Draws stay in the observed range, and on the observed values if
    these repeat. The features of a group are drawn one after the other, each given those before.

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

    def _inputs(self, name: Name, codes: Array) -> list[Array]:
        codec = self.codecs[name]
        known = self.learned("inputs", dict[Name, Input])
        if name not in known:
            known[name] = Input.learn(self.training.codes(name, codec), codec.nominal)
        return known[name].expand(codes)

    def _fit(self, name: Name, given: tuple[Name, ...]) -> FeatureModel:
        training, codecs, rng = self.training, self.codecs, self.fit_stream(name, given)
        columns = [
            c for other in given for c in self._inputs(other, training.codes(other, codecs[other]))
        ]
        units = self.task.units(self.rows)
        problem = Problem(
            stack(columns, (len(training),)),
            training.codes(name, codecs[name]),
            rng.permutation(units.max() + 1)[units],
            self.learner,
            draw_seed(rng),
        )
        return FeatureModel(problem, codecs[name].levels is not None, self.classifier, self.rows)

    def _draw(self, request: Request) -> Draws:
        if not request.given or len(self.rows) < _FEWEST_ROWS:
            return copy_from_cells(request, self.training)
        built_in = self.learner is None and self.classifier is None
        with one_thread(built_in and len(self.rows) * len(request.given) < _CELLS_WORTH_THREADS):
            return self._draw_in_turn(request)

    def _draw_in_turn(self, request: Request) -> Draws:
        """Draw each feature given the conditioning columns and the features before it."""
        table, codecs = request.table, self.codecs
        inputs = {
            name: self._inputs(name, table.codes(name, codecs[name])) for name in request.given
        }
        pool, donors = {}, list[Array]()
        for name in request.features:
            given = self.in_order(inputs)
            model = self.learned((name, given), partial(self._fit, name, given))
            columns = [column for other in given for column in inputs[other]]
            own = table.codes(name, codecs[name])
            codes, ids = model.draw(
                columns, own, request.row_ids, request.n_repeats, request.stream(name)
            )
            pool[name] = codecs[name].decode(codes.ravel())
            donors += ids
            if name != request.features[-1]:
                inputs[name] = self._inputs(name, codes)
        index = np.arange(request.n_repeats * len(table)).reshape(request.n_repeats, -1)
        return Draws(pool, index, tuple(donors))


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
