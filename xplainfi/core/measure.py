"""Measure: how predictions are scored, for many repeats at once."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from textwrap import shorten
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.checks import check_choice
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError
from xplainfi.base.params import Param, Parameterised, ParamSet
from xplainfi.base.types import Array, TaskType
from xplainfi.core.registry import output_kinds
from xplainfi.core.truth import OUTPUT_NAMES, Output, Truth

_SAME_DIFFERENCES = {"classif.acc": "classif.ce", "surv.brier": "surv.graf"}


def _short(value: Any) -> str:
    """Write a parameter's value; of a long list, its length and its ends."""
    if np.ndim(value) == 1 and len(value) > 4 and np.asarray(value).dtype.kind in "fiu":
        return f"{len(value)} from {min(value):.4g} to {max(value):.4g}"
    return shorten(str(np.asarray(value).tolist() if isinstance(value, np.ndarray) else value), 40)


@frozen
class Part:
    """Says that a measure is one of several, such as that of one target or of one time.

    Attributes
    ----------
    whole : str
        The id of all parts together.
    name, value : str and object
        The column that tells them apart in a table, and this one's entry.
    column : int or None
        Which of the targets it is for, if it is for one.
    """

    whole: str
    name: str
    value: Any
    column: int | None = None


class Measure(Parameterised, Described):
    """A performance measure. Use `msr` for the built-in ones and `as_measure` for a plain metric.

    The hooks are vectorised. Each gets a `Truth`, the predictions in several repeats, and
    the measure's parameters by keyword. Predictions have shape (n_repeats, n_rows), classes
    being positions in ``truth.classes``, or (n_repeats, n_rows, n_classes) for probabilities.
    Survival curves have the shape (n_repeats, n_rows, n_times), for ``truth.times``. With several
    targets, the hooks are called for each, and their values are averaged.

    Parameters
    ----------
    id : str
        The name of the measure's columns in result tables.
    task_type : {"regr", "classif", "surv"} or None
        The tasks it can score; None for all.
    loss : callable, optional
        Returns one value per repeat and row.
    score : callable, optional
        Returns one value per repeat, NaN where it is undefined. By default the weighted mean of
        `loss`.
    linearised : callable, optional
        For a score that is not a mean loss: returns, per repeat and row, the score plus the row's
        influence on it. This enables ``ci_method="influence"``.
    pooled : callable, optional
        If the influence is better worked out on the rows of all folds together, `linearised`
        returns what that needs of each row, and ``pooled(truth, values)`` finishes it.
    minimize : bool or None
        Whether smaller is better; None if neither direction is.
    range : tuple of float
        The possible scores.
    predict_type : {"response", "prob", "decision", "distr"}
        The predictions it needs. Decision values have the shape of probabilities. A survival
        model's "response" is its risk, and "distr" its curve.
    properties : list of str
        Any of "weights" (`score` honours ``truth.weights``), "twoclass" (needs two classes),
        "positive" (depends on which is positive) and "multioutput" (takes several targets at once).
        "obs_loss" is added if there is a `loss`.
    aggregator : callable
        Combines the scores of resampling iterations.
    label : str, optional
        A readable name.
    params : mapping of str to Param, optional
        The hooks' parameters.

    Examples
    --------
    >>> from xplainfi import PFI, Measure, tsk
    >>> cubic = Measure("cubic", "regr", loss=lambda truth, x: abs(x - truth.values) ** 3)
    >>> PFI(tsk("mtcars"), "regr.lm", cubic).compute().scores().columns[3]
    'cubic_baseline'
    """

    def __init__(
        self,
        id: str,
        task_type: TaskType | None = None,
        *,
        loss: Callable[..., Array] | None = None,
        score: Callable[..., Array] | None = None,
        linearised: Callable[..., Array] | None = None,
        pooled: Callable[[Truth, Array], Array] | None = None,
        minimize: bool | None = True,
        range: tuple[float, float] = (-np.inf, np.inf),
        predict_type: str = "response",
        properties: Iterable[str] = (),
        aggregator: Callable[[Array], Any] = np.mean,
        label: str | None = None,
        params: Mapping[str, Param] | None = None,
    ) -> None:
        if loss is None and score is None:
            raise InputError("A measure needs a `loss` or a `score` function.")
        self.id = id
        self.task_type = task_type
        self.minimize = minimize
        self.range = range
        self.predict_type = check_choice("predict_type", predict_type, output_kinds())
        implied = {"obs_loss": loss is not None, "weights": score is None}
        self.properties = sorted({*properties, *(name for name in implied if implied[name])})
        self.aggregator = aggregator
        self.label = label or id
        self.param_set = ParamSet(params)
        self.use_weights = "use"
        self.part: Part | None = None
        self._loss = loss
        self._score = score
        self._pooled = pooled
        self._linearised = loss if score is None else linearised

    @property
    def hooks(self) -> dict[str, Callable[..., Array]]:
        """The functions that the measure has, by the names of the constructor's arguments."""
        names = ("loss", "score", "linearised", "pooled")
        return {name: hook for name in names if (hook := getattr(self, f"_{name}")) is not None}

    @property
    def is_mean_loss(self) -> bool:
        """Whether the score is the mean of the row-wise losses, as row-wise tests need."""
        return self._score is None

    def _parameters(self) -> Mapping[str, Any]:
        """Return the parameters that are set to another value than their default."""
        params = self.param_set.params
        return {
            k: v
            for k, v in self.param_set.values.items()
            if not np.array_equal(v, params[k].default)
        }

    @property
    def title(self) -> str:
        """The id with the parameters that are set, for labels."""
        shown = (f"{name}={_short(value)}" for name, value in self._parameters().items())
        listed = "" if self.part else ", ".join(shown)
        return f"{self.id} ({listed})" if listed else self.id

    @property
    def same_as(self) -> str:
        """A name that it shares with the measures whose differences are the same."""
        return _SAME_DIFFERENCES.get(self.title, self.title)

    @property
    def own_kind(self) -> str:
        """The kind under which an `Output` can hold predictions for this measure alone."""
        return f"for {self.id}"

    def as_mean(self) -> "Measure | None":
        """Return the measure as a mean of row-wise losses; None if it is known to be none."""
        return self if self.is_mean_loss else None

    @property
    def has_influence(self) -> bool:
        """Whether `linearised` is available."""
        return self._linearised is not None

    def configure(self, **values: Any) -> Self:
        """Set parameters, `id`, `label`, `aggregator` or `use_weights` ("use" or "ignore")."""
        weights = values.pop("use_weights", self.use_weights)
        self.use_weights = check_choice("use_weights", weights, ("use", "ignore"))
        for field in ("id", "label", "aggregator"):
            setattr(self, field, values.pop(field, getattr(self, field)))
        self.param_set.set_values(**values)
        return self

    def check(self, truth: Truth) -> None:
        """Raise an error unless the measure can score targets of this kind."""
        if self.task_type not in (None, truth.task_type):
            raise InputError(
                f"`measure` {self.id!r} is for {self.task_type} tasks, but this is a "
                f"{truth.task_type} task. Use a measure such as {truth.default_measure(())!r}, or "
                f"make the task with as_task_{self.task_type}."
            )
        truth.check_measure(self.id, self.properties)
        if self.view(truth).weights is not None and "weights" not in self.properties:
            raise InputError(
                f"`measure` {self.id!r} cannot use the task's weights. Choose another, or set "
                'use_weights="ignore" on it.'
            )

    def choose_input(self, available: Collection[str]) -> None:
        """Set `predict_type` to a kind of output at hand, if the measure takes several."""

    def for_importance(self) -> Self:
        """Return the copy that one computation of importances scores with."""
        return self.clone()

    def view(self, truth: Truth) -> Truth:
        """Return the targets as this measure sees them: without weights, if it ignores them."""
        if self.use_weights == "ignore" and truth.weights is not None:
            return evolve(truth, weights=None)
        return truth

    def scores(self, truth: Truth, output: Output) -> Array:
        """Return the score of each repeat."""
        truth = self.view(truth)
        if self._score is None:
            return truth.mean(self.losses(truth, output))
        return self._call(self._score, truth, output)

    def losses(self, truth: Truth, output: Output) -> Array:
        """Return the loss of each repeat and row."""
        if self._loss is None:
            raise InputError(
                f"The measure {self.id!r} has no row-wise loss. Use one that has, such as "
                f"{truth.usual_loss!r}."
            )
        return self._call(self._loss, self.view(truth), output)

    def linearised(self, truth: Truth, output: Output) -> Array:
        """Return values per repeat and row whose mean is the score and whose spread is its own."""
        if self._linearised is None:
            raise InputError(
                f"The measure {self.id!r} has no influence function. Use a mean of row-wise losses "
                "such as 'regr.mse' or 'classif.logloss', or 'regr.rsq' or 'classif.auc'."
            )
        return self._call(self._linearised, self.view(truth), output)

    def pooled(self, truth: Truth, values: Array) -> Array:
        """Finish the results of `linearised`, once they are pooled over the folds."""
        if self._pooled is None:
            return values
        if truth.column_labels is not None:
            if (column := self._column) is None:
                raise InputError(
                    f"The mean of {self.id!r} over several targets has no influence function. Use "
                    'per_target(...), or ci_method="auto".'
                )
            truth = truth.columns()[column]
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._pooled(self.view(truth), values)

    @property
    def _column(self) -> int | None:
        return None if self.part is None else self.part.column

    def _call(self, hook: Callable[..., Array], truth: Truth, output: Output) -> Array:
        if self.predict_type not in output:
            if self.predict_type == "decision":
                raise self.no_decisions_error()
            raise InputError(
                f"The measure {self.id!r} needs {OUTPUT_NAMES[self.predict_type]}. Give the "
                f'learner predict_type="{self.predict_type}" before it predicts.'
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            kind = self.own_kind if self.own_kind in output else self.predict_type
            hook, predicted = partial(hook, **self.param_set.in_force()), output[kind]
            together = "multioutput" in self.properties and self._column is None
            if truth.column_labels is None or together:
                values = hook(truth, predicted)
            else:
                columns = truth.columns()
                chosen = range(len(columns)) if self._column is None else [self._column]
                values = np.mean([hook(columns[j], predicted[..., j]) for j in chosen], axis=0)
        return np.asarray(values, dtype=float)

    def no_decisions_error(self) -> InputError:
        """Return the error for a measure of decision values, where there are none."""
        return InputError(
            f"The measure {self.id!r} needs the values of a `decision_function`, which this model "
            "does not give, and SAGE does not average. Use a measure of probabilities or classes."
        )

    def score(self, prediction: Any) -> float:
        """Return the score of a `Prediction`."""
        return float(prediction.score(self))

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"Measure {self.id}: {self.label}", {
            "Range": list(self.range),
            "Minimize": self.minimize,
            "Predict type": self.predict_type,
            "Properties": ", ".join(self.properties),
            "Parameters": self.param_set,
        }
