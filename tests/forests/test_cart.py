from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xplainfi.forests.cart.forest import Sampling
from xplainfi.forests.cart.grower import grow
from xplainfi.forests.cart.histogram import Columns
from xplainfi.forests.cart.splits import Limits
from xplainfi.forests.cart.target import Target
from xplainfi.kernels.routing import find_leaves


def impurity(scores):
    return ((scores - scores.mean(axis=0)) ** 2).sum()


def every_split(x, nominal):
    values = np.unique(x[~np.isnan(x)])
    if nominal:
        sets = (s for size in range(1, len(values)) for s in combinations(values, size))
    else:
        sets = (values[:size] for size in range(1, len(values)))
    for chosen in sets:
        yield np.isin(x, chosen)
        yield np.isin(x, chosen) | np.isnan(x)


@settings(max_examples=200)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([5, 30, 200]),
    n_values=st.sampled_from([2, 6, 5000]),
    n_classes=st.sampled_from([0, 2, 4]),
    least=st.sampled_from([1, 1, 4]),
    missing=st.booleans(),
    nominal=st.booleans(),
)
def test_the_root_has_the_best_of_all_splits(seed, n, n_values, n_classes, least, missing, nominal):
    rng = np.random.default_rng(seed)
    nominal = nominal and n_values < 10 and least == 1 and not missing
    X = rng.integers(n_values, size=(n, 3)).astype(float)
    X[missing & (rng.random(X.shape) < 0.2)] = np.nan
    y = rng.integers(n_classes, size=n) if n_classes else rng.normal(size=n)
    counts = rng.multinomial(n, np.full(n, 1 / n))
    columns = Columns.of(X, [0, 1, 2] if nominal else [])
    grown = grow(columns, Target.of(y, n_classes), counts[None], Limits(0, 2, 1, least), seed)

    X, scores = (
        X.repeat(counts, axis=0),
        (np.eye(n_classes)[y] if n_classes else y[:, None]).repeat(counts, axis=0),
    )
    gains = [
        impurity(scores) - impurity(scores[left]) - impurity(scores[~left])
        for x in X.T
        for left in every_split(x, nominal)
        if min(left.sum(), (~left).sum()) >= least
    ]
    best = pytest.approx(max(gains, default=0), rel=1e-6, abs=1e-9)
    leaves = find_leaves(grown.trees, X)[0]
    assert grown.gains.sum() == best
    assert impurity(scores) - ((scores - grown.trees.values[leaves]) ** 2).sum() == best


@given(
    seed=st.integers(0, 10**6),
    n_classes=st.sampled_from([0, 2, 5]),
    random_cuts=st.sampled_from([0, 2]),
)
def test_each_leaf_has_the_mean_of_the_rows_that_reach_it(seed, n_classes, random_cuts):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=9000), rng.integers(7, size=9000), rng.integers(30, size=9000)]
    X[rng.random(X.shape) < 0.1] = np.nan
    y = rng.integers(n_classes, size=len(X)) if n_classes else rng.normal(size=len(X))
    counts = rng.poisson(1, (1, len(X)))
    limits = Limits(2, 8, 12, 3, n_random_cuts=random_cuts)
    trees = grow(Columns.of(X, [1, 2]), Target.of(y, n_classes), counts, limits, seed).trees
    leaves, is_leaf = find_leaves(trees, X)[0], trees.nodes["rule"] == 0
    sizes = np.bincount(leaves, counts[0], len(is_leaf))[is_leaf]
    assert sizes.min() >= 3
    for column, scores in zip(
        trees.values.T, np.eye(n_classes)[y].T if n_classes else [y], strict=True
    ):
        sums = np.bincount(leaves, counts[0] * scores, len(is_leaf))[is_leaf]
        np.testing.assert_allclose(column[is_leaf], sums / sizes, atol=1e-12)


@pytest.mark.parametrize("replace", [True, False])
def test_one_draw_follows_the_weights(replace):
    sampling = Sampling(np.arange(4), 0.34, replace, np.array([0.0, 1, 2, 5]))
    counts = sampling.draw(20_000, np.random.default_rng(0))
    np.testing.assert_allclose(counts.mean(axis=0), [0, 1 / 8, 2 / 8, 5 / 8], atol=0.015)
