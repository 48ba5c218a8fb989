import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from xplainfi.base.links import apply_link
from xplainfi.forests.boosting import Booster, LogLoss, SquaredError, boost
from xplainfi.samplers.residual.ridge import ridge


def fit(bins, loss, n_scores):
    start, merits = np.zeros((n_scores, bins.shape[1])), np.full(len(bins), np.inf)
    return boost(
        bins, bins.max(axis=1).astype(np.intp) + 1, loss, start, merits, np.random.default_rng(0)
    )


def problem(n=4000):
    rng = np.random.default_rng(0)
    bins = rng.integers(200, size=(15, n), dtype=np.uint8)
    a, b, c = bins[:3] / 100 - 1
    return bins, np.sin(4 * a) + 2 * b * (c > 0.2) + rng.normal(0, 0.3, n)


def test_numbers_are_fitted_as_well_as_by_scikit_learn():
    bins, y = problem()
    booster, held_out = fit(bins[:, :3000].copy(), SquaredError(y[None, :3000], 2400), 1)
    np.testing.assert_allclose(booster.predict(bins[:, 2400:3000].copy()), held_out, atol=1e-5)
    theirs = HistGradientBoostingRegressor().fit(bins.T[:2400], y[:2400]).predict(bins.T[3000:])
    ours = booster.predict(bins[:, 3000:].copy())[0]
    assert np.mean((ours - y[3000:]) ** 2) < 1.1 * np.mean((theirs - y[3000:]) ** 2)


@pytest.mark.parametrize("k", [2, 5])
def test_classes_are_fitted_as_well_as_by_scikit_learn(k):
    bins, y = problem()
    y = np.digitize(y, np.quantile(y, np.arange(1, k) / k))
    booster, _ = fit(bins[:, :3000].copy(), LogLoss(np.eye(k)[:, y[:3000]], 2400), k - (k == 2))
    model = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    theirs = model.fit(bins.T[:3000], y[:3000]).predict_proba(bins.T[3000:])
    ours = apply_link(booster.predict(bins[:, 3000:].copy()).astype(float), "logit").T
    assert log_loss(y[3000:], ours) < 1.1 * log_loss(y[3000:], theirs)


@given(st.integers(0, 999), st.integers(1, 2500))
def test_prediction_equals_looking_each_leaf_up(seed, n):
    rng = np.random.default_rng(seed)
    bins, values = rng.integers(255, size=(4, n), dtype=np.uint8), rng.random((5, 2, 8), np.float32)
    trees = np.stack([rng.integers(4, size=(5, 3)), rng.choice([0, 99, 200, 255], (5, 3))], axis=2)
    leaves = [sum((bins[j] > cut) * 2**d for d, (j, cut) in enumerate(tree)) for tree in trees]
    right = sum(own[:, at] for own, at in zip(values, leaves, strict=True))
    np.testing.assert_allclose(Booster(trees, values).predict(bins), right, rtol=1e-5)


@pytest.mark.parametrize("n_columns", [3, 80])
def test_ridge_predicts_each_fold_from_the_others(n_columns):
    rng = np.random.default_rng(0)
    B = rng.normal(size=(n_columns, 60)) + rng.normal(size=60)
    Y, spans = B[:2] + rng.normal(size=(2, 60)), [slice(i, i + 15) for i in range(0, 60, 15)]
    intercepts, slopes, held_out = ridge(B, Y, spans)
    # The normal equations give away the penalty.
    gradient = (Y - slopes @ B - intercepts[:, None]) @ B.T
    penalty = gradient[0, 0] / slopes[0, 0]
    np.testing.assert_allclose(gradient, penalty * slopes, atol=1e-7)
    model = Ridge(penalty).fit(B.T[15:], Y.T[15:])
    np.testing.assert_allclose(held_out[:, :15], model.predict(B.T[:15]).T, atol=1e-6)
