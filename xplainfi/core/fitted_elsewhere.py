"""Matching a model that was fitted outside the package to a task's columns and classes."""

import re
from typing import Any

import pandas as pd

from xplainfi.base.columns import LEVELLED, NUMBERS
from xplainfi.base.errors import InputError, listing, unknown
from xplainfi.base.types import Container, Name
from xplainfi.core.estimator_facts import class_key, flatten, is_fitted, reads_categories
from xplainfi.core.model import Model
from xplainfi.core.task import Task


def container_for(estimator: Any, task: Task) -> Container:
    """Return the kind of table that the task came in, unless that would crash a booster."""
    return (
        "pandas" if task.container == "polars" and reads_categories(estimator) else task.container
    )


def _knows_labels(booster: Any) -> bool:
    """Say whether this is a fitted XGBoost model, which refuses even unused levels it lacks."""
    fitted = class_key(booster).startswith("xgboost.") and is_fitted(booster)
    return fitted and not booster.get_booster().get_categories().empty()


def booster_dtypes(estimator: Any, task: Task, features: list[Name]) -> dict[Name, Any]:
    """Return the dtypes that a booster needs instead of text, object and extension dtypes."""
    if not reads_categories(estimator):
        return {}
    dtypes: dict[Name, Any] = {}
    for name in features:
        kind, dtype = task.backend.type_of(name), task.backend[name].dtype
        plain = dtype.kind in "fiub" and not isinstance(dtype, pd.api.extensions.ExtensionDtype)
        if kind == "character" or (
            kind in LEVELLED - {"logical"} and _knows_labels(flatten(estimator)[0])
        ):
            dtypes[name] = pd.CategoricalDtype(task.levels(name)[name])
        elif kind in NUMBERS | {"logical"} and not plain:
            dtypes[name] = float
    return dtypes


def match_model(estimator: Any, task: Task) -> Model:
    """Work out which of a task's columns a fitted estimator takes, and in which form."""
    first = flatten(estimator)[0]
    features = task.feature_names
    container = container_for(estimator, task)
    own = getattr(first, "feature_names_in_", None)
    count = getattr(first, "n_features_in_", None) if own is None else len(own)
    names = None
    if own is not None and task.container != "numpy":
        features = _match_names([str(name) for name in own], task)
    elif count not in (None, len(features)):
        raise InputError(
            f"`learner` was fitted on {count} columns, but the task has {len(features)} features, "
            "and there are no names to match them by. Keep the same ones with task.select(...)."
        )
    elif own is not None:
        container, names = "pandas", list(own)
    elif count is not None and all(isinstance(name, str) for name in features):
        container = "numpy"
    classes = task.classes
    labels = None if classes is None else _match_classes(estimator, classes)
    dtypes = booster_dtypes(estimator, task, features) if container != "numpy" else {}
    model = Model(estimator, features, container, dtypes, names, labels)
    return model.for_data(task.feature_dtypes, classes)


def _match_names(own: list[str], task: Task) -> list[Name]:
    # LightGBM stores names with underscores for spaces, and XGBoost stores them as text.
    by_text = {re.sub(r"\s", "_", str(name)): name for name in task.feature_names}
    by_text |= {str(name): name for name in task.feature_names}
    for name in own:
        if name in by_text:
            continue
        if name in map(str, task.target_names):
            raise InputError(
                f"`learner` was fitted with the target {name!r} among its features. Fit it again "
                "without that column."
            )
        if name in task.backend.frame.columns:
            raise InputError(
                f"`learner` was fitted on {name!r}, which is not a feature of the task. Make it "
                f'one with task.set_col_roles({name!r}, add_to="feature").'
            )
        raise InputError(
            "`learner` was fitted on a column that the task lacks; add or rename it. "
            f"{unknown('feature', name, task.feature_names)}"
        )
    return [by_text[name] for name in own]


def _match_classes(estimator: Any, classes: pd.Index) -> pd.Index:
    own = getattr(estimator, "classes_", None)
    if own is None:
        return classes.sort_values()
    labels = pd.Index(list(own)).tolist()
    if set(labels) - set(classes) and set(classes) - set(labels):
        raise InputError(
            f"`learner` knows the classes {listing(labels)}, but the task has {listing(classes)}. "
            "Give the task the labels that the model was fitted on."
        )
    return pd.Index(labels)
