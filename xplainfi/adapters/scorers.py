"""scikit-learn's scorers and metrics, and users' own metric functions, as measures."""

import sys
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from attrs import evolve, frozen

from xplainfi.adapters.row_losses import ROW_LOSSES, accuracy_score, sorted_positions
from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError, unknown
from xplainfi.base.types import Array, TaskType
from xplainfi.core.as_measure import refuse_settings
from xplainfi.core.measure import Measure
from xplainfi.core.model import describe
from xplainfi.core.registry import mlr_measures, output_kinds
from xplainfi.core.truth import Truth

_KIND_OF_METHOD = {"predict": "response", "predict_proba": "prob", "decision_function": "decision"}
#: What scikit-learn's metrics take, if not the predictions themselves; the first that there is.
_INPUTS = {
    **dict.fromkeys(["log_loss", "d2_log_loss_score"], ("prob",)),
    **dict.fromkeys(["brier_score_loss", "d2_brier_score"], ("prob",)),
    **dict.fromkeys(["average_precision_score", "roc_auc_score"], ("prob", "decision")),
    "top_k_accuracy_score": ("prob", "decision"),
    "hinge_loss": ("decision",),
}
#: Metrics that are no means, but equal a built-in measure, which scores all repeats at once.
_BUILT_IN = {
    "r2_score": ("regr.rsq", {"response"}),
    "root_mean_squared_error": ("regr.rmse", {"response"}),
    "roc_auc_score": ("classif.auc", {"prob", "decision"}),
}
#: The measure whose differences are those of a metric.
_SAME_AS = {name: key for name, (key, _) in _BUILT_IN.items()} | {
    "mean_squared_error": "regr.mse",
    "mean_absolute_error": "regr.mae",
    "mean_poisson_deviance": "regr.poisson",
    "mean_gamma_deviance": "regr.gamma",
    "log_loss": "classif.logloss",
    "brier_score_loss": "classif.bbrier",
    "balanced_accuracy_score": "classif.bacc",
    **dict.fromkeys(["accuracy_score", "zero_one_loss"], "classif.ce"),
}
#: With one label per row, their micro average is the accuracy.
_MICRO_IS_ACCURACY = ("f1_score", "precision_score", "recall_score")


@frozen(eq=False)
class Metric:
    """A function ``function(y_true, y_pred, **keywords)``, as a hook of a `Measure`.

    Attributes
    ----------
    function, keywords
        The call.
    sign : float
        Its values are multiplied by this.
    row_wise : bool
        Whether it returns a loss per row, rather than one number.
    """

    function: Callable[..., Any]
    keywords: Mapping[str, Any]
    sign: float = 1.0
    row_wise: bool = False

    @classmethod
    def of(cls, function: Any, keywords: Mapping[str, Any], **settings: Any) -> "Metric":
        """Make a metric; what a `functools.partial` has fixed becomes its keywords."""
        while isinstance(function, partial) and not function.args:
            function, keywords = function.func, {**function.keywords, **keywords}
        return cls(function, dict(keywords), **settings)

    @property
    def name(self) -> str:
        """The function's name."""
        return str(getattr(self.function, "__name__", "metric")).strip("<>")

    @property
    def stock_name(self) -> str | None:
        """The function's name if it is one of scikit-learn's own metrics, and else None."""
        own = getattr(sys.modules.get("sklearn.metrics"), self.name, None) is self.function
        return self.name if own else None

    def takes(self, parameter: str) -> bool:
        """Say whether the function has a parameter that is not set yet."""
        return parameter in signature(self.function).parameters and parameter not in self.keywords

    def positive_label(self, truth: Truth) -> Any:
        """Return the `pos_label` for two classes: the metric's own, or else the task's.

        A default of the task gives way to a default of the metric, so that scikit-learn's value
        does not depend on the target's dtype.
        """
        classes = truth.labelled(np.arange(2)).tolist()
        if "pos_label" in self.keywords or not self._is_about_one_class():
            label = self.keywords.get("pos_label")
        elif truth.positive_stated:
            label = classes[0]
        else:
            label = signature(self.function).parameters["pos_label"].default
            if label is not None and label not in classes:
                if not truth.positive_chosen:
                    raise InputError(
                        f"The metric {self.name!r} depends on which class is positive. Pass "
                        f"`positive=` to as_task_classif: {classes[0]!r} or {classes[1]!r}."
                    )
                label = classes[0]
        if label is not None and label not in classes:
            raise InputError(f"In `pos_label`: {unknown('class', label, classes)}")
        return classes[sorted_positions(truth)[1]] if label is None else label

    def _is_about_one_class(self) -> bool:
        of_labels = self.stock_name is not None and self.stock_name not in _INPUTS
        averaged = of_labels and self.keywords.get("average", "binary") != "binary"
        return self.takes("pos_label") and not averaged

    def __call__(self, truth: Truth, predicted: Array) -> Array:
        """Call the function once per repeat, with what a scorer would give it."""
        y, keywords = truth.observed, dict(self.keywords)
        if truth.weights is not None and not self.row_wise:
            keywords["sample_weight"] = truth.weights
        columns: Any = sorted_positions(truth)
        by_class = predicted.ndim == 3 and truth.n_classes
        if by_class and self.stock_name and self.takes("labels"):
            keywords["labels"] = truth.labelled(columns)  # Some may be missing from these rows.
        if truth.n_classes == 2:
            positive = self.positive_label(truth)
            columns = truth.labelled(np.arange(2)).tolist().index(positive)
            if self._is_about_one_class():
                keywords["pos_label"] = positive
        predicted = predicted[..., columns] if by_class else truth.labelled(predicted)
        try:
            values = np.array([self.function(y, each, **keywords) for each in predicted], float)
        except Exception as error:
            raise InputError(f"The metric {self.name!r} failed: {describe(error)}") from error
        if values.shape[1:] != ((len(y),) if self.row_wise else ()):
            raise InputError(
                f"The metric returned shape {values.shape[1:]}. It must return one number or, with "
                "as_measure(function, row_wise=True), one per row."
            )
        return np.asarray(self.sign * values)


Hook = Callable[[Truth, Array], Array]


def _signed(sign: float, hook: Hook, truth: Truth, predicted: Array) -> Array:
    values = hook(truth, predicted)
    return values if sign == 1 else sign * values


def _like(metric: Metric, hook: Hook, truth: Truth, predicted: Array) -> Array:
    """Call a hook of ours that equals a metric. Where it is not finite, the metric decides."""
    values = _signed(metric.sign, hook, truth, predicted)
    if np.isfinite(values).all():
        return values
    own = metric(truth, predicted)
    return own if own.shape == values.shape else values


def _row_by_row(metric: Metric, truth: Truth, predicted: Array) -> Array:
    """Return a metric of each single row and repeat, if the metric is the mean of these."""
    refusal = InputError(
        f"{metric.name!r} is not the mean of its values for single rows. For tests on rows, use a "
        f"measure such as {truth.usual_loss!r}, or as_measure(function, row_wise=True)."
    )
    unweighted = evolve(truth, weights=None)
    losses = np.empty(predicted.shape[:2])
    try:
        with warnings.catch_warnings(action="ignore"):
            for i in range(len(truth)):
                losses[:, i] = metric(unweighted.take(np.array([i])), predicted[:, i : i + 1])
    except InputError as error:
        raise refusal from error
    scale = np.abs(losses).max(initial=0)
    if not np.allclose(truth.mean(losses), metric(truth, predicted), rtol=1e-9, atol=1e-12 * scale):
        raise refusal
    return losses


def _on_ranks(hook: Hook, truth: Truth, values: Array) -> Array:
    """Let a hook that ranks probabilities rank decision values, by moving these into 0 to 1."""
    low, high = values.min(axis=(1, 2), keepdims=True), values.max(axis=(1, 2), keepdims=True)
    if low.min() < 0 or high.max() > 1:
        values = values * (0.25 / (np.maximum(-low, high) + 1e-300))
        values += 0.5
    return hook(truth, values)


class MetricMeasure(Measure):
    """A `Metric` as a measure; `inputs` are the kinds of output it takes, the best first."""

    def __init__(
        self,
        id: str,
        task_type: TaskType | None,
        metric: Metric,
        inputs: Sequence[str],
        minimize: bool,
    ) -> None:
        self.metric, self.inputs = metric, inputs
        if metric.stock_name and not _is_for_numbers(metric):
            task_type = "classif"
        declaration = {"task_type": task_type, **_declaration(metric, inputs)}
        if metric in (declaration.get("loss"), declaration.get("score")):
            declaration["properties"] = ["multioutput"]
        if metric.takes("sample_weight"):
            declaration["properties"] = [*declaration.get("properties", ()), "weights"]
        usual = next((kind for kind in inputs if kind != "decision"), inputs[0])
        super().__init__(id, minimize=minimize, predict_type=usual, **declaration)

    def _parameters(self) -> Mapping[str, Any]:
        return self.metric.keywords

    @property
    def same_as(self) -> str:
        """The key of the built-in measure, if it is one of scikit-learn's with that formula."""
        return _SAME_AS.get(
            "" if self.metric.keywords else str(self.metric.stock_name), super().same_as
        )

    def choose_input(self, available: Collection[str]) -> None:
        """Take the first of `inputs` that there is, as a scorer does."""
        usable = (kind for kind in self.inputs if kind in available)
        self.predict_type = next(usable, "prob" if "prob" in self.inputs else self.inputs[0])

    def as_mean(self) -> Measure | None:
        """Return a mean of the function's values for single rows, which checks that it is right.

        That is slow, and is tried only for users' functions. scikit-learn's means are known.
        """
        if self.is_mean_loss or self.metric.stock_name is not None:
            return super().as_mean()
        mean = Measure(
            self.id,
            loss=partial(_row_by_row, self.metric),
            minimize=self.minimize,
            predict_type=self.predict_type,
            properties=["multioutput"],
        )
        mean.part = self.part
        return mean.configure(use_weights=self.use_weights)

    def check(self, truth: Truth) -> None:
        """Raise an error unless the metric can score targets of this kind."""
        super().check(truth)
        if truth.n_classes == 2:
            self.metric.positive_label(truth)
        if _is_for_numbers(self.metric) and truth.observed.dtype.kind not in "fiub":
            raise InputError(
                f"`measure` {self.id!r} is for numbers, but the targets are none. Use a measure "
                f"such as {truth.default_measure(())!r}, or make the task with as_task_regr."
            )


def _is_for_numbers(metric: Metric) -> bool:
    """Say whether a metric is one of scikit-learn's for regression."""
    return bool(metric.stock_name) and metric.function.__module__.endswith("._regression")


def _declaration(metric: Metric, inputs: Sequence[str]) -> dict[str, Any]:
    """Return the hooks of a metric's measure: vectorised ones, if we have its formula."""
    name, keywords = metric.stock_name, dict(metric.keywords)
    if metric.row_wise:
        return {"loss": metric}
    if keywords.pop("pos_label", None) is not None and name != "brier_score_loss":
        return {"score": metric}
    if name in _MICRO_IS_ACCURACY and keywords == {"average": "micro"}:
        return {"loss": partial(_like, metric, accuracy_score)}
    if name in ROW_LOSSES:
        loss, kinds = ROW_LOSSES[name]
        if set(inputs) <= kinds and keywords.keys() <= signature(loss).parameters.keys():
            return {"loss": partial(_like, metric, partial(loss, **keywords))}
    if name in _BUILT_IN and set(inputs) <= _BUILT_IN[name][1] and not keywords:
        return _from_built_in(mlr_measures.get(_BUILT_IN[name][0]), metric)
    return {"score": metric}


def _from_built_in(measure: Measure, metric: Metric) -> dict[str, Any]:
    hooks: dict[str, Any] = measure.hooks
    if measure.predict_type == "prob":
        hooks = {name: partial(_on_ranks, hook) for name, hook in hooks.items()}
    # With `pooled`, the hook `linearised` only collects what that needs.
    unsigned = "linearised" if "pooled" in hooks else None
    signed = {n: h if n == unsigned else partial(_signed, metric.sign, h) for n, h in hooks.items()}
    if measure.task_type == "regr":
        signed["score"] = partial(_like, metric, hooks["score"])
    signed["range"] = tuple(sorted(metric.sign * end for end in measure.range))
    return {**signed, "task_type": measure.task_type, "properties": measure.properties}


def _from_scorer(scorer: Any, id: str | None) -> Measure:
    metric = Metric.of(scorer._score_func, scorer._kwargs, sign=scorer._sign)
    methods = np.atleast_1d(scorer._response_method)
    inputs = [_KIND_OF_METHOD[method] for method in methods if method in _KIND_OF_METHOD]
    if not inputs:
        raise InputError(
            f"The scorer of {metric.name!r} asks for {methods[0]}. Make it with the "
            'response_method "predict", "predict_proba" or "decision_function".'
        )
    return MetricMeasure(id or metric.name, None, metric, inputs, minimize=False)


def _from_function(
    function: Callable[..., Any],
    minimize: bool | None = None,
    predict_type: str | None = None,
    row_wise: bool = False,
    task_type: TaskType | None = None,
) -> Measure:
    metric = Metric.of(function, {}, row_wise=row_wise)
    parameters = list(signature(function).parameters)
    if parameters[:1] == ["estimator"] or parameters[1:3] == ["X", "y"]:
        raise InputError(
            f"{metric.name!r} scores an estimator, but a measure scores predictions. Pass a "
            "function of (y_true, y_pred), or a scorer from make_scorer."
        )
    if minimize is None:
        if metric.stock_name is None:
            raise InputError(
                f"It is unclear whether a smaller {metric.name!r} is better. Pass "
                "as_measure(function, minimize=True) or minimize=False."
            )
        # scikit-learn documents this rule for the names of its own metrics.
        minimize = metric.name.endswith(("_error", "_loss", "_deviance"))
    inputs: Sequence[str]
    if predict_type is not None:
        inputs = [check_choice("predict_type", predict_type, output_kinds())]
    elif metric.stock_name is not None:
        inputs = _INPUTS.get(metric.name, ["response"])
    else:
        second = "".join(parameters[1:2])
        inputs = ["prob" if "prob" in second or "score" in second else "response"]
        inputs = ["decision"] if "decision" in second else inputs
    return MetricMeasure(metric.name, task_type, metric, inputs, minimize)


def _adapt(x: Any, **settings: Any) -> Measure | None:
    if isinstance(x, str):
        from sklearn.metrics import get_scorer, get_scorer_names

        if x not in get_scorer_names():
            raise unknown("measure", x, [*mlr_measures, *get_scorer_names()])
        refuse_settings(settings)
        return _from_scorer(get_scorer(x), x)
    if hasattr(x, "_score_func"):
        refuse_settings(settings)
        return _from_scorer(x, None)
    return _from_function(x, **settings) if callable(x) else None


mlr_measures.adapters.append(_adapt)
