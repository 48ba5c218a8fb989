"""Kernel machines, nearest neighbours and CatBoost: the fast evaluator equals the black box."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

import xplainfi as xp
from tests.support import values
from xplainfi.kernels.distances import decay, nearest

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(260, 4)), columns=list("abcd")).assign(
    k=rng.integers(3, size=260)
)
SIGNAL = X["a"] * X["b"] + X["c"] + X["k"] + rng.normal(0, 0.3, 260)
TARGETS = {
    "number": SIGNAL,
    "numbers": pd.DataFrame({"u": SIGNAL, "v": X["d"] ** 2}),
    "two": np.where(SIGNAL > 1, "no", "yes"),
    "four": pd.qcut(SIGNAL, 4, labels=list("zxwy")).astype(str),
}
MACHINE, NEIGHBOURS, TREES, BOX = "kernel machine", "neighbours", "tree ensemble", "black box"
CAT = {
    "iterations": 12,
    "depth": 4,
    "verbose": False,
    "allow_writing_files": False,
    "thread_count": 1,
}


def encoded(model):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["k"]), remainder=StandardScaler()), model
    )


def process(kernel):
    return GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True)


CASES = {
    "SVR": (SVR(C=10), "number", None, MACHINE),
    "NuSVR, encoded": (encoded(NuSVR()), "number", None, MACHINE),
    "our svm": ("regr.svm", "number", None, MACHINE),
    "our svm, probabilities": (xp.lrn("classif.svm", predict_type="prob"), "two", None, MACHINE),
    "SVC": (SVC(), "two", ["classif.ce", "roc_auc"], MACHINE),
    "NuSVC, four classes": (NuSVC(), "four", None, MACHINE),
    "SVC, four decisions": (SVC(), "four", "top_k_accuracy", MACHINE),
    "calibrated SVC": (
        CalibratedClassifierCV(SVC(), ensemble=False),
        "two",
        ["classif.logloss", "classif.ce"],
        MACHINE,
    ),
    "polynomial SVR": (SVR(kernel="poly"), "number", None, BOX),
    "kernel ridge": (KernelRidge(kernel="rbf"), "numbers", None, MACHINE),
    "Gaussian process": (
        process(2 * RBF([1, 2, 3, 4, 5]) + WhiteKernel(0.1) + ConstantKernel()),
        "numbers",
        None,
        MACHINE,
    ),
    "Matérn process": (process(Matern() + WhiteKernel()), "number", None, BOX),
    "neighbours": (KNeighborsRegressor(), "numbers", None, NEIGHBOURS),
    "neighbours by distance": (
        encoded(KNeighborsRegressor(weights="distance")),
        "number",
        None,
        NEIGHBOURS,
    ),
    "neighbours' votes": (
        KNeighborsClassifier(4),
        "four",
        ["classif.ce", "classif.mbrier"],
        NEIGHBOURS,
    ),
    "our kknn": (
        xp.lrn("classif.kknn", predict_type="prob"),
        "four",
        ["classif.mbrier", "classif.ce"],
        NEIGHBOURS,
    ),
    "Manhattan neighbours": (KNeighborsRegressor(p=1), "number", None, BOX),
    "CatBoost": (CatBoostRegressor(**CAT), "number", None, TREES),
    "CatBoost, two classes": (
        CatBoostClassifier(**CAT),
        "two",
        ["classif.logloss", "classif.ce"],
        TREES,
    ),
    "CatBoost, four classes": (CatBoostClassifier(**CAT), "four", None, TREES),
    "CatBoost, categories": (CatBoostRegressor(cat_features=["k"], **CAT), "number", None, BOX),
}


def both_ways(make):
    found = []
    for fast in (True, False):
        xp.xplain_opt(fast_paths=fast, verbose=False)
        found.append(make().compute())
    for measure in found[0].measures:
        np.testing.assert_allclose(*(values(each, measure=measure) for each in found), 1e-7, 1e-9)
    return found[0].evaluator


@pytest.mark.parametrize("name", CASES)
def test_every_method_gives_the_black_boxs_values(name):
    model, target, measure, evaluator = CASES[name]
    task = (xp.as_task_regr if "number" in target else xp.as_task_classif)(X, TARGETS[target])
    learner = xp.as_learner(model, random_state=1).train(task, range(180))
    shared = {"measure": measure, "random_state": 1}
    groups, sampler = {"ad": ["a", "d"], "b": ["b"]}, xp.ConditionalGaussianSampler(task)
    found = both_ways(lambda: xp.PFI(task, learner, n_repeats=3, **shared))
    assert found == (BOX if evaluator == TREES else evaluator)
    both_ways(lambda: xp.CFI(task, learner, groups=groups, sampler=sampler, n_repeats=2, **shared))
    if "number" in target or "prob" in learner.predict_types:
        shared["measure"] = measure and measure[0]
        budget = {"n_permutations": 2, "n_samples": 9}
        found = both_ways(lambda: xp.MarginalSAGE(task, learner, **budget, **shared))
        assert found == TREES or evaluator != TREES
        both_ways(
            lambda: xp.MarginalSAGE(
                task, learner, estimator="kernel", n_coalitions=40, n_samples=5, **shared
            )
        )


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize(("decimals", "evaluator"), [(1, NEIGHBOURS), (0, BOX)])
def test_tied_neighbours_are_the_models_own(algorithm, decimals, evaluator):
    task = xp.as_task_regr(X.round(decimals), SIGNAL)
    model = KNeighborsRegressor(algorithm=algorithm)
    assert both_ways(lambda: xp.PFI(task, model, n_repeats=5, random_state=1)) == evaluator


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_catboost_routes_missing_values_and_has_its_link(nan_mode):
    task = xp.as_task_regr(
        X.mask(np.random.default_rng(1).random(X.shape) < 0.1), np.exp(SIGNAL / 3)
    )
    model = CatBoostRegressor(nan_mode=nan_mode, loss_function="Poisson", **CAT)
    assert both_ways(lambda: xp.MarginalSAGE(task, model, n_samples=9, random_state=1)) == TREES


def test_an_outlier_or_an_unchanged_row_costs_a_machine_no_digits():
    model = SVR().fit(X[:180], SIGNAL[:180])
    far = xp.as_task_regr(X[180:].assign(a=X["a"].where(X.index != 200, 1e9)), SIGNAL[180:])
    assert (
        both_ways(lambda: xp.PFI(far, model, None, "all_test", n_repeats=2, random_state=1)) == BOX
    )
    xp.xplain_opt(fast_paths=True)
    pfi = xp.PFI(
        xp.as_task_regr(X[180:].assign(k=1), SIGNAL[180:]), model, None, "all_test"
    ).compute()
    assert (pfi.evaluator, values(pfi)[-1]) == (MACHINE, 0)


def test_the_exponential_equals_numpys():
    exponents = np.append(np.linspace(0, 690, 5001), [1e-300, -1e-9])
    found = exponents.copy()
    decay(found)
    np.testing.assert_allclose(found, np.exp(-exponents), rtol=2e-14)


@given(st.integers(2, 40), st.integers(1, 6), st.integers(0, 1000))
def test_the_pruned_search_equals_a_sort(n_points, k, seed):
    rng, k = np.random.default_rng(seed), min(k, n_points)
    rest, drawn, points = (
        rng.exponential(size=(3, n_points)).round(1),
        rng.normal(0, 2, (4, 3, 2)),
        rng.normal(size=(2, n_points)),
    )
    distances, found = np.empty((4, 3, k)), np.zeros((4, 3, k), dtype=np.intp)
    nearest(rest, drawn, points, np.empty(n_points + 1, np.uint32), distances, found)
    every = rest + np.square(drawn[..., None] - points).sum(axis=2)
    np.testing.assert_array_equal(found, every.argsort()[..., :k])
