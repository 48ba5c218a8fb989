"""lifelines: its regression models, fitted or not."""

import re
from copy import deepcopy
from inspect import signature
from typing import Any, Self

import numpy as np
import pandas as pd

from xplainfi.adapters.library import LIBRARIES, Library
from xplainfi.adapters.wrapper import Wrapper
from xplainfi.base.classes import is_instance
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array

_COX, _AALEN = "lifelines.CoxPHFitter", "lifelines.AalenAdditiveFitter"
_AFT = "lifelines.fitters.ParametericAFTRegressionFitter"
_TIME, _EVENT, _WEIGHT = "..time", "..event", "..weight"


class LifelinesModel(Wrapper):
    """A fitter as an estimator.

    Parameters
    ----------
    kind : type
        Its class.
    settings : dict
        The arguments of that.
    formulas : dict of str to str, or None
        For each parameter of the distribution, if an earlier fit has shown them.
    entry : str or None
        The column of delayed entries in that fit.
    """

    task_type = "surv"
    model_: Any

    def __init__(
        self,
        kind: type,
        settings: dict[str, Any],
        formulas: dict[str, str] | None = None,
        entry: str | None = None,
    ) -> None:
        self.kind, self.settings, self.formulas, self.entry = kind, settings, formulas, entry

    @property
    def name(self) -> str:  # type: ignore[override]
        """The fitter's class."""
        return self.kind.__name__

    @property
    def row_wise(self) -> bool:  # type: ignore[override]
        """Whether no formula calls a function."""
        return not any("(" in each or "{" in each for each in (self.formulas or {}).values())

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        """Fit without the terms of constant columns, which lifelines refuses."""
        if self.entry is not None:
            raise InputError(
                f"`learner` was fitted with delayed entry ({self.entry!r}), which a task does not "
                'have. Use a method that does not refit, with resampling="all_test".'
            )
        frame, fitter = _frame(X), self.kind(**self.settings)
        strata = np.ravel(self.settings.get("strata") or []).tolist()
        constant = set(frame.columns[frame.nunique(dropna=False) < 2])
        formulas = self.formulas or {"": _sum_of(frame.columns.difference(strata, sort=False))}
        formulas = {key: _without(formula, constant) for key, formula in formulas.items()}
        first, *others = formulas.values()
        arguments: dict[str, Any] = {"formula": first}
        if is_instance(fitter, _AFT) and others:
            arguments["ancillary"] = others[0]
        elif not is_instance(fitter, _COX, _AALEN, _AFT):
            arguments = {"regressors": formulas if self.formulas else first}
        added = {_TIME: y["time"], _EVENT: y["event"]}
        if sample_weight is not None:
            added[_WEIGHT], arguments["weights_col"] = sample_weight, _WEIGHT
        self.model_ = fitter.fit(frame.assign(**added), _TIME, _EVENT, **arguments)
        return self

    def predict(self, X: Any) -> Array:
        """Return the log hazard ratio, or else minus the log of the median or the mean time."""
        fitter, frame = self.model_, _frame(X)
        if is_instance(fitter, _COX) and fitter.baseline_estimation_method == "breslow":
            return np.asarray(fitter.predict_log_partial_hazard(frame).loc[frame.index])
        if is_instance(fitter, _COX):
            return np.asarray(np.log(fitter.predict_partial_hazard(frame)))
        if is_instance(fitter, _AFT):
            return np.asarray(-np.log(fitter.predict_median(frame)))
        return np.asarray(-fitter.predict_expectation(frame).loc[frame.index])

    def survival_at(self, X: Any, times: Array) -> Array:
        """Return its curves. With strata, they come in another order than the rows."""
        fitter, frame = self.model_, _frame(X)
        if is_instance(fitter, _AALEN):  # It ignores `times`, and is not bounded by 1.
            own = fitter.predict_survival_function(frame).clip(upper=1)
            return np.asarray(own.reindex(times, method="ffill", fill_value=1.0).T)
        return np.asarray(fitter.predict_survival_function(frame, times=times)[frame.index].T)

    def linear_predictor(self, columns: list[str]) -> tuple[Array, float]:
        """Return the coefficients of some columns and the intercept, if these make up the risk."""
        fitter = self.model_
        if not is_instance(fitter, _COX) or not set(fitter.params_.index) <= set(columns):
            raise NotImplementedError("it is no Cox model of plain columns")
        if fitter.strata:
            raise NotImplementedError("it has strata")
        origin = self.predict(pd.DataFrame(0.0, range(2), columns))[0]
        return fitter.params_.reindex(columns, fill_value=0.0).to_numpy(), origin


def _frame(X: Any) -> pd.DataFrame:
    """Return a table as a frame with names as text, and with rows that count from 0."""
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    return frame.rename(columns=str).reset_index(drop=True)


def _sum_of(names: Any) -> str:
    return " + ".join(f"`{name}`" for name in names if name != "Intercept") or "1"


def _without(formula: str, names: set[str]) -> str:
    from formulaic import Formula

    kept = [
        ":".join(f"`{f.expr}`" if f.eval_method.value == "lookup" else f.expr for f in term.factors)
        for term in Formula(formula)
        if not any(names & _words(factor) for factor in term.factors)
    ]
    return " + ".join(kept) or "1"


def _words(factor: Any) -> set[str]:
    """Return all that may be a column's name in a factor of a formula."""
    if factor.eval_method.value == "lookup":
        return {factor.expr}
    return {*re.findall(r"`(.*?)`", factor.expr), *re.findall(r"[^\W\d]\w*", factor.expr)}


def _formula(mapping: Any) -> str:
    return _sum_of(mapping) if isinstance(mapping, list) else _without(mapping.formula, set())


class Lifelines(Library):
    """Its fitters take one frame with the target in it, so they are wrapped."""

    package, oldest = "lifelines", "0.30"
    classes = ("lifelines.fitters.BaseFitter",)

    def as_estimator(self, model: Any) -> Any:
        """Keep a fitter's settings and, if it is fitted, its formulas and a copy of it."""
        self.check_version()
        if not hasattr(model, "predict_survival_function"):
            raise InputError(
                f"`learner` is a {type(model).__name__}, which does not predict from one row of "
                "features. Use a regression model such as CoxPHFitter or WeibullAFTFitter."
            )
        names = set(signature(type(model)).parameters) & vars(model).keys()
        wrapper = LifelinesModel(type(model), {name: vars(model)[name] for name in sorted(names)})
        if (regressors := getattr(model, "regressors", None)) is not None:
            wrapper.formulas = {key: _formula(each) for key, each in regressors.mappings.items()}
            wrapper.entry, wrapper.model_ = getattr(model, "entry_col", None), deepcopy(model)
        return wrapper


LIBRARIES.append(Lifelines())
