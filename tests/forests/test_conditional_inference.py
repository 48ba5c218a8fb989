from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from xplainfi import (
    ConditionalInferenceForestClassifier,
    ConditionalInferenceForestRegressor,
    ConditionalInferenceTreeClassifier,
    ConditionalInferenceTreeRegressor,
    InputError,
)
from xplainfi.forests import shuffles
from xplainfi.forests.shuffles import Candidate, Scratch, permutation_test

TREES = [ConditionalInferenceTreeClassifier, ConditionalInferenceTreeRegressor]
FORESTS = [ConditionalInferenceForestClassifier, ConditionalInferenceForestRegressor]


@parametrize_with_checks([kind() for kind in TREES + FORESTS])
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


def target(kind, values):
    return np.digitize(values, [-0.5, 0.5]) if "Classifier" in kind.__name__ else values


X7 = np.array([-2.0, -1.1, -0.4, 0.1, 0.3, 1.2, 1.9])[:, None]
Y7 = np.array([-1.0, -1.5, 0.5, -0.5, 1.5, 0.0, 1.0])[:, None]
BOUNDS, LABELS = np.array([2, 5, 7]), np.array([0, 1, 0, 1, 2, 1, 2])


def statistic(kind, order):
    labels = LABELS[list(order)]
    if kind == shuffles.GROUP_SUMS:
        return (np.bincount(labels, X7[:, 0]) ** 2 / [2, 3, 2]).sum()
    if kind == shuffles.COUNTS:
        return ((np.bincount(labels[:3], minlength=3) - np.array([2, 3, 2]) * 3 / 7) ** 2).sum()
    return (X7[:, 0] @ Y7[list(order), 0]) ** 2


def run_test(kind, seed, level, n_shuffles, stopping):
    candidate = Candidate(kind, BOUNDS, X7, Y7, 3, statistic(kind, range(7)))
    arguments = np.uint64(seed), level, n_shuffles, stopping, 1, seed % 3, Scratch.new(7, 3)
    return permutation_test(candidate, *arguments)[0]


@pytest.mark.parametrize("kind", [shuffles.GROUP_SUMS, shuffles.COUNTS, shuffles.CORRELATION])
def test_p_values_equal_those_over_all_permutations(kind):
    everything = np.array([statistic(kind, order) for order in permutations(range(7))])
    exact = (everything >= everything[0] - 1e-9).mean()
    found = run_test(kind, 1, 0.05, 400_000, shuffles.EXHAUST)
    assert found == pytest.approx(exact, abs=4 * (exact / 400_000) ** 0.5)
    # Curtailment gives the decision of the full budget, for every sequence of shuffles.
    decisions = [
        [
            run_test(kind, seed, exact, 150, rule) < exact
            for rule in (shuffles.CURTAIL, shuffles.EXHAUST)
        ]
        for seed in range(0, 200_000, 1000)
    ]
    assert 40 < sum(first for first, _ in decisions) < 160
    assert all(first == second for first, second in decisions)


def test_the_bound_that_skips_shuffles_is_above_the_exact_tail():
    n, drawn, ones = 600, 200, 150
    variance, reach = ones / n * (1 - ones / n), 1 - ones / n
    first = next(
        k for k in range(1, 150) if shuffles.cannot_fail(float(k), drawn, variance, reach, 5000)
    )
    count = stats.hypergeom(n, ones, drawn)
    assert 5000 * (count.sf(50 + first - 1) + count.cdf(50 - first)) < 1e-4


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("rdc", [False, True])
def test_under_the_null_the_root_rarely_splits_and_favours_no_feature(kind, rdc):
    rng, runs = np.random.default_rng(0), 300 if rdc else 2000
    chosen = np.zeros(2)
    for seed in range(runs):
        X = np.column_stack([rng.permutation(500), rng.integers(2, size=500)])
        tree = kind(max_depth=1, random_state=seed, **{"statistic": "rdc"} if rdc else {})
        chosen += tree.fit(X, target(kind, rng.normal(size=500))).feature_importances_
    assert chosen.sum() / runs <= 0.05 + 3 * (0.05 * 0.95 / runs) ** 0.5
    assert chosen[0] - chosen[1] <= 3 * chosen.sum() ** 0.5


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"budget": "auto", "stopping": "adaptive"},
        {"budget": 40, "stopping": None},
        {"budget": "maximum", "bonferroni": False},
        {"budget": None, "max_depth": 1},
        {"threshold_method": "exact", "scanning": False},
        {"threshold_method": "random", "muting": False},
        {"threshold_method": "percentile", "max_thresholds": 40},
        {"honesty": True},
    ],
    ids=str,
)
def test_every_setting_finds_a_step(kind, settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    tree = kind(random_state=0, **settings).fit(X, (X[:, 2] > 0.3).astype(int))
    assert tree.feature_importances_[2] > 0.85
    assert tree.score(X, X[:, 2] > 0.3) > 0.88


@pytest.mark.parametrize("kind", TREES)
def test_without_tests_a_split_is_carts(kind):
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    rng = np.random.default_rng(0)
    X = rng.integers(99, size=(200, 1))
    y = target(kind, X[:, 0] / 40 - 1 + rng.normal(size=200))
    cart = DecisionTreeClassifier if "Classifier" in kind.__name__ else DecisionTreeRegressor
    limits = {"max_depth": 3, "min_samples_leaf": 9}
    ours = kind(budget=None, threshold_method="exact", **limits).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), cart(**limits).fit(X, y).predict(X))


@pytest.mark.parametrize("kind", TREES)
def test_only_rdc_sees_a_symmetric_relation(kind):
    x = np.linspace(-2, 2, 300)[:, None]
    y = target(kind, x[:, 0] ** 2 - 1.5)
    assert not kind(random_state=0).fit(x, y).feature_importances_.any()
    assert kind(statistic="rdc", max_depth=2, random_state=0).fit(x, y).score(x, y) > 0.6


@pytest.mark.parametrize("kind", FORESTS)
def test_a_forest_does_not_depend_on_n_jobs(kind):
    X = np.random.default_rng(0).normal(size=(200, 6))
    first, second = (
        kind(n_estimators=20, n_jobs=n_jobs, random_state=1).fit(X, target(kind, X[:, 0]))
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(first.feature_importances_, second.feature_importances_)
    assert first.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("class_sampling", "share"), [("stratified", 0.2), ("undersample", 0.5), ("oversample", 0.5)]
)
def test_class_sampling(class_sampling, share):
    forest = ConditionalInferenceForestClassifier(n_estimators=3, class_sampling=class_sampling)
    assert forest.fit(np.ones((50, 1)), np.arange(50) < 10).predict_proba([[1]])[
        0, 1
    ] == pytest.approx(share)


def test_bad_settings():
    for settings, message in [({"budget": 5}, "at least 1 / alpha"), ({"statistic": "mc"}, "'pc'")]:
        with pytest.raises(InputError, match=message):
            ConditionalInferenceTreeRegressor(**settings).fit(X7, Y7[:, 0])
