"""Every model of the zoo is read as its user reads it."""

import warnings
from copy import deepcopy
from functools import cache

import narwhals as nw
import numpy as np
import pandas as pd
import pytest

import xplainfi as xp
from tests.adapters.zoo import REGRESSION, TARGETS, ZOO, mixed_rows
from tests.support import values

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::RuntimeWarning")


def rows_for(case, n, seed):
    X, latent = mixed_rows(n, seed)
    return case.table(X), TARGETS[case.target](latent)


def task_for(case, X, y):
    return (xp.as_task_regr if case.target in REGRESSION else xp.as_task_classif)(X, y)


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore"):
        return ZOO[name].fit(*rows_for(ZOO[name], 600, seed=0))


class Rotation(xp.MarginalSampler):
    """Gives each row the value of the row 1, 2, ... places on, which a loop can do too."""

    learns = False

    def _draw(self, request):
        n, shifts = len(request.table), 1 + np.arange(request.n_repeats)
        pool = {name: request.table[name] for name in request.features}
        return xp.Draws(pool, (np.arange(n) + shifts[:, None]) % n)


def rotated(X, j, shift):
    order = (np.arange(len(X)) + shift) % len(X)
    if isinstance(X, np.ndarray):
        return np.where(np.arange(X.shape[1]) == j, X[order], X)
    if isinstance(X, pd.DataFrame):
        return X.assign(**{X.columns[j]: X.iloc[order, j].set_axis(X.index)})
    table = nw.from_native(X)
    return table.with_columns(table[order, j]).to_native()


def losses(case, model, X, y):
    """Return the scores that the user would work out, by measure."""
    predicted, truth = np.ravel(case.predict(model, X)), np.asarray(y)
    if case.target in REGRESSION:
        return {"regr.mse": np.mean((predicted - truth) ** 2)}
    found = {"classif.ce": np.mean(predicted != truth)}
    if case.prob is not None:
        prob = case.prob(model, X).astype(float)
        found["classif.mbrier"] = sum(((prob[k] - (truth == k)) ** 2).mean() for k in prob)
    return found


@pytest.mark.parametrize("fast_paths", [True, False], ids=["fast", "black box"])
@pytest.mark.parametrize("name", ZOO)
def test_baseline_and_pfi_equal_the_models_own(name, fast_paths):
    xp.xplain_opt(fast_paths=fast_paths)
    case, model = ZOO[name], fitted(name)
    X, y = rows_for(case, 120, seed=1)
    task, own = task_for(case, X, y), losses(case, model, X, y)
    pfi = xp.PFI(task, model, list(own), "all_test", n_repeats=2, sampler=Rotation(task)).compute()

    baseline, predicted = pfi.resample_result.prediction(), np.ravel(case.predict(model, X))
    if case.target in REGRESSION:
        np.testing.assert_allclose(baseline.response, predicted, rtol=1e-6, atol=1e-6)
    else:
        assert baseline.response.tolist() == predicted.tolist()
    if "classif.mbrier" in own:
        for label, right in case.prob(model, X).items():
            np.testing.assert_allclose(baseline.prob.to_dict("list")[label], right, atol=1e-6)

    loop = [
        [losses(case, model, rotated(X, j, shift), y) for shift in (1, 2)]
        for j in range(task.n_features)
    ]
    for measure, before in own.items():
        right = [np.mean([each[measure] for each in repeats]) - before for repeats in loop]
        assert max(right) > 0.05
        np.testing.assert_allclose(values(pfi, measure=measure), right, rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*refitted from its settings")
@pytest.mark.parametrize("name", ZOO)
def test_loco_of_noise_is_zero_and_the_users_objects_stay_as_they_are(name):
    case, model = ZOO[name], fitted(name)
    X, y = rows_for(case, 1500, seed=2)
    copies, before = deepcopy((X, y)), np.ravel(case.predict(model, X))
    settings = repr(model.get_params()) if hasattr(model, "get_params") else None
    task = task_for(case, X, y)
    xp.PFI(task, model, None, "all_test", n_repeats=1).compute()
    if case.refittable:
        noise, signal = values(xp.LOCO(task, model, features=task.feature_names[:2]).compute())
        assert abs(noise) < 0.1 * signal
    else:
        with pytest.raises(xp.InputError, match="can only predict"):
            xp.LOCO(task, model)
    same = np.array_equal if isinstance(X, np.ndarray) else type(X).equals
    assert same(X, copies[0])
    assert y.equals(copies[1])
    np.testing.assert_array_equal(np.ravel(case.predict(model, X)), before)
    assert settings is None or repr(model.get_params()) == settings


def test_the_zoo_is_large_and_has_every_kind_of_target():
    assert len(ZOO) >= 40
    assert {case.target for case in ZOO.values()} == set(TARGETS)


@pytest.mark.parametrize("name", ["CatBoost pipeline", "GLM formula", "XGBoost booster", "Arrow"])
def test_models_reach_workers(name):
    xp.xplain_opt(fast_paths=True)
    task = task_for(ZOO[name], *rows_for(ZOO[name], 120, seed=1))
    serial, parallel = (
        values(xp.PFI(task, fitted(name), None, "all_test", n_jobs=n, random_state=1).compute())
        for n in (1, 2)
    )
    np.testing.assert_allclose(parallel, serial)
