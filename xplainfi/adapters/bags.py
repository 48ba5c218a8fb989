"""Which rows each tree of a forest was grown on."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags

from xplainfi.adapters.composites import parts
from xplainfi.base.classes import class_key, package_of
from xplainfi.base.types import Array

_FORESTS = {
    name + kind
    for name in (
        "sklearn.RandomForest",
        "sklearn.ExtraTrees",
        "xplainfi.ConditionalInferenceForest",
    )
    for kind in ("Regressor", "Classifier")
} | {"sksurv.RandomSurvivalForest", "sksurv.ExtraSurvivalTrees"}
#: So many trees are asked whether some rows are those of their training.
_WITNESSES = 10


def leaves_rows_out(estimator: Any) -> bool:
    """Say whether an estimator is a bootstrap forest, behind steps that ignore the target."""
    route = (
        [s for _, s in estimator.steps]
        if class_key(estimator) == "sklearn.Pipeline"
        else [estimator]
    )
    return (
        class_key(route[-1]) in _FORESTS
        and bool(route[-1].bootstrap)
        and all(
            _is_blind(part) for step in route[:-1] if hasattr(step, "fit") for part in parts(step)
        )
    )


def _is_blind(step: Any) -> bool:
    learns_target = hasattr(step, "predict") or get_tags(step).target_tags.required
    return package_of(step) == "sklearn" and not learns_target and not hasattr(step, "score_func")


def in_bag(forest: Any, n_rows: int) -> Array:
    """Mark, by tree and training row, the rows in each tree's sample."""
    if package_of(forest) == "xplainfi":
        return np.unpackbits(forest.bags_, axis=1, count=n_rows).view(bool)
    marks = np.zeros((len(forest.estimators_), n_rows), dtype=bool)
    for mark, rows in zip(marks, forest.estimators_samples_, strict=True):
        mark[rows] = True
    return marks


def was_fitted_on(forest: Any, X: Any) -> bool:
    """Say whether the rows of its samples, taken from `X`, fill a forest's leaves as they did."""
    if package_of(forest) not in ("sklearn", "sksurv"):
        return False
    samples = forest.estimators_samples_
    if max(rows.max() for rows in samples) >= np.shape(X)[0]:
        return False
    leaves = forest.apply(X)
    for number, estimator in enumerate(forest.estimators_[:_WITNESSES]):
        tree = estimator.tree_
        counts = np.bincount(leaves[np.unique(samples[number]), number], minlength=tree.node_count)
        if not np.array_equal(counts, tree.n_node_samples * (tree.children_left < 0)):
            return False
    return True
