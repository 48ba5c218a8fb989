"""scikit-survival: its estimators, and its forests as node arrays."""

from typing import Any

import numpy as np

from xplainfi.adapters.library import LIBRARIES, Rows
from xplainfi.adapters.scikit_learn import ScikitLearn
from xplainfi.adapters.sklearn_trees import read_trees
from xplainfi.base.classes import class_key, is_instance, package_of
from xplainfi.base.survival import Steps
from xplainfi.base.types import Array, TaskType
from xplainfi.kernels.nodes import Ensemble

_BOOSTERS = (
    "sksurv.ComponentwiseGradientBoostingSurvivalAnalysis",
    "sksurv.GradientBoostingSurvivalAnalysis",
)


class ScikitSurvival(ScikitLearn):
    """It follows scikit-learn's conventions, with a structured target."""

    package = "sksurv"

    def owns(self, model: Any) -> bool:
        """Say whether a model's class is one of the library's."""
        return package_of(model) == self.package

    def task_type(self, model: Any) -> TaskType | None:
        """All that predict are for survival."""
        return "surv" if hasattr(model, "predict") else None

    def fits_itself(self, model: Any) -> bool:
        """Cox's model fails on a constant column, as refits without a feature have it."""
        return class_key(model) == "sksurv.CoxPHSurvivalAnalysis"

    def fit(self, model: Any, training: Rows, validation: Rows | None) -> None:
        """Give constant columns a penalty. Their coefficient is then 0, and the others stay."""
        alpha = model.alpha
        constant = np.ptp(np.asarray(training.X, dtype=float), axis=0) == 0
        model.set_params(alpha=np.where(constant, 1.0, alpha)).fit(training.X, training.y)
        model.set_params(alpha=alpha)

    def risk(self, model: Any, X: Any) -> Any:
        """Some predict a time, which is larger for a smaller risk."""
        return model.predict(X) * (1 if getattr(model, "_predict_risk_score", True) else -1)

    def gives_curves(self, model: Any) -> bool:
        """Some settings leave a model with the method, but without a baseline hazard."""
        lacking = (
            getattr(model, "low_memory", False)
            or not getattr(model, "fit_baseline_model", True)
            or (class_key(model) in _BOOSTERS and model.loss != "coxph")
        )
        return not lacking and super().gives_curves(model)

    def curves(self, model: Any, X: Any, times: Array) -> Array:
        """Read one array, rather than a function per row."""
        if not is_instance(model, "sksurv.base.SurvivalAnalysisMixin"):
            return super().curves(model, X, times)
        # The array has a column per training time, so many rows go in pieces.
        step = max(1, 2**22 // len(model.unique_times_))
        pieces = (X[start : start + step] for start in range(0, X.shape[0], step))
        found = (model.predict_survival_function(rows, return_array=True) for rows in pieces)
        return np.concatenate([Steps(model.unique_times_, each).at(times) for each in found])


def read_survival_forest(model: Any, times: Array) -> Ensemble:
    """Read a survival tree or forest. Its outputs are the risk, and the curve at some times.

    A node has the cumulative hazard and the curve at every training time, and the risk is the sum
    of the first over the times of events.
    """
    estimators = getattr(model, "estimators_", [model])
    events = np.zeros((len(model.unique_times_), 2))
    events[:, 0] = model.is_event_time_

    def values(tree: Any) -> Array:
        if model.low_memory:
            return np.asarray(tree.value[:, 0])
        found, flat = (
            np.zeros((tree.node_count, 1 + len(times))),
            tree.value.reshape(-1, events.size),
        )
        for leaf in np.flatnonzero(tree.children_left < 0):
            found[leaf, 0] = flat[leaf] @ events.ravel()
        last = np.searchsorted(model.unique_times_, times, side="right") - 1
        found[:, 1:] = np.where(last < 0, 1, flat[:, 2 * last + 1])
        return found

    trees = read_trees(estimators, np.zeros(1 + len(times)), values)
    return Ensemble(trees, "identity", divisor=len(estimators))


def read_survival_boosting(model: Any) -> Ensemble:
    """Read gradient boosting under Cox's loss."""
    if model.loss != "coxph" or model.dropout_rate:
        raise NotImplementedError("its trees do not simply add up to the log hazard ratio")
    trees = read_trees(
        model.estimators_.ravel(), np.zeros(1), lambda tree: tree.value * model.learning_rate
    )
    return Ensemble(trees, "identity")


LIBRARIES.append(ScikitSurvival())
