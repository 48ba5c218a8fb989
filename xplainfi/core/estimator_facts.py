"""What can be read off a scikit-learn-style estimator, through any wrappers around it."""

from typing import Any

from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from xplainfi.base.types import TaskType

_SEARCHES = {
    f"sklearn.{kind}SearchCV" for kind in ("Grid", "Randomized", "HalvingGrid", "HalvingRandom")
}


def class_key(estimator: Any) -> str:
    """Name an object's exact class with its library, such as "sklearn.Ridge", without imports."""
    kind = type(estimator)
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


def with_penalty(logistic: Any, strength: float) -> Any:
    """Set the penalty of a `LogisticRegression`, which is `alpha` from scikit-learn 1.10 on."""
    if hasattr(logistic, "alpha"):
        return logistic.set_params(alpha=strength)
    return logistic.set_params(C=1 / strength if strength else float("inf"))


def is_search(estimator: Any) -> bool:
    """Say whether an estimator is one of scikit-learn's hyperparameter searches."""
    return class_key(estimator) in _SEARCHES


def flatten(estimator: Any) -> list[Any]:
    """List the steps that rows pass through, looking inside pipelines, searches and freezers."""
    key = class_key(estimator)
    if key == "sklearn.Pipeline":
        steps = [step for _, step in estimator.steps if step is not None and step != "passthrough"]
        return [inner for step in steps for inner in flatten(step)] or ["passthrough"]
    if key == "sklearn.FrozenEstimator" or is_search(estimator):
        return flatten(getattr(estimator, "best_estimator_", estimator.estimator))
    return [estimator]


def can(estimator: Any, method: str) -> bool:
    """Say whether an estimator has a method, or will have it once it is fitted."""
    last = flatten(estimator)[-1]
    default_stack = class_key(last).startswith("sklearn.Stacking") and last.final_estimator is None
    return hasattr(type(last) if default_stack else estimator, method)


def is_fitted(estimator: Any) -> bool:
    """Say whether an estimator has been fitted."""
    if not hasattr(estimator, "__sklearn_tags__"):
        return any(name.endswith("_") and name[0] != "_" for name in vars(estimator))
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def task_type_of(estimator: Any) -> TaskType | None:
    """Return the kind of task that an estimator says it learns, if it says so."""
    declared = getattr(estimator, "_estimator_type", None)
    if hasattr(estimator, "__sklearn_tags__"):
        declared = get_tags(estimator).estimator_type or declared
    if declared == "regressor":
        return "regr"
    classifies = hasattr(estimator, "predict_proba") or hasattr(estimator, "classes_")
    return "classif" if declared == "classifier" or classifies else None


def weight_argument(estimator: Any) -> str | None:
    """Return the keyword under which `fit` takes sample weights, if it does."""
    if class_key(estimator) == "sklearn.Pipeline":
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        routed = get_config()["enable_metadata_routing"]
        return inner and (inner if routed else f"{name}__{inner}")
    if is_search(estimator):
        return weight_argument(estimator.estimator)
    if class_key(estimator) == "sklearn.TransformedTargetRegressor":
        return (
            "sample_weight" if estimator.regressor is None else weight_argument(estimator.regressor)
        )
    if class_key(estimator).startswith(("sklearn.Stacking", "sklearn.Voting")):
        parts = [part for _, part in estimator.estimators if part != "drop"]
        takes = all(has_fit_parameter(part, "sample_weight") for part in parts)
        return "sample_weight" if takes else None
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def widest_layer(estimator: Any) -> int:
    """Return the most units in a layer of scikit-learn's network, and 1 for any other model.

    A network behind a `ColumnTransformer` counts as another, as that takes most of the time.
    """
    *steps, last = flatten(estimator)
    behind = "sklearn.ColumnTransformer" in map(class_key, steps)
    if behind or not class_key(last).startswith("sklearn.MLP"):
        return 1
    return int(max(weights.shape[1] for weights in last.coefs_))


def reads_categories(estimator: Any) -> bool:
    """Say whether the first step is a booster, which takes categories but refuses text."""
    first = class_key(flatten(estimator)[0])
    return first.startswith(("xgboost.", "lightgbm.", "sklearn.HistGradientBoosting"))
