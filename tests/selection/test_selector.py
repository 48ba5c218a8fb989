import numpy as np
import pytest
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support import mixed_frame
from xplainfi import (
    LOCO,
    PFI,
    ConditionalGaussianSampler,
    ImportanceSelector,
    InputError,
    MarginalSAGE,
    sim_dgp_correlated,
)


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks(
    [ImportanceSelector(LinearRegression(), cv=2, method_params={"n_repeats": 2})]
)
def test_scikit_learn_conformance(estimator, check):
    check(estimator)


@pytest.fixture
def data():
    frame = sim_dgp_correlated(400).data()
    return frame.drop(columns="y"), frame["y"]


@pytest.mark.parametrize(
    "settings",
    [
        {"control": "fwer", "alpha": 0.001},
        {"alpha": 0.001, "method_params": {"sampler": ConditionalGaussianSampler}},
        {"method": LOCO, "k": 2},
        {"method": MarginalSAGE, "k": 2},
    ],
)
def test_it_keeps_the_true_features(data, settings):
    selector = ImportanceSelector(LinearRegression(), **settings).fit(*data)
    assert selector.get_feature_names_out().tolist() == ["x1", "x3"]
    assert selector.feature_importances_.shape == (4,)


def test_a_raw_frame_with_groups():
    frame = mixed_frame(missing=True)
    selector = ImportanceSelector("regr.rpart", PFI, k=1).set_output(transform="pandas")
    kept = selector.fit_transform(frame.drop(columns="y"), frame["y"], groups=np.arange(300) // 3)
    assert list(kept) == ["real"]


def test_under_cross_validation_it_does_not_leak():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 150)), np.arange(120) % 2
    selector = ImportanceSelector(
        LogisticRegression(), PFI, k=10, cv=3, method_params={"n_repeats": 2}
    )
    assert cross_val_score(make_pipeline(selector, LogisticRegression()), X, y, cv=4).mean() < 0.62


def test_significance_never_comes_from_a_refit_test(data):
    with pytest.raises(InputError, match="Pass `k`, or use CFI"):
        ImportanceSelector(LinearRegression(), LOCO).fit(*data)


@pytest.mark.parametrize("estimator", [LinearRegression(), "regr.lm"])
def test_recursive_elimination_of_a_regressors_features(data, estimator):
    X, y = data
    found = RFECV(ImportanceSelector(estimator, cv=2), cv=3).fit(X, y)
    assert found.support_[[0, 2]].all()
    kept = X.loc[:, found.support_]
    np.testing.assert_allclose(found.predict(X), LinearRegression().fit(kept, y).predict(kept))


@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss"])
def test_recursive_elimination_of_a_classifiers_features(data, scoring):
    X, y = data[0], np.where(data[1] > 0, "up", "down")
    selector = ImportanceSelector(LogisticRegression(), PFI, cv=2)
    found = RFECV(selector, cv=3, scoring=scoring).fit(X, y)
    plain = cross_val_score(LogisticRegression(), X, y, cv=3, scoring=scoring).mean()
    assert found.cv_results_["mean_test_score"][-1] == pytest.approx(plain)
    assert found.support_[[0, 2]].all()


def test_a_harmful_feature_is_eliminated_first():
    # The second feature changes its sign half way, so each fold's model is hurt by it.
    X, half = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) < 200
    y = 0.5 * X[:, 0] + np.where(half, 1, -1) * X[:, 1]
    selector = ImportanceSelector(LinearRegression(), PFI, k=1, cv=KFold(2))
    assert selector.fit(X, y).importance_["importance"][1] < -1
    assert RFE(selector, n_features_to_select=1).fit(X, y).support_.tolist() == [True, False]
