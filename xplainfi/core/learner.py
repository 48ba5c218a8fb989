"""Learner: an algorithm with its hyperparameters and, once trained, its model."""

from collections.abc import Collection
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.checks import check_choice
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, ModelError, NotComputedError, listing
from xplainfi.base.frames import read_frame
from xplainfi.base.params import Parameterised, ParamSet, TuneToken
from xplainfi.base.seeds import draw_seed
from xplainfi.base.types import Array, Name, RandomState, TaskType
from xplainfi.core.as_task import copy_of_task
from xplainfi.core.model import Model, describe
from xplainfi.core.prediction import Prediction
from xplainfi.core.registry import mlr_learners
from xplainfi.core.task import Task
from xplainfi.core.training import TrainingSet
from xplainfi.core.truth import OUTPUT_NAMES, Truth

_FIELDS = ("id", "label", "predict_type", "use_weights", "random_state")


@frozen(eq=False)
class Trained:
    """What training leaves behind: the model, and where it came from.

    `truth` has one row, and shows what the targets are like.
    `row_hashes` lets the training rows be found in other data. Only `Learner.train` keeps them.
    """

    model: Model
    fingerprint: str
    row_ids: Array
    targets: list[Name]
    truth: Truth
    row_hashes: Array | None = None


class Learner(Parameterised, Described):
    """A learning algorithm. Use `lrn` for R's learners and `as_learner` for any other.

    Attributes
    ----------
    id, label : str
        A short and a longer name.
    task_type : {"regr", "classif", "surv", "unsupervised"} or None
        The tasks it can learn; None if that is not known.
    param_set : ParamSet
        The hyperparameters.
    predict_types : list of str
        The values that `predict_type` can take.
    properties : list of str
        What it can handle: "missings", "weights", "offset", "twoclass", "multiclass", "quantiles",
        "unsupervised". A forest that leaves rows out of its trees has "oob_error".
    use_weights : {"use", "ignore"}
        What to do with a task's "weights_learner" column.
    random_state : int or None
        Seeds the fit. Without it, the seed comes from the method that trains the learner.

    Examples
    --------
    >>> from xplainfi import lrn, tsk
    >>> task = tsk("mtcars")
    >>> learner = lrn("regr.lm").train(task, row_ids=range(25))
    >>> learner.predict(task, row_ids=[25, 26]).response.round(1)
    array([29.3, 29.6])
    """

    #: Why training would not give a new model, as for a function; None if it would.
    frozen_because: str | None = None
    #: Whether its models have a `decision_function`, which some of scikit-learn's scorers take.
    gives_decisions = False

    def __init__(
        self,
        id: str,
        task_type: TaskType | None,
        param_set: ParamSet,
        predict_types: Collection[str],
        properties: Collection[str],
        label: str | None = None,
    ) -> None:
        self.id = id
        self.label = label or id
        self.task_type = task_type
        self.param_set = param_set
        self.predict_types = list(predict_types)
        self.properties = sorted(properties)
        self.use_weights = "use"
        self.random_state: RandomState = None
        self.state: Trained | None = None
        self._predict_type = "response"

    def _fit(self, data: TrainingSet) -> Model:
        """Fit an estimator, and return ``data.model(estimator)``. A subclass fills this hook."""
        raise NotImplementedError

    @property
    def predict_type(self) -> str:
        """What `predict` gives: "response"; or with it "prob", or "distr" for survival curves."""
        return self._predict_type

    @predict_type.setter
    def predict_type(self, value: str) -> None:
        value = "response" if value == "crank" else value  # mlr3proba's name for a risk.
        value = check_choice(
            "predict_type", value, dict.fromkeys([*OUTPUT_NAMES, *self.predict_types])
        )
        if value not in self.predict_types:
            hint = " (CalibratedClassifierCV adds them to any classifier)" * (value == "prob")
            raise InputError(
                f"`learner` {self.id!r} cannot predict {OUTPUT_NAMES[value]}. Use one that "
                f"can{hint}, or a measure that needs none."
            )
        self._predict_type = value

    @property
    def model(self) -> Any:
        """The fitted estimator; None until the learner is trained."""
        return None if self.state is None else self.state.model.estimator

    @property
    def is_trained(self) -> bool:
        """Whether there is a model."""
        return self.model is not None

    def configure(self, **values: Any) -> Self:
        """Set hyperparameters, `predict_type`, `id`, `label`, `use_weights` or `random_state`."""
        fields = {name: values.pop(name) for name in _FIELDS if name in values}
        self.param_set.set_values(**values)
        if "use_weights" in fields:
            check_choice("use_weights", fields["use_weights"], ("use", "ignore"))
        for name, value in fields.items():
            setattr(self, name, value)
        return self

    def reset(self) -> Self:
        """Forget the model."""
        self.state = None
        return self

    def with_threads(self, most: int | None) -> Self:
        """Return a copy whose model uses at most so many threads; None leaves them as they are."""
        twin = self.clone()
        for name, count in self.param_set.values.items():
            if most and name in ("num_threads", "nthread", "n_jobs") and isinstance(count, int):
                twin.param_set.values[name] = count if 0 < count < most else most
        return twin

    def check(self, task: Task) -> None:
        """Raise an error unless the learner can be trained on a task."""
        self._check_task_type(task)
        if self.frozen_because is not None:
            raise InputError(
                f"`learner` {self.id!r} can only predict, because {self.frozen_because}, but it "
                "has to be trained here. Pass an estimator that can be fitted from scratch. Or "
                'pass it fitted to a method that does not refit, with resampling="all_test".'
            )
        task.check_learner(self.id, self.properties)
        self.check_offset(task)
        weighted = task.col_roles["weights_learner"] and self.use_weights == "use"
        if weighted and "weights" not in self.properties:
            raise InputError(
                f"`learner` {self.id!r} cannot use the task's weights. Choose another, or set "
                'use_weights="ignore" on it.'
            )
        if "missings" not in self.properties:
            suspects = [name for name in task.feature_names if name in task.backend.missing_counts]
            if suspects and (counts := task.missings(suspects)).any():
                raise InputError(
                    f"`learner` {self.id!r} cannot handle the missing values in "
                    f"{listing(counts.index[counts > 0])}. Drop those rows, impute them in a "
                    "pipeline, or use a learner such as ranger or xgboost."
                )
        if tokens := [k for k, v in self.param_set.values.items() if isinstance(v, TuneToken)]:
            raise InputError(
                f"`learner` {self.id!r} has to_tune(...) in {listing(tokens)}. Wrap it in "
                "auto_tuner(...), or give these values."
            )

    def check_offset(self, task: Task) -> None:
        """Raise an error if a task has an offset that the learner cannot take."""
        if task.offset_name is not None and "offset" not in self.properties:
            raise InputError(
                f"`learner` {self.id!r} cannot take the offset {task.offset_name!r}. Use a GLM of "
                "statsmodels, XGBoost, LightGBM, CatBoost, our lm, log_reg or glmnet, or a "
                "function with an argument `offset`. Or make the column a feature."
            )

    def offset_link(self) -> str | None:
        """Return what turns a regressor's raw output plus the offset into its prediction.

        That is "identity", "exp" or "logit"; None if it is unknown.
        """
        return None

    def featureless(self, task: Task) -> "Learner":
        """Return the learner that stands in for this one where it has no features."""
        values: dict[str, Any] = {"use_weights": self.use_weights}
        if task.target_names:
            values["predict_type"] = self.predict_type
        if task.offset_name is not None and not task.n_classes:
            if (link := self.offset_link()) is None:
                raise InputError(
                    f"The link of {self.id!r} is unknown, so there is no model of the offset "
                    "alone. Use a method that keeps some feature in every model, such as LOCO."
                )
            values["link"] = link
        learner: Learner = mlr_learners.get(task.featureless_key, **values)
        return learner

    def _check_task_type(self, task: Task) -> None:
        if not task.takes_models_for(self.task_type):
            raise InputError(
                f"`learner` {self.id!r} is for {self.task_type} tasks, but {task.id!r} is a "
                f"{task.task_type} task. Use a {task.task_type} learner, or make the task with "
                f"as_task_{self.task_type}."
            )

    def train(self, task: Task, row_ids: Any = None) -> Self:
        """Fit the model on some rows of a task, by default all."""
        task = copy_of_task(task)
        self.check(task)
        rows = task.check_rows(row_ids, "row_ids")
        if not len(rows):
            raise InputError("`row_ids` is empty; a learner needs rows to train on.")
        vars(self).update(vars(self.fitted(task, rows.copy(), draw_seed(self.random_state))))
        state = self._trained()
        hashes = task.backend.row_hashes([*state.targets, *state.model.features], rows)
        self.state = evolve(state, row_hashes=hashes)
        return self

    def fitted(
        self,
        task: Task,
        rows: Array,
        seed: int,
        features: list[Name] | None = None,
        like_for_like: bool = False,
    ) -> Self:
        """Return a trained copy. The task and the rows have been checked."""
        if self.random_state is not None:
            seed = draw_seed(copy(self.random_state))
        weights = task.role_values("weights_learner", rows) if self.use_weights == "use" else None
        data = TrainingSet(
            task,
            rows,
            task.feature_names if features is None else features,
            seed,
            weights,
            like_for_like,
        )
        twin = self.clone().reset()
        try:
            model = twin._fit(data)
        except (InputError, ModelError, ImportError):
            raise
        except Exception as error:
            raise ModelError(f"{self.id!r} failed to train: {describe(error)}") from error
        model, truth = model.trained_on(task.ground_truth(rows)), task.ground_truth(rows[:1])
        twin.state = Trained(model, task.backend.fingerprint, rows, task.target_names, truth)
        return twin

    def _trained(self) -> Trained:
        if self.state is None:
            raise NotComputedError(f"The learner {self.id!r} has no model. Call train(task) first.")
        return self.state

    def importance(self) -> pd.Series:
        """Return the scores that training gave the features, the largest first.

        rpart has them, and ranger if its `importance` is set. They describe the fit to the
        training rows; `PFI` and the other methods work for every learner, and on unseen rows.
        """
        features = self._trained().model.features
        last = self.model[-1] if hasattr(self.model, "steps") else self.model
        if not hasattr(last, "importance_"):
            raise InputError(
                f"The model of {self.id!r} has no importance scores of its own. Train rpart, or "
                'ranger with importance="impurity" or "permutation"; or use PFI.'
            )
        scores = pd.Series(last.importance_, pd.Index(features, tupleize_cols=False))
        return scores.sort_values(ascending=False, kind="stable").rename("importance")

    def model_for(self, task: Task) -> Model:
        """Return the model as it applies to a task's features and classes."""
        self._check_task_type(task)
        return task.apply(self._trained().model)

    def output_kinds(self) -> set[str]:
        """Return what a `Prediction` of this learner holds."""
        kinds = {"response", self.predict_type}
        return kinds | {"decision"} if self.gives_decisions else kinds

    def predict(self, task: Task, row_ids: Any = None) -> Prediction:
        """Predict some rows of a task, by default all."""
        task = copy_of_task(task)
        model, rows = self.model_for(task), task.check_rows(row_ids, "row_ids").copy()
        frame = task.table(rows, model.inputs).frame
        frame.index = task.backend.index[rows] if model.takes_index else pd.RangeIndex(len(rows))
        output = model.predict(frame, self.output_kinds())
        truth = model.as_predicted(task.ground_truth(rows)).against(lambda: output)
        return Prediction.of(rows, truth, output)

    def predict_newdata(self, newdata: Any, task: Task | None = None) -> Prediction:
        """Predict rows that are in no task; with the target among the columns, they can be scored.

        Parameters
        ----------
        newdata : DataFrame or ndarray
            The rows.
        task : Task, optional
            Tells a model that was fitted elsewhere the names of the features and the target.
        """
        frame, container = read_frame(newdata, "newdata")
        if task is None:
            state = self._trained()
            model, targets, truth = state.model, state.targets, state.truth
        else:
            model = self.model_for(task) if self.state is None else self.state.model
            targets, truth = task.target_names, task.ground_truth(task.row_ids[:1])
        model = model.for_data(frame.dtypes.to_dict(), container, truth)
        truth = model.as_predicted(truth)
        observed = truth.read(frame[targets]) if set(targets) <= set(frame.columns) else None
        if model.takes_index and isinstance(newdata, pd.DataFrame):
            frame.index = newdata.index
        output, rows = model.predict(frame, self.output_kinds()), np.arange(len(frame))
        if observed is None:
            return Prediction.of(rows, truth.take(np.zeros_like(rows)), output, known=False)
        return Prediction.of(rows, observed.against(lambda: output), output)

    def predict_newdata_fast(self, newdata: Any, task: Task | None = None) -> dict[str, Any]:
        """Return only the "response" and the "prob" of `predict_newdata`, as a dict."""
        prediction = self.predict_newdata(newdata, task)
        return {"response": prediction.response, "prob": prediction.prob}

    def settings_text(self) -> str:
        """List the hyperparameters that are set. Lists are left out, as they may hold data."""
        return ", ".join(
            f"{k}={v!r}" for k, v in self._hyperparameters().items() if np.isscalar(v) and v == v
        )

    def _hyperparameters(self) -> dict[str, Any]:
        return dict(self.param_set.values)

    def _describe(self) -> tuple[str, dict[str, object]]:
        label = "" if self.label == self.id else f": {self.label}"
        return f"Learner {self.id}{label}", {
            "Model": "trained" if self.is_trained else "not trained",
            "Parameters": self.param_set,
            "Predict type": self.predict_type,
            "Properties": ", ".join(self.properties),
        }
