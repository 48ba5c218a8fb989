"""Matching a model's columns and classes to those of a task."""

import re
from typing import Any

import pandas as pd
from attrs import evolve

from xplainfi.adapters.boosters import numbers_and_categories
from xplainfi.adapters.library import Columns, library_of
from xplainfi.base.classes import is_instance
from xplainfi.base.errors import InputError, listing, unknown
from xplainfi.base.frames import ArrayContainer, Container, SequenceContainer
from xplainfi.base.types import Name
from xplainfi.core.model import Model
from xplainfi.core.task import Task

_HISTOGRAM_BOOSTERS = (
    "sklearn.ensemble.HistGradientBoostingClassifier",
    "sklearn.ensemble.HistGradientBoostingRegressor",
)


def input_form(
    receivers: list[Any], task: Task, features: list[Name]
) -> tuple[Container, dict[Name, Any]]:
    """Return the user's own container and dtypes, but for what one of some models would refuse."""
    container = task.container
    dtypes: dict[Name, Any] = {}
    for model in receivers:
        library = library_of(model)
        if (own := library.container(model, task)) is not task.container:
            container = own
        dtypes |= library.dtypes(model, task, features)
        if is_instance(model, *_HISTOGRAM_BOOSTERS):
            dtypes |= numbers_and_categories(task, features)
    if isinstance(container, ArrayContainer):
        return container, {}
    categories = {
        name: dtype
        for name in features
        if isinstance(dtype := task.backend.dtypes[name], pd.CategoricalDtype)
    }
    return container, categories | dtypes


def match_columns(estimator: Any, columns: Columns, receivers: list[Any], task: Task) -> Model:
    """Return a fitted estimator as a model of those of a task's features that it takes."""
    from_array = isinstance(task.container, ArrayContainer)
    features = task.feature_names
    if isinstance(task.container, SequenceContainer):
        columns = Columns()  # What an estimator has counted are the steps.
    if columns.names is not None and not from_array:
        features = _match_names(columns.names, task)
    elif columns.count not in (None, len(features)):
        raise InputError(
            f"`learner` was fitted on {columns.count} columns, but the task has {len(features)} "
            "features, and there are no names to match them by. Keep the same ones with "
            "task.select(...)."
        )
    model = task.model_class(estimator, features, *input_form(receivers, task, features))
    if columns.names is not None and from_array:
        return evolve(model, container=Container(), names=columns.names)
    return model


def find_features(names: list[str], task: Task) -> list[Name | None]:
    """Return the feature behind each of a model's names, or None.

    Models keep names as text, and LightGBM with underscores for spaces.
    """
    by_text = {re.sub(r"\s", "_", str(name)): name for name in task.feature_names}
    by_text |= {str(name): name for name in task.feature_names}
    return [by_text.get(name) for name in names]


def _match_names(own: list[str], task: Task) -> list[Name]:
    features = find_features(own, task)
    for name in (name for name, feature in zip(own, features, strict=True) if feature is None):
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
    return features


def same_classes(labels: list[Any], classes: pd.Index) -> bool:
    """Say whether a model's labels are a task's, although either may lack some of the other's."""
    return set(labels) <= set(classes) or set(classes) <= set(labels)


def other_classes_error(labels: list[Any], classes: pd.Index) -> InputError:
    """Return the error for a model whose labels are not the task's."""
    return InputError(
        f"`learner` knows the classes {listing(labels)}, but the task has {listing(classes)}. "
        "Give the task the labels that the model was fitted on."
    )
