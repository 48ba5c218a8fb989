"""rpart and ranger, from scikit-learn's trees."""

from math import ceil, isqrt
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import check_array

from xplainfi.base.errors import InputError
from xplainfi.base.seeds import SEED_LIMIT, stream
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit


def rpart(
    fit: Fit, cp: float, minsplit: int | None, minbucket: int | None, maxdepth: int, xval: int
) -> Any:
    """Grow a tree, and prune the splits that gain less than `cp` times the error of the root."""
    minsplit = minsplit or (3 * minbucket if minbucket else 20)
    settings = {
        "min_samples_split": max(2, minsplit),
        "min_samples_leaf": minbucket or max(1, round(minsplit / 3)),
        "max_depth": maxdepth,
        "random_state": 0,
    }
    y, weights = fit.data.y, fit.weights()
    if not fit.classifies:
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return DecisionTreeRegressor(ccp_alpha=cp * variance, **settings).fit(fit.X, y, weights)
    estimator = DecisionTreeClassifier(**settings).fit(fit.X, y, weights)
    _prune_by_errors(estimator.tree_, cp)
    return estimator


def _prune_by_errors(tree: Any, cp: float) -> None:
    """Minimise misclassified rows plus a price per leaf; scikit-learn prices impurity instead."""
    errors = tree.weighted_n_node_samples * (1 - tree.value[:, 0].max(axis=1))
    cost = errors + cp * errors[0]
    left, right = tree.children_left, tree.children_right
    for node in np.flatnonzero(left >= 0)[::-1]:
        below = cost[left[node]] + cost[right[node]]
        if below < cost[node] - 1e-9 * errors[0]:
            cost[node] = below
        else:
            left[node] = right[node] = -1


class _Ranger(BaseEstimator):  # type: ignore[misc]
    """A forest whose bootstrap rows are really repeated, so that they count in a node's size.

    Parameters
    ----------
    tree : DecisionTreeRegressor or DecisionTreeClassifier
        The settings of each tree.
    n_estimators : int
        The number of trees.
    replace : bool
        Whether rows are drawn with replacement. Sample weights are their chances of being drawn.
    fraction : float
        The size of each tree's sample, as a share of the rows.
    vote : bool
        Whether each leaf votes for one class, rather than giving class shares.
    n_jobs : int
        The number of threads that grow trees.
    random_state : int
        The seed.
    """

    def __init__(
        self,
        tree: Any,
        n_estimators: int,
        replace: bool,
        fraction: float,
        vote: bool,
        n_jobs: int,
        random_state: int,
    ) -> None:
        self.tree = tree
        self.n_estimators = n_estimators
        self.replace = replace
        self.fraction = fraction
        self.vote = vote
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _grow(self, X: Array, y: Array, weights: Array | None, anchors: Array) -> Self:
        """Grow the trees. Each gets the rows `anchors` with weight 0, to know every class."""
        X = check_array(X, dtype=np.float32, ensure_all_finite="allow-nan")
        self.n_features_in_ = X.shape[1]
        chances = None if weights is None else weights / weights.sum()
        available = len(y) if weights is None else np.count_nonzero(weights)
        size = max(1, int(available * self.fraction))
        counted = np.repeat([1.0, 0.0], [size, len(anchors)]) if len(anchors) else None
        # scikit-learn's trees handle NaN only with `check_input`, which is otherwise skipped.
        checks = bool(np.isnan(X).any())
        template, settings = type(self.tree), clone(self.tree).get_params()

        def grow(number: int) -> Any:
            rng = stream(self.random_state, "tree", number)
            rows = np.append(np.sort(rng.choice(len(y), size, self.replace, chances)), anchors)
            tree = template(**settings | {"random_state": int(rng.integers(SEED_LIMIT))})
            with config_context(skip_parameter_validation=True):
                tree.fit(X[rows], y[rows], counted, check_input=checks)
            if self.vote:
                shares = tree.tree_.value[:, 0]
                shares[:] = np.arange(shares.shape[1]) == shares.argmax(axis=1)[:, None]
            return tree

        threads = Parallel(self.n_jobs, backend="threading")
        self.estimators_ = threads(delayed(grow)(number) for number in range(self.n_estimators))
        return self

    def _mean(self, X: Array) -> Array:
        X = check_array(X, dtype=np.float32, order="C", ensure_all_finite="allow-nan")
        total = np.zeros((len(X), self.estimators_[0].tree_.value.shape[2]))
        for estimator in self.estimators_:
            total += estimator.tree_.value[:, 0].take(estimator.tree_.apply(X), axis=0)
        return total / len(self.estimators_)

    @property
    def feature_importances_(self) -> Array:
        """The mean share of each column in a tree's decrease of impurity."""
        return np.asarray(np.mean([tree.feature_importances_ for tree in self.estimators_], axis=0))


class RangerRegressor(RegressorMixin, _Ranger):  # type: ignore[misc]
    """ranger's regression forest."""

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        """Grow the trees."""
        return self._grow(X, y, sample_weight, np.zeros(0, dtype=int))

    def predict(self, X: Array) -> Array:
        """Return the mean over the trees."""
        return self._mean(X)[:, 0]


class RangerClassifier(ClassifierMixin, _Ranger):  # type: ignore[misc]
    """ranger's classification and probability forests."""

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        """Grow the trees."""
        self.classes_, first, codes = np.unique(y, return_index=True, return_inverse=True)
        return self._grow(X, codes, sample_weight, first)

    def predict_proba(self, X: Array) -> Array:
        """Return the mean of the leaves' class shares, or the shares of the votes."""
        return self._mean(X)

    def predict(self, X: Array) -> Array:
        """Return the most probable class."""
        return np.asarray(self.classes_[self._mean(X).argmax(axis=1)])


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
    splitrule: str | None,
    num_threads: int,
    seed: int | None,
) -> Any:
    """Grow a forest. `mtry` follows the number of features in this fit."""
    p = fit.X.shape[1]
    if mtry is not None and mtry_ratio is not None:
        raise InputError("Set `mtry` or `mtry_ratio`, not both.")
    if mtry is not None and mtry > fit.data.task.n_features:
        raise InputError(f"`mtry` is {mtry}; it can be at most {fit.data.task.n_features}.")
    mtry = mtry or (isqrt(p) if mtry_ratio is None else max(1, ceil(mtry_ratio * p)))
    node_size = min_node_size or (10 if fit.prob else 1 if fit.classifies else 5)
    tree = (DecisionTreeClassifier if fit.classifies else DecisionTreeRegressor)(
        splitter="random" if splitrule == "extratrees" else "best",
        max_features=min(mtry, p),
        min_samples_split=node_size + 1,
        min_samples_leaf=min_bucket,
        max_depth=max_depth or None,
    )
    forest = (RangerClassifier if fit.classifies else RangerRegressor)(
        tree,
        num_trees,
        replace,
        sample_fraction or (1.0 if replace else 0.632),
        fit.classifies and not fit.prob,
        num_threads,
        fit.data.seed if seed is None else seed,
    )
    return forest.fit(fit.X, fit.data.y, fit.weights())
