"""Reading scikit-learn's tree models into node arrays."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.types import Array
from xplainfi.kernels.nodes import (
    Ensemble,
    InputFormat,
    Trees,
    build_trees,
    join_records,
    round_down,
)

#: Trees are converted in groups of about this many nodes, which stay in the cache.
_NODES_AT_ONCE = 2**14


def read_trees(
    estimators: Sequence[Any],
    base: Array,
    values: Callable[[Any], Array] = attrgetter("value"),
    outputs: Array | None = None,
) -> Trees:
    """Read the `tree_` of some estimators; `values` gives what each of a tree's nodes adds."""
    states = [each.tree_.__getstate__() | {"values": values(each.tree_)} for each in estimators]
    roots = np.cumsum([0, *(len(state["nodes"]) for state in states[:-1])])
    firsts = np.unique(roots // _NODES_AT_ONCE, return_index=True)[1]
    groups = [
        _read_group(states[first:end], base, roots[first])
        for first, end in pairwise([*firsts, len(states)])
    ]
    return groups[0]._replace(
        nodes=join_records([group.nodes for group in groups]),
        roots=roots.astype(np.uint32),
        values=np.concatenate([group.values for group in groups]),
        outputs=np.zeros(len(roots), dtype=np.intp) if outputs is None else outputs,
    )


def _read_group(states: Sequence[Any], base: Array, first_node: int) -> Trees:
    nodes = join_records([state["nodes"] for state in states])
    fields = {
        "feature": nodes["feature"].astype(np.int32),
        "left": nodes["left_child"].astype(np.int32),
        "right": nodes["right_child"].astype(np.int32),
        "threshold": round_down(np.array(nodes["threshold"]), np.float32),
        "missing_left": nodes["missing_go_to_left"],
    }
    sizes = [len(state["nodes"]) for state in states]
    values = np.concatenate([state["values"] for state in states])
    return build_trees(sizes, fields, values, base, first_node=first_node)


def read_forest(model: Any) -> Ensemble:
    """Read a single tree, or a forest that averages its `estimators_`."""
    estimators = getattr(model, "estimators_", [model])
    classes = getattr(model, "classes_", None)
    trees = read_trees(estimators, np.zeros(model.n_outputs_ if classes is None else len(classes)))
    link = "identity" if classes is None else "shares"
    return Ensemble(trees, link, divisor=len(estimators))


def read_gradient_boosting(model: Any) -> Ensemble:
    """Read `GradientBoostingRegressor` or `GradientBoostingClassifier`."""
    if model.init not in (None, "zero"):
        raise NotImplementedError("its `init` estimator is not a constant")
    rounds, width = model.estimators_.shape
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))
    outputs = np.tile(np.arange(width), rounds)
    trees = read_trees(
        model.estimators_.ravel(), base, lambda tree: tree.value * model.learning_rate, outputs
    )
    link = "logit" if hasattr(model, "classes_") else "identity"
    return Ensemble(trees, link, divisor=0.5 if model.loss == "exponential" else 1.0)


def read_hist_gradient_boosting(model: Any) -> Ensemble:
    """Read `HistGradientBoostingRegressor` or `HistGradientBoostingClassifier`."""
    predictors = [predictor for in_round in model._predictors for predictor in in_round]
    nodes = np.concatenate([predictor.nodes for predictor in predictors])
    sizes = [len(predictor.nodes) for predictor in predictors]
    columns, levels = np.arange(model.n_features_in_), {}
    if model.is_categorical_ is not None:
        # The model recodes its categorical columns and moves them to the front.
        columns = np.argsort(~model.is_categorical_, kind="stable")
        categories = model._preprocessor.named_transformers_["encoder"].categories_
        levels = {int(j): pd.Index(c).dropna() for j, c in zip(columns, categories, strict=False)}
    tree_of = np.repeat(np.arange(len(sizes)), sizes)
    level_sets = []
    for node in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"]):
        words = predictors[tree_of[node]].raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        listed = np.flatnonzero((words[:, None] >> np.arange(32, dtype=np.uint32)) & 1)
        level_sets.append((int(node), listed, True))
    fields = {
        "feature": columns[nodes["feature_idx"]],
        "left": np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
        "right": nodes["right"].astype(int),
        "threshold": nodes["num_threshold"],
        "missing_left": nodes["missing_go_to_left"],
    }
    outputs = np.arange(len(sizes)) % model.n_trees_per_iteration_
    trees = build_trees(
        sizes, fields, nodes["value"], model._baseline_prediction, outputs, level_sets
    )
    link = "exp" if model.loss in ("poisson", "gamma") else "identity"
    return Ensemble(
        trees,
        "logit" if hasattr(model, "classes_") else link,
        input_format=InputFormat(levels=levels),
    )
