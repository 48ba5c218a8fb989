"""ranger's forests."""

from functools import partial
from math import ceil, isqrt, sqrt
from sys import maxsize
from typing import Any

import numpy as np

from xplainfi.base.errors import InputError
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.catalog.estimators.tree_model import TreeModel
from xplainfi.forests.cart.forest import Sampling, grow_forest
from xplainfi.forests.cart.histogram import Columns
from xplainfi.forests.cart.shuffled import shuffled_losses
from xplainfi.forests.cart.splits import Limits
from xplainfi.forests.cart.target import Target
from xplainfi.forests.survival_forest import SurvivalForest

#: Under "partition", a factor with more levels, which R refuses, is split in its own order.
_MOST_PARTITIONED = 53


def ranger(
    fit: Fit,
    num_trees: int,
    mtry: int | None,
    mtry_ratio: float | None,
    min_node_size: int | None,
    min_bucket: int,
    max_depth: int | None,
    replace: bool,
    sample_fraction: float | None,
    sample_groups: bool,
    splitrule: str | None,
    num_random_splits: int,
    respect_unordered_factors: str | bool | None,
    importance: str,
    scale_permutation_importance: bool,
    num_threads: int | None,
    seed: int | None,
) -> TreeModel:
    """Grow a forest."""
    (n, p), seed = fit.X.shape, fit.data.seed if seed is None else seed
    limits = Limits(
        min(p, _candidates(mtry, mtry_ratio, fit.data.n_counted, fit.data.task.n_features)),
        1 + (min_node_size or (10 if fit.prob else 1 if fit.classifies else 5)),
        max_depth or maxsize,
        min_bucket,
        n_random_cuts=num_random_splits if splitrule == "extratrees" else 0,
    )
    sampling = _sampling(fit, replace, sample_fraction, sample_groups)
    classes, y = fit.in_task_order()
    target = Target.of(
        y, 0 if classes is None else len(classes), votes=fit.classifies and not fit.prob
    )

    X, nominal, respect = fit.X, fit.encoder.nominal_, respect_unordered_factors
    if respect in ("order", True):
        X = X.copy()
        for j in nominal:
            X[:, j] = fit.encoder.reorder(j, _level_scores(X[:, j], target), X[:, j])
    partitions = respect == "partition" or (respect is None and splitrule == "extratrees")
    nominal = [
        j for j in nominal if partitions and fit.encoder.codecs_[j].n_levels <= _MOST_PARTITIONED
    ]

    grow = partial(
        grow_forest, target=target, limits=limits, sampling=sampling, n_trees=num_trees, seed=seed,
        n_threads=num_threads,
    )  # fmt: skip
    forest, scores = grow(Columns.of(X, nominal)), None
    if importance == "impurity":
        scores = forest.gains
    elif importance == "impurity_corrected":
        # Shuffled copies compete with the features, and their gains are taken off (Nembrini, König
        # and Wright 2018). That is done in a second forest, which is not used to predict.
        copies = X[stream(seed, "copies").permutation(n)]
        gains = grow(Columns.of(np.hstack([X, copies]), nominal + [p + j for j in nominal])).gains
        scores = gains[:p] - gains[p:]
    elif importance == "permutation":
        scores = _mean_rise(
            shuffled_losses(forest, X, target.y, seed), scale_permutation_importance
        )
    size = len(forest.trees.nodes) / num_trees
    return TreeModel.of(
        forest.trees,
        classes,
        gains_=forest.gains,
        importance_=scores,
        bags_=forest.bags,
        description_=f"{num_trees} trees of {size:.1f} nodes on average",
    )


def survival_ranger(
    fit: Fit,
    num_trees: int,
    mtry: int | None,
    mtry_ratio: float | None,
    min_node_size: int,
    min_bucket: int,
    max_depth: int | None,
    splitrule: str,
    num_threads: int | None,
    seed: int | None,
    **sampling: Any,
) -> SurvivalForest:
    """Grow a survival forest."""
    if mtry is None and mtry_ratio is None:  # For survival, ranger rounds the root up.
        mtry = ceil(sqrt(fit.data.n_counted))
    wanted = _candidates(mtry, mtry_ratio, fit.data.n_counted, fit.data.task.n_features)
    limits = Limits(
        min(fit.X.shape[1], wanted), 1 + min_node_size, max_depth or maxsize, min_bucket
    )
    return SurvivalForest().grow(
        fit.X, fit.data.y, limits, _sampling(fit, **sampling), num_trees,
        fit.data.seed if seed is None else seed, num_threads,
    )  # fmt: skip


def _sampling(
    fit: Fit, replace: bool, sample_fraction: float | None, sample_groups: bool
) -> Sampling:
    if sample_groups and fit.data.weights is not None:
        raise InputError(
            "ranger draws rows by their weights, so it cannot also draw whole row groups. Set "
            'use_weights="ignore", or use a resampling such as "cv".'
        )
    units = fit.data.units if sample_groups else np.arange(len(fit.X))
    return Sampling(units, sample_fraction or (1.0 if replace else 0.632), replace, fit.weights())


def _candidates(mtry: int | None, ratio: float | None, counted: int, in_task: int) -> int:
    if mtry is not None and ratio is not None:
        raise InputError("Set `mtry` or `mtry_ratio`, not both.")
    if mtry is not None and mtry > in_task:
        raise InputError(f"`mtry` is {mtry}; it can be at most {in_task}.")
    return mtry or (isqrt(counted) if ratio is None else max(1, ceil(ratio * counted)))


def _level_scores(codes: Array, target: Target) -> Array:
    """Return what puts a factor's levels in order: the mean, or the share of the second class.

    For more classes it is the first principal component of the levels' class shares, weighted by
    their sizes (Coppersmith, Hong and Hosking 1999).
    """
    known = ~np.isnan(codes)
    levels, y = codes[known].astype(np.intp), target.y[known]
    sizes = np.bincount(levels)
    if target.n_classes <= 2 or len(sizes) < 2:
        return np.bincount(levels, y) / sizes
    shares = np.array([np.bincount(levels, y == k) for k in range(target.n_classes)]) / sizes
    return np.asarray(np.linalg.eigh(np.cov(shares, aweights=sizes, ddof=0))[1][:, -1] @ shares)


def _mean_rise(by_tree: Array, scaled: bool) -> Array:
    """Return the mean over trees, or its ratio to its standard error."""
    if not len(by_tree):
        raise InputError(
            'importance="permutation" needs rows that a tree has not seen. Set replace=True, or a '
            "`sample_fraction` below 1."
        )
    mean, se = by_tree.mean(axis=0), by_tree.std(axis=0) / np.sqrt(len(by_tree))
    return np.asarray(np.divide(mean, se, out=mean, where=scaled & (se > 0)))
