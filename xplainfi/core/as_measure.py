"""Where anything that can stand for a measure becomes one."""

from collections import Counter
from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from attrs import frozen
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from xplainfi.base.errors import InputError, listing, unknown
from xplainfi.base.types import Array, TaskType
from xplainfi.core.measure import Measure
from xplainfi.core.registry import mlr_measures
from xplainfi.core.truth import Truth

#: Scorers that equal a built-in measure, up to the sign, and so can be vectorised.
_BUILT_IN = {
    "accuracy": "classif.acc",
    "neg_mean_absolute_error": "regr.mae",
    "neg_mean_squared_error": "regr.mse",
    "neg_root_mean_squared_error": "regr.rmse",
    "r2": "regr.rsq",
    "roc_auc": "classif.auc",
}
#: Metrics that use only the order of their input, so that probabilities serve as decision values.
_ON_RANKS = ("average_precision_score", "roc_auc_score", "top_k_accuracy_score")
#: How the names of scikit-learn's regression metrics end.
_REGRESSION_ENDINGS = ("_error", "_deviance", "r2_score", "variance_score", "pinball_loss")


def as_measure(
    x: Any,
    *,
    minimize: bool | None = None,
    predict_type: str | None = None,
    row_wise: bool = False,
    task_type: TaskType | None = None,
    id: str | None = None,
) -> Measure:
    """Turn a key, a scikit-learn scorer or its name, or a metric function into a `Measure`.

    Parameters
    ----------
    x : Measure, str, scorer or callable
        A function is called as ``x(y_true, y_pred)``, with `sample_weight` if it takes that and
        the task has weights. Probabilities come as scikit-learn gives them: a column per class in
        sorted order or, for two classes, only the second of these. A scorer that would rank by
        `decision_function` ranks by the probabilities.
    minimize : bool, optional
        Whether smaller is better. Needed for a function, unless its name ends in ``_score``,
        ``_error`` or ``_loss``.
    predict_type : {"response", "prob"}, optional
        What a function gets. By default probabilities if its second parameter has "prob" or
        "score" in its name, as in scikit-learn's metrics.
    row_wise : bool
        The function returns one loss per row, and the score is their mean. This enables
        ``obs_loss()`` and the row-wise tests.
    task_type : {"regr", "classif"}, optional
        The tasks that a function can score.
    id : str, optional
        The name in result tables.

    Examples
    --------
    >>> from xplainfi import as_measure
    >>> as_measure("neg_mean_absolute_error").minimize
    False
    >>> as_measure(lambda y, p: (y - p) ** 4, minimize=True, row_wise=True, id="quartic").properties
    ['obs_loss', 'weights']
    """
    if callable(x) and not hasattr(x, "_score_func"):
        return _from_function(x, minimize, predict_type, row_wise, task_type, id)
    if (minimize, predict_type, task_type) != (None, None, None) or row_wise:
        raise InputError("Only `id` can be set for a key or a scorer; leave the others out.")
    measure = _from_ready_made(x)
    return measure if id is None else measure.configure(id=id)


def as_measures(x: Any, truth: Truth, predict_type: str) -> list[Measure]:
    """Return one or several measures, checked against the outcomes; None gives the default."""
    if x is None:
        brier = "classif.bbrier" if truth.n_classes == 2 else "classif.mbrier"
        x = "regr.mse" if not truth.n_classes else brier if predict_type == "prob" else "classif.ce"
    measures = [as_measure(item) for item in (x if isinstance(x, list | tuple) else [x])]
    if not measures:
        raise InputError("`measure` is an empty list. Pass a measure, or None for the default.")
    if repeated := [id for id, count in Counter(m.id for m in measures).items() if count > 1]:
        raise InputError(f"Several measures are called {listing(repeated)}; give each its own id.")
    for measure in measures:
        measure.check(truth)
    return measures


def _from_ready_made(x: Any) -> Measure:
    if isinstance(x, Measure):
        return x.clone()
    if isinstance(x, str) and x in mlr_measures:
        measure: Measure = mlr_measures.get(x)
        return measure
    if not isinstance(x, str) and not callable(x):
        raise InputError(
            "`measure` must be a Measure, a key such as 'regr.mse', a scikit-learn scorer or a "
            f"function; got {type(x).__name__}."
        )
    from sklearn.metrics import get_scorer, get_scorer_names

    if isinstance(x, str) and x not in get_scorer_names():
        raise unknown("measure", x, [*mlr_measures, *get_scorer_names()])
    if isinstance(x, str) and x in _BUILT_IN:
        return _maximised(mlr_measures.get(_BUILT_IN[x]), x)
    scorer = get_scorer(x)
    metric = scorer._score_func
    name = getattr(metric, "__name__", "scorer")
    stock = getattr(metric, "__module__", "").startswith("sklearn.")
    parameters = signature(metric).parameters
    one_class = "pos_label" in parameters and "pos_label" not in scorer._kwargs
    one_class &= scorer._kwargs.get("average", "binary") == "binary"
    return Measure(
        x if isinstance(x, str) else name,
        None if not stock else "regr" if name.endswith(_REGRESSION_ENDINGS) else "classif",
        score=_Scorer(scorer, one_class),
        minimize=False,
        predict_type=_scorer_input(scorer, name),
        properties=["weights"] * ("sample_weight" in parameters)
        + ["positive"] * (one_class and "brier" not in name),
    )


def _scorer_input(scorer: Any, name: str) -> str:
    """Return the predictions that a scorer takes: those of the first method that it lists."""
    methods = np.atleast_1d(scorer._response_method)
    if methods[0] == "predict":
        return "response"
    if methods[0] == "predict_proba" or (name in _ON_RANKS and "predict_proba" in methods):
        return "prob"
    raise InputError(
        f"The scorer of {name!r} asks for {methods[0]}, but measures get classes or probabilities. "
        'Make it with response_method="predict_proba" or "predict".'
    )


def _maximised(measure: Measure, id: str) -> Measure:
    """Return a built-in measure the way scikit-learn reports it: larger is better."""
    if measure.minimize:
        for hook in ("_loss", "_score", "_linearised"):
            setattr(measure, hook, getattr(measure, hook) and _Negated(getattr(measure, hook)))
        measure.minimize, measure.range = False, (-measure.range[1], -measure.range[0])
    return measure.configure(id=id, label=id)


def _from_function(
    function: Callable[..., Any],
    minimize: bool | None,
    predict_type: str | None,
    row_wise: bool,
    task_type: TaskType | None,
    id: str | None,
) -> Measure:
    name = getattr(getattr(function, "func", function), "__name__", "metric").strip("<>")
    parameters = list(signature(function).parameters)
    if parameters[:1] == ["estimator"] or parameters[1:3] == ["X", "y"]:
        raise InputError(
            f"{name!r} scores an estimator, but a measure scores predictions. Pass a function of "
            "(y_true, y_pred), or a scorer from make_scorer."
        )
    if minimize is None:
        if not name.endswith(("_score", "_error", "_loss")):
            raise InputError(
                f"It is unclear whether a smaller {name!r} is better. Pass "
                "as_measure(function, minimize=True) or minimize=False."
            )
        minimize = not name.endswith("_score")
    if predict_type is None:
        second = "".join(parameters[1:2])
        if "decision" in second:
            raise InputError(
                f"{name!r} takes decision values, but measures get classes or probabilities. Use "
                "another metric, or say which of these it gets with as_measure(predict_type=...)."
            )
        predict_type = "prob" if "prob" in second or "score" in second else "response"
    hook = _Metric(function, weighted=not row_wise)
    return Measure(
        id or name,
        task_type,
        loss=hook if row_wise else None,
        score=None if row_wise else hook,
        minimize=minimize,
        predict_type=predict_type,
        properties=["weights"] * ("sample_weight" in parameters),
    )


@frozen
class _Negated:
    hook: Callable[..., Array]

    def __call__(self, truth: Truth, predicted: Array) -> Array:
        return -self.hook(truth, predicted)


def _weight_argument(truth: Truth) -> dict[str, Array]:
    return {} if truth.weights is None else {"sample_weight": truth.weights}


def _sorted_classes(truth: Truth) -> Array:
    return np.argsort(truth.labelled(np.arange(truth.n_classes)))


@frozen
class _Metric:
    """Calls ``function(y_true, y_pred)`` once per repeat."""

    function: Callable[..., Any]
    weighted: bool

    def __call__(self, truth: Truth, predicted: Array) -> Array:
        if predicted.ndim == 3:
            order = _sorted_classes(truth)
            predicted = predicted[..., order[1] if len(order) == 2 else order]
        else:
            predicted = truth.labelled(predicted)
        y = truth.labelled(truth.values)
        weights = _weight_argument(truth) if self.weighted else {}
        values = np.array(
            [self.function(y, repeat, **weights) for repeat in predicted], dtype=float
        )
        if values.shape[1:] != (() if self.weighted else y.shape):
            raise InputError(
                f"The metric returned shape {values.shape[1:]}. It must return one number or, with "
                "as_measure(function, row_wise=True), one per row."
            )
        return values


class _Echo(BaseEstimator):  # type: ignore[misc]
    """Lets a scorer score predictions that already exist: they are passed as its X."""

    def predict(self, X: Array) -> Array:
        return X

    def predict_proba(self, X: Array) -> Array:
        return X


class _EchoRegressor(RegressorMixin, _Echo):  # type: ignore[misc]
    pass


class _EchoClassifier(ClassifierMixin, _Echo):  # type: ignore[misc]
    def __init__(self, classes_: Array) -> None:
        self.classes_ = classes_


@frozen
class _Scorer:
    """Calls a scikit-learn scorer once per repeat."""

    scorer: Any
    about_one_class: bool

    def __call__(self, truth: Truth, predicted: Array) -> Array:
        y = truth.labelled(truth.values)
        echo = _EchoRegressor()
        if truth.n_classes:
            # Such a scorer takes 1 to be the positive class, so the classes are renamed.
            renamed = self.about_one_class and truth.n_classes == 2
            labels = np.array([1, 0]) if renamed else truth.labelled(np.arange(truth.n_classes))
            order = np.argsort(labels)
            echo, y = _EchoClassifier(labels[order]), labels[truth.values]
            predicted = predicted[..., order] if predicted.ndim == 3 else labels[predicted]
        weights = _weight_argument(truth)
        return np.array([self.scorer(echo, repeat, y, **weights) for repeat in predicted])
