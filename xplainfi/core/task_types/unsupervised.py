"""No target: a model's own scores for the rows as they are take its place.

Under squared error, PFI is then twice the total Sobol index times the variance of the scores, and
SAGE shares out that variance (the Shapley effects of Owen 2014).
"""

from collections.abc import Callable, Collection
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import asdict, evolve, fields, frozen

from xplainfi.base.errors import InputError
from xplainfi.base.frames import read_frame
from xplainfi.base.types import TaskType
from xplainfi.core.backend import Backend
from xplainfi.core.model import Model
from xplainfi.core.registry import TASK_TYPES
from xplainfi.core.task import Task
from xplainfi.core.task_types.regression import RegressionModel, RegressionTruth, TargetsTruth
from xplainfi.core.truth import Output, Truth

#: What gives a model's scores: the first of these that it has.
SCORING_METHODS = ("score_samples", "predict_proba", "decision_function", "predict")


@frozen(eq=False)
class NoTruth(RegressionTruth):
    """Zeros, until there is a model."""

    def against(self, baseline: Callable[[], Output]) -> Truth:
        """Return the model's own scores."""
        scores = baseline()["response"][0]
        if scores.ndim == 1:
            return RegressionTruth(scores, weights=self.weights)
        labels = pd.RangeIndex(scores.shape[1], name="score")
        return TargetsTruth(scores, weights=self.weights, labels=labels)

    def read(self, columns: pd.DataFrame) -> Self:
        """Return zeros for new data."""
        return evolve(self, values=np.zeros(len(columns)), weights=None)

    def columns(self) -> list[Truth]:
        """Return none."""
        return []


@frozen(eq=False)
class ScoreModel(RegressionModel):
    """Its "response" is one score per row, or several, from the first of `SCORING_METHODS`."""

    def for_targets(self, truth: Truth) -> Self:
        """Leave it as it is."""
        return self

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return the scores of some rows, as one repeat."""
        return self.from_averages(self.call(self._method, frame, (len(frame), -1), float)[None])

    @property
    def _method(self) -> str:
        return next(name for name in SCORING_METHODS if hasattr(self.estimator, name))

    def from_averages(self, means: Any) -> Output:
        """Return scores by repeat, row and number as an output."""
        return Model.from_averages(self, means)

    def takes_link(self, link: str) -> bool:
        """Only a regressor's raw outputs are known to give its scores."""
        return self._method == "predict"


class TaskUnsupervised(Task):
    """A task without a target. See `as_task_unsupervised`, and `Task` for the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import TaskUnsupervised
    >>> TaskUnsupervised("toy", pd.DataFrame({"x": [1, 2]})).target_names
    []
    """

    task_type = "unsupervised"
    model_class = ScoreModel
    output_kinds = ("response",)
    n_targets = 0
    featureless_key = "regr.featureless"

    def __init__(self, id: str, backend: Any, label: str | None = None) -> None:
        super().__init__(id, backend, [], label)

    def _read_target(self, backend: Backend) -> Truth:
        return NoTruth(np.zeros(len(backend)))

    def takes_models_for(self, task_type: TaskType | None) -> bool:
        """Any fitted model has scores."""
        return True

    def check_learner(self, id: str, properties: Collection[str]) -> None:
        """Raise an error for a learner that needs a target."""
        if "unsupervised" not in properties:
            raise InputError(
                f"`learner` {id!r} cannot be trained without a target. Pass it fitted, with "
                'resampling="all_test", or use one such as IsolationForest.'
            )

    def apply(self, model: Model) -> Model:
        """Return any model as one that gives scores."""
        shared = asdict(model, recurse=False, filter=lambda field, _: field in fields(Model))
        return super().apply(evolve(ScoreModel(**shared), completion_is_exact=False))


def as_task_unsupervised(x: Any, id: str = "data", label: str | None = None) -> TaskUnsupervised:
    """Make a task without a target, on which importance is for a model's own scores.

    It says how far the scores move when a feature is perturbed, by a regression measure. That suits
    anomaly detectors and densities, and any fitted model on rows that have no labels yet. The
    scores come from the first that the model has of `score_samples`, `predict_proba`,
    `decision_function` and `predict`.

    Parameters
    ----------
    x : DataFrame or ndarray
        As in `as_task_regr`.
    id, label : str, optional
        A short and a longer name.

    Examples
    --------
    >>> from xplainfi import PFI, as_task_unsupervised, tsk
    >>> task = as_task_unsupervised(tsk("mtcars").data(cols=["wt", "hp"]))
    >>> pfi = PFI(task, lambda X: X["wt"], resampling="all_test").compute()
    >>> pfi.importance().query("importance > 0")["feature"].tolist()
    ['wt']
    """
    frame, container = read_frame(x, "x")
    task = TaskUnsupervised(id, x if isinstance(x, pd.DataFrame) else frame, label)
    task.container = container
    return task


TASK_TYPES["unsupervised"] = TaskUnsupervised
