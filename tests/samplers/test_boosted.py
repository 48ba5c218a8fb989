"""The kernel behind the default sampler's boosted trees, against scikit-learn's own predictions."""

import sys

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import xplainfi.kernels.marginalise
from xplainfi.samplers.residual.boosted import Boosted


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_many_rows_take_the_kernel_and_get_the_models_predictions(n_classes, monkeypatch):
    X = np.random.default_rng(0).normal(size=(9000, 4))
    y = X[:, 0] * X[:, 1]
    kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
    target = np.digitize(y, [0, 0.5][: n_classes - 1]) if n_classes else y
    model, sizes = kind(max_iter=10).fit(X[:500], target[:500]), []
    name = "predict_proba" if n_classes else "predict"
    own = getattr(model, name)
    monkeypatch.setattr(model, name, lambda rows: sizes.append(len(rows)) or own(rows))
    np.testing.assert_allclose(Boosted(model, n_classes)(X), own(X).reshape(len(X), -1), 1e-12)
    assert max(sizes) < 100


def test_a_small_job_does_not_load_the_kernel(monkeypatch):
    monkeypatch.delitem(sys.modules, xplainfi.kernels.marginalise.__name__)
    X = np.random.default_rng(0).normal(size=(15_000, 4))
    model = HistGradientBoostingRegressor(max_iter=3).fit(X[:200], X[:200, 0])
    np.testing.assert_array_equal(Boosted(model, 0)(X)[:, 0], model.predict(X))
    assert "xplainfi.kernels.marginalise" not in sys.modules
