"""The permutation-test trees and forests of Milletich et al. (2026), as scikit-learn estimators."""

from math import ceil
from numbers import Integral
from typing import Any, Self

import numpy as np
from attrs import define
from joblib import effective_n_jobs
from scipy.special import ndtri
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from xplainfi.base.errors import InputError
from xplainfi.base.params import Param, ParamSet, choice, flag, integer, real
from xplainfi.base.seeds import SEED_LIMIT, draw_seed, stream
from xplainfi.base.threads import count_threads, in_threads
from xplainfi.base.types import Array, RandomState
from xplainfi.kernels.nodes import Ensemble, Trees, build_trees

_BUDGETS = ("minimum", "auto", "maximum")
_STOPPING = ("curtail", "adaptive", "none")
_THRESHOLD_METHODS = ("exact", "random", "percentile", "histogram")
_COUNT_OR_SHARE = int | float


def parameters(classifies: bool, forest: bool) -> dict[str, Param]:
    """Declare the parameters of one of the four estimators; `lrn` takes the same."""
    declared = {
        "statistic": choice("mc" if classifies else "pc", "rdc"),
        "alpha": real(0.05, 1e-6, 0.5),
        "bonferroni": flag(True),
        "budget": Param(int, "minimum", 1, levels=(*_BUDGETS, "none")),
        "stopping": choice(*_STOPPING),
        "threshold_method": Param(str, "histogram", levels=_THRESHOLD_METHODS),
        "max_thresholds": integer(256),
        "scanning": flag(True),
        "muting": flag(True),
        "honesty": flag(forest and not classifies),
        "honesty_fraction": real(0.5, 0, 1),
        "max_features": Param(
            _COUNT_OR_SHARE, "sqrt" if forest else "all", 1e-9, levels=("sqrt", "log2", "all")
        ),
        "max_depth": integer(None, 0),
        "min_samples_split": integer(2, 2),
        "min_samples_leaf": integer(1),
        "min_impurity_decrease": real(0.0),
    }
    if forest:
        declared |= {"n_estimators": integer(100), "bootstrap": flag(True)}
        declared |= {"max_samples": Param(_COUNT_OR_SHARE, None, 1e-9), "n_jobs": Param(int)}
    if forest and classifies:
        declared["class_sampling"] = choice("stratified", "undersample", "oversample", "none")
    return declared


#: The word that None stands for, in each parameter that takes None.
_NONE = {"budget": "none", "stopping": "none", "class_sampling": "none", "max_features": "all"}


@define(kw_only=True, slots=False, eq=False, repr=False)
class _Trees(BaseEstimator):  # type: ignore[misc]
    alpha: float = 0.05
    bonferroni: bool = True
    budget: str | int | None = "minimum"
    stopping: str | None = "curtail"
    threshold_method: str = "histogram"
    max_thresholds: int = 256
    scanning: bool = True
    muting: bool = True
    honesty: bool = False
    honesty_fraction: float = 0.5
    max_features: str | int | float | None = None
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_impurity_decrease: float = 0.0
    random_state: RandomState = None

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the trees on numeric features without missing values."""
        from xplainfi.forests.permutation_tree import grow

        classifies, given = isinstance(self, ClassifierMixin), self.get_params()
        seed = draw_seed(given.pop("random_state"))
        given = {name: _NONE.get(name) if value is None else value for name, value in given.items()}
        values = ParamSet(parameters(classifies, "n_estimators" in given), **given).in_force()
        X, y = validate_data(self, X, y, dtype=float, y_numeric=not classifies)
        if classifies:
            check_classification_targets(y)
            self.classes_, y = np.unique(y, return_inverse=True)
        n_classes = len(self.classes_) if classifies else 0
        columns, target = np.array(X.T, order="C"), np.array(y, dtype=float)
        settings = _settings(values, n_classes, max(X.shape) + 1)
        strata = [np.flatnonzero(y == k) for k in range(n_classes)]

        def one_tree(number: int) -> tuple[Array, ...]:
            rng = stream(seed, "tree", number)
            rows = _sample(values, len(y), strata, rng)
            bag = np.packbits(np.bincount(rows, minlength=len(y)) > 0)
            n_aside = min(
                int(values["honesty"] * values["honesty_fraction"] * len(rows)), len(rows) - 1
            )
            aside, rows = np.split(rng.permutation(rows) if n_aside else rows, [n_aside])
            tree = grow(columns, target, rows, settings, int(rng.integers(SEED_LIMIT)))
            if n_aside:
                _refill(
                    tree,
                    X[aside],
                    np.eye(n_classes)[y[aside]] if classifies else target[aside, None],
                )
            return *tree, bag

        numbers = range(values.get("n_estimators", 1))
        asked = values.get("n_jobs")
        n_threads = effective_n_jobs(asked) if asked else count_threads(300 * len(numbers) * len(y))
        grown = in_threads(one_tree, numbers, n_threads)
        link = "shares" if classifies else "identity"
        self.ensemble_ = Ensemble(_as_arrays(grown), link, divisor=len(grown))
        self.bags_ = np.array([tree[-1] for tree in grown])
        self.feature_importances_ = _shares(sum(_shares(tree[3]) for tree in grown))
        return self

    def _mean(self, X: Any) -> Array:
        from xplainfi.kernels.replace import predict

        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        return np.asarray(predict(self.ensemble_.trees, X).T / self.ensemble_.divisor)


def _settings(values: dict[str, Any], n_classes: int, most_candidates: int) -> Any:
    from xplainfi.forests.permutation_splits import LOG2, SQRT, Settings

    budget, wanted = values["budget"], values["max_features"]
    if isinstance(budget, int) and budget < 1 / values["alpha"]:
        raise InputError(f"`budget` must be at least 1 / alpha = {ceil(1 / values['alpha'])}.")
    numbers: dict[str, Any] = values | {
        "n_classes": n_classes,
        "rdc": values["statistic"] == "rdc",
        "budget": budget if isinstance(budget, int) else -("none", *_BUDGETS).index(budget),
        "z": -ndtri(values["alpha"] / np.arange(most_candidates + 1).clip(1)),
        "stopping": _STOPPING.index(values["stopping"]),
        "threshold_method": _THRESHOLD_METHODS.index(values["threshold_method"]),
        "max_features": float({"sqrt": SQRT, "log2": LOG2, "all": 1.0}.get(wanted, wanted)),
        "features_as_share": wanted == "all" or isinstance(wanted, float),
        "max_depth": -1 if values["max_depth"] is None else values["max_depth"],
    }
    return Settings(*(numbers[name] for name in Settings._fields))


def _sample(values: dict[str, Any], n: int, strata: list[Array], rng: np.random.Generator) -> Array:
    """Draw one tree's rows."""
    rows, scheme = np.arange(n), values.get("class_sampling", "none")
    if values.get("bootstrap") and scheme == "none":
        rows = rng.integers(n, size=n)
    elif values.get("bootstrap"):
        size = {"undersample": min(map(len, strata)), "oversample": n // len(strata)}.get(scheme)
        rows = np.concatenate([s[rng.integers(len(s), size=size or len(s))] for s in strata])
    if (most := values.get("max_samples")) is None:
        return rows
    return rng.permutation(rows)[: most if isinstance(most, Integral) else ceil(most * len(rows))]


def _as_arrays(grown: list[tuple[Array, ...]]) -> Trees:
    splits, thresholds, values = (np.concatenate([tree[i] for tree in grown]) for i in range(3))
    fields = dict(zip(("feature", "left", "right"), splits.T, strict=True))
    fields |= {"threshold": thresholds, "missing_left": np.zeros(len(splits))}
    return build_trees([len(tree[0]) for tree in grown], fields, values, np.zeros(values.shape[1]))


def _refill(tree: tuple[Array, ...], X: Array, scores: Array) -> None:
    """Give the leaves the means of rows that did not shape the tree, where any reach them."""
    from xplainfi.kernels.routing import find_leaves

    leaves, values = find_leaves(_as_arrays([tree]), X)[0], tree[2]
    counts = np.bincount(leaves, minlength=len(values))
    for column, own in zip(values.T, scores.T, strict=True):
        np.divide(np.bincount(leaves, own, len(values)), counts, out=column, where=counts > 0)


def _shares(values: Any) -> Array:
    return np.asarray(values / (values.sum() or 1))


@define(kw_only=True, slots=False, eq=False, repr=False)
class ConditionalInferenceTreeClassifier(ClassifierMixin, _Trees):  # type: ignore[misc]
    """A classification tree that chooses features and thresholds by permutation tests.

    At each node, features are tested for association with the target, and then thresholds of the
    first that passes are tested for their decrease in Gini impurity. Features with many values are
    therefore not favoured. The defaults are the settings of the benchmark in arXiv 2607.01417.

    If the target is independent of all features, the root splits with probability at most `alpha`.
    This does not extend to deeper nodes, whose rows were selected with the target, nor to
    bootstrap samples, whose repeated rows look like evidence.

    Parameters
    ----------
    statistic : {"mc", "rdc"}
        The multiple correlation with the classes, or the randomised dependence coefficient, which
        also sees a relation that is not monotone.
    alpha : float
        The level of each of the two stages.
    bonferroni : bool
        Test each of m candidates at ``t = alpha / m``.
    budget : {"minimum", "auto", "maximum"}, int or None
        The shuffles per test: 1 / t, about z² / t, 1 / (4 t²), or this number times m. None takes
        the best statistic without a test.
    stopping : {"curtail", "adaptive"} or None
        "curtail" stops when the remaining shuffles cannot change the decision, and skips those of
        a threshold that provably has less than one chance in 10,000 of failing. "adaptive" is
        the paper's rule, which the guarantee does not cover. With either, the first candidate to
        pass wins; with None, the one with the smallest p-value.
    threshold_method : {"histogram", "exact", "random", "percentile"}
        Evenly spaced points, all midpoints between values, a sample of them, or their quantiles.
    max_thresholds : int
        The most thresholds per feature, unless they are "exact".
    scanning : bool
        Try candidates in the order of their statistics rather than at random.
    muting : bool
        Do not test a feature again below a node in which it failed.
    honesty : bool
        Fill the leaves with rows that did not shape the tree.
    honesty_fraction : float
        The share of those rows.
    max_features : {"sqrt", "log2"}, int, float or None
        How many of the remaining features a node draws; None for all.
    max_depth, min_samples_split, min_samples_leaf, min_impurity_decrease
        Limits as in scikit-learn; the decrease is not weighted by the node's size.
    random_state : int, optional
        The seed.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the decreases in impurity; all 0 if the root does not split.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from xplainfi import ConditionalInferenceTreeClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> ConditionalInferenceTreeClassifier(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    statistic: str = "mc"

    def predict_proba(self, X: Any) -> Array:
        """Return the class shares of each row's leaf, averaged over the trees."""
        return self._mean(X)

    def predict(self, X: Any) -> Array:
        """Return the most probable class."""
        best = self._mean(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


@define(kw_only=True, slots=False, eq=False, repr=False)
class ConditionalInferenceTreeRegressor(RegressorMixin, _Trees):  # type: ignore[misc]
    """A regression tree that chooses features and thresholds by permutation tests.

    It splits on the decrease in variance. See `ConditionalInferenceTreeClassifier` for the rest.

    Parameters
    ----------
    statistic : {"pc", "rdc"}
        Pearson's correlation, or the randomised dependence coefficient.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from xplainfi import ConditionalInferenceTreeRegressor
    >>> X, y = make_friedman1(500, random_state=0)
    >>> tree = ConditionalInferenceTreeRegressor(max_depth=1).fit(X, y)
    >>> int(tree.feature_importances_.argmax())
    3
    """

    statistic: str = "pc"

    def predict(self, X: Any) -> Array:
        """Return the mean of each row's leaf, averaged over the trees."""
        return self._mean(X)[:, 0]


@define(kw_only=True, slots=False, eq=False, repr=False)
class ConditionalInferenceForestClassifier(ConditionalInferenceTreeClassifier):
    """A forest of `ConditionalInferenceTreeClassifier`, mainly for ranking features.

    It takes the tree's parameters too, with ``max_features="sqrt"``. Among very many useless
    features, few nodes then draw a useful one; ``max_features=None`` avoids that.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    bootstrap : bool
        Draw each tree's rows with replacement.
    class_sampling : {"stratified", "undersample", "oversample"} or None
        The bootstrap keeps the class counts, draws the smallest count from each class, draws
        equally many from each, or ignores the classes.
    max_samples : int or float, optional
        The number or share of its rows that a tree keeps.
    n_jobs : int, optional
        The number of threads, by default all that may be used; the result does not depend on it.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        The trees' importances, summed and scaled to a total of 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from xplainfi import ConditionalInferenceForestClassifier
    >>> forest = ConditionalInferenceForestClassifier(random_state=0)
    >>> sorted(forest.fit(*load_iris(return_X_y=True)).feature_importances_.argsort()[-2:].tolist())
    [2, 3]
    """

    n_estimators: int = 100
    bootstrap: bool = True
    class_sampling: str | None = "stratified"
    max_samples: int | float | None = None
    max_features: str | int | float | None = "sqrt"
    n_jobs: int | None = None


@define(kw_only=True, slots=False, eq=False, repr=False)
class ConditionalInferenceForestRegressor(ConditionalInferenceTreeRegressor):
    """A forest of `ConditionalInferenceTreeRegressor`, honest by default.

    See `ConditionalInferenceForestClassifier` for the parameters; there is no `class_sampling`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from xplainfi import ConditionalInferenceForestRegressor
    >>> forest = ConditionalInferenceForestRegressor(random_state=0)
    >>> int(forest.fit(*make_friedman1(500, random_state=0)).feature_importances_.argmax())
    3
    """

    n_estimators: int = 100
    bootstrap: bool = True
    max_samples: int | float | None = None
    max_features: str | int | float | None = "sqrt"
    honesty: bool = True
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # A node that draws no useful feature is a leaf, so with few of them predictions shrink.
        tags.regressor_tags.poor_score = True
        return tags
