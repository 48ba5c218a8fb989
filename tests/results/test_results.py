import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from attrs.exceptions import FrozenInstanceError
from sklearn.linear_model import LogisticRegression

import xplainfi as xp
from tests.support import binary_data

METHODS = {
    xp.PFI: "cpi",
    xp.CFI: "cpi",
    xp.LOCO: "lei",
    xp.SPVIM: "influence",
    xp.MarginalSAGE: "none",
    xp.ConditionalSAGE: "none",
}


@pytest.mark.parametrize("kind", METHODS)
def test_a_result_gives_tables_and_plots_without_the_model_or_the_features(kind):
    X, y = binary_data(200)
    method = kind(xp.as_task_classif(X, y), LogisticRegression()).compute()
    table, scores = method.importance(ci_method=METHODS[kind]), method.scores()
    held = [weakref.ref(method.task.backend), weakref.ref(method.resample_result.learners[0].model)]
    result = method.result
    del method
    gc.collect()
    assert [each() for each in held] == [None, None]
    stored = pickle.dumps(result)
    assert b"sklearn.linear_model" not in stored
    assert not any(value.tobytes() in stored for value in X["a"].to_numpy())
    result = pickle.loads(stored)
    pd.testing.assert_frame_equal(result.importance(ci_method=METHODS[kind]), table)
    pd.testing.assert_frame_equal(result.scores(), scores)
    assert result.plot(ci_method=METHODS[kind]).get_xlabel().startswith(kind.__name__)
    assert len(xp.plot_comparison([result, result]).containers) == 2
    assert kind.__name__ in repr(result)


def test_a_result_does_not_change():
    task = xp.as_task_classif(*binary_data(200))
    method = xp.PFI(task, xp.lrn("classif.log_reg", predict_type="prob"), "classif.ce").compute()
    result, before = method.result, method.importance(ci_method="cpi")
    method.resample_result.predictions()[0].set_threshold(0.99)
    method.predictions["prediction"][0].set_threshold(0.99)
    method.measure.configure(id="other")
    method.features.pop()
    method.compute(n_repeats=2)
    pd.testing.assert_frame_equal(result.importance(ci_method="cpi"), before)
    with pytest.raises(FrozenInstanceError):
        result.features = ()


@pytest.mark.parametrize("sampler", [xp.MarginalPermutationSampler, xp.MarginalReferenceSampler])
def test_tests_are_the_same_from_stored_predictions_and_from_recorders(sampler):
    task = xp.sim_dgp_correlated(27_000, random_state=1)
    method = xp.PFI(task, "regr.lm", n_repeats=70, sampler=sampler(task), random_state=1)
    stored, recorded = (method.compute(store_rows=each).result for each in (True, False))
    for test in ("t", "binomial"):
        first, second = (r.importance(ci_method="cpi", test=test) for r in (stored, recorded))
        pd.testing.assert_frame_equal(first, second, rtol=1e-12)


def test_a_ci_method_without_an_estimate_is_an_error_and_not_another_interval():
    method = xp.PFI(xp.tsk("mtcars"), "regr.lm", resampling=3).compute()
    xp.ci_methods.add("unwritten", xp.CIMethod)
    try:
        with pytest.raises(NotImplementedError):
            method.importance(ci_method="unwritten")
    finally:
        xp.ci_methods.remove("unwritten")
    with pytest.raises(xp.InputError, match="`conf_levle` has no effect"):
        method.importance(ci_method="raw", conf_levle=0.9)
    assert np.isfinite(method.importance(ci_method="raw")["se"]).all()
