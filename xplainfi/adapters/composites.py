"""Looking inside scikit-learn's composite estimators, and imbalanced-learn's pipelines."""

from collections.abc import Callable, Iterator
from typing import Any, Self

from sklearn import get_config
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from xplainfi.adapters.library import library_of
from xplainfi.base.classes import is_instance, package_of
from xplainfi.base.types import Array, TaskType

PIPELINE = "sklearn.pipeline.Pipeline"
FROZEN = "sklearn.frozen.FrozenEstimator"
COLUMN_TRANSFORMER = "sklearn.compose.ColumnTransformer"
THRESHOLDED = (
    "sklearn.model_selection.FixedThresholdClassifier",
    "sklearn.model_selection.TunedThresholdClassifierCV",
)
_SEARCH = "sklearn.model_selection._search.BaseSearchCV"
_STACKS = ("sklearn.ensemble.StackingClassifier", "sklearn.ensemble.StackingRegressor")
_VOTES = ("sklearn.ensemble.VotingClassifier", "sklearn.ensemble.VotingRegressor")


class StandIn:
    """Takes the place of a part of a composite estimator, and changes how that is fitted.

    Parameters
    ----------
    part : estimator
        Gets every other call, so that a search can still set its parameters.
    fit : callable
        Is called as ``fit(part, X, y, sample_weight)``.
    """

    def __init__(self, part: Any, fit: Callable[[Any, Any, Any, Array | None], Any]) -> None:
        self.part, self._fit = part, fit

    def __getattr__(self, name: str) -> Any:
        if name in ("part", "fit_transform", "fit_predict", "__deepcopy__", "__setstate__"):
            raise AttributeError(name)
        return getattr(self.part, name)

    def __sklearn_clone__(self) -> "StandIn":
        return StandIn(library_of(self.part).unfitted(self.part), self._fit)

    def __sklearn_is_fitted__(self) -> bool:
        return library_of(self.part).is_fitted(self.part)

    def set_params(self, **params: Any) -> Self:
        """Set the part's parameters."""
        self.part.set_params(**params)
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Array | None = None) -> Self:
        """Fit the part."""
        self._fit(self.part, X, y, sample_weight)
        return self


def settings(estimator: Any, deep: bool = False) -> dict[str, Any]:
    """Return an estimator's parameters; one without `get_params` has none."""
    return dict(estimator.get_params(deep=deep)) if hasattr(estimator, "get_params") else {}


def _children(value: Any) -> Iterator[Any]:
    """Yield the estimators in a setting, which may hold lists of steps or a search's grid."""
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _children(item)
    elif hasattr(value, "fit") and not isinstance(value, type):
        yield value.part if isinstance(value, StandIn) else value


def parts(estimator: Any) -> list[Any]:
    """List an estimator and all those in its settings, at any depth."""
    return [estimator, *(p for child in _children(settings(estimator)) for p in parts(child))]


def replace_part(estimator: Any, part: Any, new: Any) -> None:
    """Put another object in the place of one of an estimator's parts."""
    if paths := [path for path, value in settings(estimator, deep=True).items() if value is part]:
        estimator.set_params(**dict.fromkeys(paths, new))


def pipeline_steps(pipeline: Any) -> list[Any]:
    """List the steps that act when a pipeline predicts; imbalanced-learn's resamplers do not."""
    return [step for step in _children(pipeline.steps) if not hasattr(step, "fit_resample")]


def steps(estimator: Any, subclasses: bool = False) -> list[Any]:
    """List the steps that rows pass through, looking inside pipelines, searches and freezers.

    A subclass of these may predict in any way, and is one step unless `subclasses` is set.
    """
    if isinstance(estimator, StandIn):
        return steps(estimator.part, subclasses)
    if subclasses or package_of(estimator) in ("sklearn", "imblearn"):
        if is_instance(estimator, PIPELINE):
            found = [s for step in pipeline_steps(estimator) for s in steps(step, subclasses)]
            return found or ["passthrough"]
        if is_instance(estimator, FROZEN, _SEARCH):
            return steps(getattr(estimator, "best_estimator_", estimator.estimator), subclasses)
    return [estimator]


def receivers(estimator: Any) -> list[Any]:
    """List an estimator and those inside it that get its columns as they are."""
    if is_instance(estimator, PIPELINE):
        inner = pipeline_steps(estimator)[:1]
    elif is_instance(estimator, _SEARCH):
        inner = [getattr(estimator, "best_estimator_", estimator.estimator)]
    elif is_instance(estimator, *_STACKS):
        inner = list(_children(estimator.estimators))
    elif is_instance(estimator, FROZEN, "sklearn.pipeline.FeatureUnion"):
        inner = list(_children(settings(estimator)))
    elif hasattr(estimator, "predict"):
        inner = [child for child in _children(settings(estimator)) if hasattr(child, "predict")]
    else:
        inner = []
    return [estimator, *(each for child in inner for each in receivers(child))]


def can(estimator: Any, method: str) -> bool:
    """Say whether an estimator has a method, or will have it once it is fitted."""
    last = steps(estimator)[-1]
    default_stack = is_instance(last, *_STACKS) and last.final_estimator is None
    return hasattr(type(last) if default_stack else estimator, method)


def task_type_of(estimator: Any) -> TaskType | None:
    """Return the kind of task that an estimator says it learns, if it says so."""
    last = steps(estimator, subclasses=True)[-1]
    if (known := library_of(last).task_type(last)) is not None:
        return known
    declared = getattr(estimator, "_estimator_type", None)
    if hasattr(estimator, "__sklearn_tags__"):
        declared = get_tags(estimator).estimator_type or declared
    if declared == "regressor":
        return "regr"
    if declared in ("outlier_detector", "density_estimator", "DensityEstimator"):
        return "unsupervised"
    classifies = hasattr(estimator, "predict_proba") or hasattr(estimator, "classes_")
    return "classif" if declared == "classifier" or classifies else None


def weight_argument(estimator: Any) -> str | None:
    """Return the keyword under which `fit` takes sample weights, if it does."""
    if is_instance(estimator, PIPELINE):
        name, last = estimator.steps[-1]
        resamples = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
        if resamples or (inner := weight_argument(last)) is None:
            return None
        return inner if get_config()["enable_metadata_routing"] else f"{name}__{inner}"
    if is_instance(estimator, _SEARCH):
        return weight_argument(estimator.estimator)
    if is_instance(estimator, "sklearn.compose.TransformedTargetRegressor"):
        return (
            "sample_weight" if estimator.regressor is None else weight_argument(estimator.regressor)
        )
    members = _children(estimator.estimators) if is_instance(estimator, *_STACKS, *_VOTES) else ()
    takes = all(has_fit_parameter(each, "sample_weight") for each in list(members) or [estimator])
    return "sample_weight" if takes else None


def frozen_because(everything: list[Any]) -> str | None:
    """Say what would keep its old fit when an estimator, given by its `parts`, is fitted anew."""
    if not hasattr(everything[0], "fit"):
        return "it has no `fit`"
    for part in everything:
        if is_instance(part, FROZEN):
            return f"it holds a frozen {type(part.estimator).__name__}"
        for name, value in settings(part).items():
            if (name, str(value)) in (("cv", "prefit"), ("prefit", "True")):
                return f"its {type(part).__name__} has {name}={value!r}"
            owner = getattr(value, "__self__", None)
            if hasattr(owner, "predict") and not isinstance(owner, type):
                return f"its {type(part).__name__} calls a fitted {type(owner).__name__}"
    return None
