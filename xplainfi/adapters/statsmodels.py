"""statsmodels: the results of its regression models, from formulas and from arrays."""

import re
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.adapters.library import LIBRARIES, Columns, Library, Predictor
from xplainfi.adapters.statsmodels_glm import StatsmodelsGLM
from xplainfi.base.classes import class_key, is_instance
from xplainfi.base.errors import InputError
from xplainfi.base.frames import ArrayContainer, Container
from xplainfi.base.survival import proportional_hazards
from xplainfi.base.types import Array, TaskType
from xplainfi.core.task import Task

_MODEL = "statsmodels.base.model.Model"
_COX = "statsmodels.duration.hazard_regression.PHRegResults"
#: Models whose `predict` takes more than one table of features, or something else, with what.
_NEEDS_MORE = {
    "statsmodels.tsa.base.tsa_model.TimeSeriesModel": "a range of times",
    "statsmodels.gam.generalized_additive_model.GLMGam": "`exog_smooth`",
}


class Statsmodels(Library):
    """A result can only predict. A `GLM` that is not fitted stands for its settings."""

    package = "statsmodels"
    classes = ("statsmodels.base.wrapper.ResultsWrapper", "statsmodels.base.model.Results", _MODEL)

    def as_estimator(self, model: Any) -> Any:
        """Wrap a `GLM`."""
        return StatsmodelsGLM.like(model) if class_key(model) == "statsmodels.GLM" else model

    def task_type(self, model: Any) -> TaskType | None:
        """`PHReg` is for survival."""
        return "surv" if is_instance(model, _COX) else None

    def is_estimator(self, model: Any) -> bool:
        """None of its objects is."""
        return False

    def check_fitted(self, model: Any) -> None:
        """Refuse a result whose `predict` would silently do without a part of the model."""
        if is_instance(model, _MODEL):
            raise InputError(
                "`learner` is a statsmodels model; pass the result of its fit(), or a GLM to refit."
            )
        design = model.model
        needs = [what for kind, what in _NEEDS_MORE.items() if is_instance(design, kind)]
        inflation = getattr(design, "exog_infl", None)
        if inflation is not None and np.ptp(inflation) > 0:
            needs.append("`exog_infl`")
        if is_instance(model, _COX) and design.offset is not None:
            needs.append("an `offset`")
        if needs:
            raise InputError(
                f"`learner` is a {type(design).__name__}, which predicts from {needs[0]}. Pass a "
                "function that takes a table of features and returns a prediction per row."
            )

    def had_offset(self, model: Any) -> bool:
        """An exposure is one too. The flags outlive remove_data()."""
        return any(
            getattr(model.model, name, None) is not None
            or getattr(model.model, f"_has_{name}", False)
            for name in ("exposure", "offset")
        )

    def takes_offset(self, model: Any) -> bool:
        """Say whether its `predict` does."""
        return "offset" in signature(model.model.predict).parameters

    def is_row_wise(self, model: Any) -> bool:
        """A formula can hold any code."""
        return not _has_formula(model)

    def container(self, model: Any, task: Task) -> Container:
        """A formula needs a pandas frame, and anything else takes an array."""
        return Container() if _has_formula(model) else ArrayContainer()

    def snapshot(self, model: Any) -> Any:
        """A result does not change."""
        return model

    def predictor(self, model: Any, task: Task) -> Predictor:
        """Without a formula, add the design's constant column unless the task has it."""
        labels = None if task.classes is None else _labels(model.model, task.classes)
        predict, curves = model.predict, None
        if is_instance(model, _COX):
            predict = partial(_log_hazard, model)
            curves = partial(_cox_curves, model) if model.model.surv.nstrat == 1 else None
        if _has_formula(model):
            return Predictor(predict, labels=labels, curves=curves)
        data = model.model.data
        if data.orig_exog is None:
            raise InputError(
                "`learner` has forgotten its columns in remove_data(). Pass a function instead, "
                "such as lambda X: fit.predict(sm.add_constant(X[inputs]))."
            )
        exog = pd.DataFrame(data.orig_exog)
        named = isinstance(data.orig_exog, pd.DataFrame | pd.Series)
        names, at = [str(name) for name in exog.columns], data.const_idx
        constant = None
        if at is not None:
            by_name = named and not isinstance(task.container, ArrayContainer)
            has_it = names[at] in map(str, task.feature_names)
            if not (has_it if by_name else task.n_features == len(names)):
                constant = int(at), float(exog.iat[0, at])
                del names[at]
        columns = Columns(names if named else None, len(names))
        return Predictor(partial(_predict, predict, constant), columns, labels, curves=curves)


def _has_formula(result: Any) -> bool:
    return getattr(result.model, "formula", None) is not None


def _predict(predict: Any, constant: tuple[int, float] | None, X: Array, **offset: Array) -> Any:
    exog = np.asarray(X, dtype=float)
    return predict(exog if constant is None else np.insert(exog, *constant, axis=1), **offset)


def _log_hazard(result: Any, X: Any) -> Array:
    exog = X if _has_formula(result) else np.asarray(X, dtype=float)
    return np.asarray(result.predict(exog=exog, pred_type="lhr").predicted_values)


def _cox_curves(result: Any, X: Any, times: Array) -> Array:
    baseline = result.baseline_cumulative_hazard_function[0](times)
    return proportional_hazards(baseline, _log_hazard(result, X)).T


def cox_coefficients(result: Any, columns: list[str]) -> tuple[Array, float]:
    """Return the coefficients of some columns in a `PHReg`, and the intercept 0."""
    if not _has_formula(result):
        return np.asarray(result.params), 0.0
    if not set(names := result.model.exog_names) <= set(columns):
        raise NotImplementedError("its formula has other terms than plain columns")
    return pd.Series(result.params, names).reindex(columns, fill_value=0.0).to_numpy(), 0.0


def _labels(design: Any, classes: pd.Index) -> list[Any]:
    """Return the classes in the order of `Predictor.labels`.

    A formula turns text, categories and booleans into one indicator per level, called
    ``y[level]``. A binomial model takes the first of two as its successes.
    """
    if is_instance(design, "statsmodels.miscmodels.ordinal_model.OrderedModel"):
        return list(design.labels)
    if is_instance(design, "statsmodels.discrete.discrete_model.MNLogit"):
        return [_read_label(text, classes) for _, text in sorted(design._ynames_map.items())]
    names = "\n".join(map(str, np.ravel(design.endog_names)))
    if levels := re.fullmatch(r"(.*)\[(.*)\]\n\1\[(.*)\]", names):
        return [_read_label(levels[3], classes), _read_label(levels[2], classes)]
    return [0, 1]


def _read_label(text: Any, classes: pd.Index) -> Any:
    """Return the class that statsmodels wrote as some text, or else the value that this spells."""
    spelled = {"False": False, "True": True}
    spelled |= {write(label): label for write in (repr, str) for label in classes}
    if str(text) in spelled:
        return spelled[str(text)]
    number = pd.to_numeric(text, errors="coerce")
    return text if pd.isna(number) else number


LIBRARIES.append(Statsmodels())
