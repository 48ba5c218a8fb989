"""Checking on the test rows what a classifier's library does not say about its classes."""

from itertools import combinations

import numpy as np

from xplainfi.base.errors import InputError
from xplainfi.core.model import Model
from xplainfi.core.truth import Output, Truth


def check_class_order(model: Model, baseline: Output, truth: Truth) -> None:
    """Refuse a model whose probabilities belong to other classes than a convention says.

    For each two classes, the difference of their probabilities should be larger in the rows of
    the first than in those of the second. The z-score is that of the two means.
    """
    if model.least_z is None:
        return
    values = baseline.prob if baseline.prob is not None else baseline.decision
    if values is None:
        values = np.eye(truth.n_classes)[baseline["response"]]
    for j, k in combinations(np.unique(truth.values), 2):
        rows = np.flatnonzero((truth.values == j) | (truth.values == k))
        lead, is_first = values[0, rows, j] - values[0, rows, k], truth.values[rows] == j
        gap = lead[is_first].mean() - lead[~is_first].mean()
        error = lead.std() * np.sqrt(1 / is_first.sum() + 1 / (~is_first).sum())
        if gap < model.least_z * error - 1e-12:
            first, second = truth.labelled(np.array([j, k])).tolist()
            raise InputError(
                f"`learner` does not say which class each probability is for, and read by "
                f"convention it has {first!r} and {second!r} the wrong way round. One column must "
                "be for the task's `positive=`, and several for the classes in sorted order. Set "
                "`positive=`, or pass a function that returns a frame with the classes as columns."
            )


def own_threshold_error() -> InputError:
    """Return the error for classes that cannot be derived from averaged probabilities."""
    return InputError(
        "SAGE averages probabilities, but the model does not predict its most probable class, and "
        "its threshold is unknown. Use a measure of probabilities such as 'classif.logloss', or "
        "state the threshold with FixedThresholdClassifier."
    )
