"""scikit-learn and imbalanced-learn: what their own classes add to the conventions."""

from copy import copy, deepcopy
from typing import Any

import numpy as np

from xplainfi.adapters.composites import (
    COLUMN_TRANSFORMER,
    FROZEN,
    PIPELINE,
    THRESHOLDED,
    settings,
    steps,
)
from xplainfi.adapters.library import LIBRARIES, Columns, Library, library_of
from xplainfi.base.classes import class_key, is_instance, package_of

#: Settings with an entry per column, or with columns in them. Their neutral values are words.
_POSITIONAL = ("categorical_features", "categories", "interaction_cst", "monotonic_cst")


class ScikitLearn(Library):
    """Owns the libraries' own classes; a user's subclass is held only to the conventions."""

    package, records_names = "sklearn", True

    def owns(self, model: Any) -> bool:
        """Say whether a model's class is one of the two libraries', or ours."""
        return package_of(model) in ("sklearn", "imblearn", "xplainfi")

    def is_fitted(self, model: Any) -> bool:
        """A pipeline is as fitted as its last step, and a fixed threshold as its classifier."""
        if is_instance(model, PIPELINE, FROZEN):
            inner = model.estimator if is_instance(model, FROZEN) else model.steps[-1][1]
            return library_of(inner).is_fitted(inner)
        if is_instance(model, THRESHOLDED[0]) and not hasattr(model, "estimator_"):
            return library_of(model.estimator).is_fitted(model.estimator)
        return super().is_fitted(model)

    def is_row_wise(self, model: Any) -> bool:
        """Its estimator checks demand that; only a user's function may look at other rows."""
        wraps = class_key(model) == "sklearn.FunctionTransformer"
        return not wraps or model.func is None or isinstance(model.func, np.ufunc)

    def columns(self, model: Any) -> Columns:
        """Ask the first step that rows reach."""
        if is_instance(model, *THRESHOLDED):
            first = steps(getattr(model, "estimator_", model.estimator), subclasses=True)[0]
            return library_of(first).columns(first)
        return super().columns(model)

    def threshold(self, model: Any) -> tuple[int, float] | None:
        """Read the two classifiers that move the threshold, if they cut probabilities."""
        if not is_instance(model, *THRESHOLDED) or model.response_method == "decision_function":
            return None
        if not hasattr(model, "predict_proba"):
            return None
        if is_instance(model, THRESHOLDED[0]):
            positive, value = model.pos_label, 0.5 if model.threshold == "auto" else model.threshold
        else:
            positive, value = model._curve_scorer._get_pos_label(), model.best_threshold_
        return 1 if positive is None else list(model.classes_).index(positive), float(value)

    def snapshot(self, model: Any) -> Any:
        """Share the grown trees of a forest, which a new fit replaces rather than changes."""
        members = getattr(steps(model)[-1], "estimators_", [])
        grown = members if isinstance(members, list) else np.ravel(members)
        return deepcopy(model, {id(tree): tree for tree in grown if hasattr(tree, "tree_")})

    def unfitted(self, model: Any) -> Any:
        """Let each step of a pipeline be copied as its own library wants."""
        if not is_instance(model, PIPELINE):
            return super().unfitted(model)
        twin = copy(model)
        twin.steps = [(name, library_of(step).unfitted(step)) for name, step in model.steps]
        return twin

    def positional_settings(self, model: Any) -> list[str]:
        """Find constraints and categories by column, and columns that are chosen by number."""
        if is_instance(model, COLUMN_TRANSFORMER):
            chosen = [np.ravel(columns) for _, _, columns in model.transformers]
            return ["transformers"] if any(each.dtype.kind in "ib" for each in chosen) else []
        values = settings(model)
        return [name for name in _POSITIONAL if not isinstance(values.get(name), str | None)]


LIBRARIES.append(ScikitLearn())


def widest_layer(estimator: Any) -> int:
    """Return the most neurons in a layer of scikit-learn's network, and 1 for any other model.

    A network behind a `ColumnTransformer` counts as another, as that takes most of the time.
    """
    *leading, last = steps(estimator)
    network = class_key(last) in ("sklearn.MLPClassifier", "sklearn.MLPRegressor")
    if not network or any(is_instance(step, COLUMN_TRANSFORMER) for step in leading):
        return 1
    return int(max(weights.shape[1] for weights in last.coefs_))


def with_penalty(logistic: Any, strength: float, l1_ratio: float = 0.0) -> Any:
    """Set the penalty of a `LogisticRegression`, whose parameters differ between versions.

    Before 1.8, `l1_ratio` is ignored without ``penalty="elasticnet"``. From 1.10, `C` is `alpha`.
    """
    if l1_ratio:
        logistic.l1_ratio = l1_ratio
        if getattr(logistic, "penalty", None) == "l2":
            logistic.penalty = "elasticnet"
    if hasattr(logistic, "alpha"):
        return logistic.set_params(alpha=strength)
    return logistic.set_params(C=1 / strength if strength else float("inf"))
