"""Fitting a user's estimator on a training set: seeded, without leaks, with what it needs."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.utils import _safe_indexing

from xplainfi.adapters.calls import conventions_for
from xplainfi.adapters.composites import (
    PIPELINE,
    StandIn,
    parts,
    receivers,
    replace_part,
    settings,
    steps,
    weight_argument,
)
from xplainfi.adapters.leaving_out import can_drop_columns, constants_for, keep_positions
from xplainfi.adapters.library import Rows, library_of
from xplainfi.adapters.matching import input_form
from xplainfi.adapters.splitters import needs_groups, split_rows
from xplainfi.base.classes import is_instance
from xplainfi.base.errors import InputError, ModelError, listing
from xplainfi.base.frames import Container
from xplainfi.base.seeds import derive_seed, stream
from xplainfi.base.types import Array, Name
from xplainfi.core.model import Model, describe
from xplainfi.core.task_types.classification import ClassificationModel
from xplainfi.core.training import VALIDATION_SHARE, TrainingSet, set_aside

#: Ensembles that give their members other rows than they got themselves.
_RESAMPLING_ENSEMBLES = (
    "sklearn.ensemble.BaggingClassifier",
    "sklearn.ensemble.BaggingRegressor",
    "sklearn.linear_model.RANSACRegressor",
    "sklearn.multiclass.OneVsOneClassifier",
)


def fit_estimator(estimator: Any, data: TrainingSet, columns: list[Name]) -> Model:
    """Fit an estimator that is ours to change.

    Parameters
    ----------
    estimator : estimator
        Unfitted.
    data : TrainingSet
        Its `features` are those that the model may learn from.
    columns : list of column labels
        All features, in the order in which the estimator's settings count them.
    """
    task, kept, everything = data.task, set(data.features), parts(estimator)
    if len(kept) < len(columns) and can_drop_columns(estimator):
        columns = [name for name in columns if name in kept]
    frame = evolve(data, features=columns).X
    container, dtypes = input_form(receivers(estimator), task, columns)
    row_wise = all(library_of(part).is_row_wise(part) for part in everything)
    takes_index = not row_wise and type(container) is Container and task.backend.has_labels
    if takes_index:
        frame.index = task.backend.index[data.rows]
    model = data.model(
        estimator,
        features=columns,
        container=container,
        dtypes=dtypes,
        row_wise=row_wise,
        takes_index=takes_index,
        **conventions_for(task),
    )
    numbered = any(library_of(part).numbers_classes for part in everything)
    y: Any = (data.codes if numbered else data.y) if task.target_names else None
    params = settings(estimator, deep=True)
    _seed(estimator, params, everything, data.seed)
    _fix_inner_splits(estimator, params, data)
    if left_out := [name for name in columns if name not in kept]:
        observed = model
        model = evolve(model, constants=constants_for(frame, left_out))
        keep_positions(observed, model, frame, y)
    try:
        _fit(estimator, everything, Rows(model.prepare(frame), y, data.weights, data.offset), data)
    except ValueError as error:
        if not left_out or isinstance(error, InputError):
            raise
        raise ModelError(
            f"The model failed to train with {listing(left_out)} held constant: {describe(error)} "
            "If a step refuses a constant column, give it that column alone, in a leading "
            "ColumnTransformer."
        ) from error
    if not isinstance(model, ClassificationModel):
        return model
    return evolve(model, labels=_labels(estimator, y, data), threshold=threshold_of(estimator))


def threshold_of(classifier: Any) -> tuple[int, float] | None:
    """Return `ClassificationModel.threshold` for a fitted classifier or pipeline."""
    last = steps(classifier)[-1]
    return library_of(last).threshold(last)


def _labels(classifier: Any, y: Array, data: TrainingSet) -> pd.Index:
    """Return the task's label for each of `classes_`, which need not be sorted."""
    labels = pd.Index(data.labels)
    own = list(getattr(classifier, "classes_", ()))
    given = dict(zip(y[np.unique(data.codes, return_index=True)[1]], labels, strict=True))
    return pd.Index([given.get(label, label) for label in own]) if own else labels


def _fit(estimator: Any, everything: list[Any], rows: Rows, data: TrainingSet) -> None:
    """Fit an estimator; its library fits each part that needs more than features and targets."""
    weights = {} if rows.weights is None else {str(weight_argument(estimator)): rows.weights}
    with_offset = None if rows.offset is None else steps(estimator, subclasses=True)[-1]
    special = [
        part
        for part in everything
        if part is with_offset
        or (own := library_of(part)).stops_early(part)
        or own.fits_itself(part)
    ]
    if not special:
        estimator.fit(rows.X, rows.y, **weights)
        return
    fit_part = partial(_fit_part, data.units, data.labels is not None, data.seed)
    if special[0] is estimator:
        fit_part(rows.offset, estimator, rows.X, rows.y, rows.weights)
        return
    stand_ins = [
        StandIn(part, partial(fit_part, rows.offset if part is with_offset else None))
        for part in special
    ]
    for stand_in in stand_ins:
        replace_part(estimator, stand_in.part, stand_in)
    estimator.fit(rows.X, rows.y, **weights)
    for stand_in in stand_ins:
        replace_part(estimator, stand_in, stand_in.part)


def _fit_part(
    units: Array,
    classifies: bool,
    seed: int,
    offset: Array | None,
    part: Any,
    X: Any,
    y: Any,
    weights: Array | None,
) -> None:
    """Fit one estimator. If it stops early, some rows that reach it are set aside for that."""
    y, library = np.asarray(y), library_of(part)
    if not library.stops_early(part):
        library.fit(part, Rows(X, y, weights, offset), None)
        return
    # Inside a search or behind a resampler it gets other rows, whose units are unknown.
    units = units if len(units) == len(y) else np.arange(len(y))
    training, validation = (
        Rows(
            _safe_indexing(X, rows),
            y[rows],
            *(a if a is None else a[rows] for a in (weights, offset)),
        )
        for rows in set_aside(VALIDATION_SHARE, units, y if classifies else None, seed)
    )
    library.fit(part, training, validation)


def _seed(estimator: Any, params: dict[str, Any], everything: list[Any], seed: int) -> None:
    """Seed whatever has no seed."""
    seeds = {
        key: derive_seed(seed, key.count("__"), position)
        for position, key in enumerate(k for k in params if k.split("__")[-1] == "random_state")
        if params[key] is None
    }
    if seeds:
        estimator.set_params(**seeds)
    for position, part in enumerate(everything):
        library_of(part).prepare_fit(part, derive_seed(seed, "part", position))


def _fix_inner_splits(estimator: Any, params: dict[str, Any], data: TrainingSet) -> None:
    """Let every outermost `cv` keep dependent rows on one side, and follow the task's time."""
    holders = {key.removesuffix("cv") for key in params if key.split("__")[-1] == "cv"}
    if not holders:
        return
    named = [("", estimator), *((f"{key}__", value) for key, value in params.items())]
    resampling = {prefix for prefix, part in named if _changes_rows(part)}
    structured = data.has_dependent_rows or data.task.col_roles["order"]
    for prefix in holders:
        cv = params[f"{prefix}cv"]
        # Fixed splits fit only the estimators that see exactly these rows.
        nested = any(prefix != outer and prefix.startswith(outer) for outer in holders | resampling)
        splittable = cv is None or isinstance(cv, int) or hasattr(cv, "split")
        if (
            splittable
            and not isinstance(cv, str)
            and not nested
            and (structured or needs_groups(cv))
        ):
            from sklearn.model_selection import check_cv

            splitter = check_cv(cv, data.codes, classifier=data.labels is not None)
            rng = stream(data.seed, "inner splits")
            splits = split_rows(splitter, data.task, data.rows, rng, by_strata=False)
            estimator.set_params(**{f"{prefix}cv": splits})
        elif getattr(cv, "random_state", 0) is None:
            cv.random_state = derive_seed(data.seed, "cv")


def _changes_rows(part: Any) -> bool:
    if is_instance(part, PIPELINE):
        return any(hasattr(step, "fit_resample") for _, step in part.steps)
    return is_instance(part, *_RESAMPLING_ENSEMBLES)
