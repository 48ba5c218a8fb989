"""statsmodels' results predict here as they do there, or are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import xplainfi as xp
from tests.support import (
    assert_close,
    brute_force_pfi,
    pfi,
    regression_data,
)


def test_exposure_is_refused_with_a_remedy_that_works():
    X, signal = regression_data(1500, noise=0)
    rng = np.random.default_rng(1)
    years = rng.uniform(1, 40, len(X))
    data = X.assign(years=years, y=rng.poisson(years * np.exp(signal / 4 - 1)))
    fit = smf.glm("y ~ a + b + c", data, family=sm.families.Poisson(), exposure=years).fit()
    right = brute_force_pfi(lambda Z: np.mean((data["y"] - fit.predict(Z, exposure=years)) ** 2), X)
    task = xp.as_task_regr(data, "y")
    for model in (fit, fit.predict):
        with pytest.raises(xp.InputError, match="for an exposure is its logarithm"):
            pfi(task, model)
    logged = xp.as_task_regr(data.assign(years=np.log(years)), "y").set_col_roles("years", "offset")
    for remedy in (pfi(logged, fit), pfi(task, lambda Z: fit.predict(Z, exposure=Z["years"]))):
        assert remedy["a"] == pytest.approx(right["a"], rel=0.15)


def test_ols_takes_the_array_that_holds_its_constant():
    X, y = regression_data()
    design = sm.add_constant(X.to_numpy())
    fit = sm.OLS(y.to_numpy(), design).fit()
    actual = pfi(xp.as_task_regr(design, y.to_numpy()), fit)
    assert list(actual.values()) == pytest.approx([0, 8, 2, 0], abs=1)


def test_negative_binomial_needs_no_column_for_its_dispersion():
    X, latent = regression_data(noise=2)
    y = pd.Series(np.random.default_rng(1).poisson(np.exp(1 + latent / 4)), name="y")
    fit = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=0)
    right = brute_force_pfi(lambda Z: np.mean((y - fit.predict(sm.add_constant(Z))) ** 2), X)
    assert_close(pfi(xp.as_task_regr(X, y), fit), right, share=0.15)


def counts():
    X, signal = regression_data(200, noise=1)
    return X, pd.Series(np.random.default_rng(1).poisson(np.exp(signal / 4)), name="y")


@pytest.mark.filterwarnings("ignore")
def test_results_that_need_more_than_features_are_refused():
    X, y = counts()
    design, extra = sm.add_constant(X), np.linspace(1, 2, len(X))
    forgetful = sm.GLM(y, design, sm.families.Poisson(), offset=extra).fit()
    forgetful.remove_data()
    for model, cause in [
        (sm.Poisson(y, design, offset=extra).fit(disp=0), "offset"),
        (sm.NegativeBinomial(y, design, exposure=extra).fit(disp=0), "exposure"),
        (sm.Logit(y > 0, design, offset=extra).fit(disp=0), "offset"),
        (
            sm.GEE(y, design, y.index // 4, family=sm.families.Poisson(), offset=extra).fit(),
            "offset",
        ),
        (sm.ZeroInflatedPoisson(y, design, exposure=extra).fit(disp=0), "exposure"),
        (forgetful, "offset"),
        (sm.ZeroInflatedPoisson(y, design, exog_infl=design).fit(disp=0), "exog_infl"),
        (sm.tsa.ARIMA(y, X).fit(), "range of times"),
        (sm.PHReg(y + 1, X).fit(), "as_task_surv"),
        (sm.OLS(y, design), r"fit\(\)"),
    ]:
        with pytest.raises(xp.InputError, match=cause):
            pfi(xp.as_task_regr(X, y), model)


def test_the_constant_is_found_by_its_values_wherever_it_stands():
    X, y = counts()
    X = X.rename(columns={"c": "const"})
    for design in (X.assign(one=1.0), X.assign(one=2.0)[["a", "one", "const", "b"]]):
        ordered = design.drop(columns="one")
        for fit, tables in [
            (sm.OLS(y, design).fit(), [X, design, pl.from_pandas(X), ordered.to_numpy()]),
            (sm.OLS(y, design.to_numpy()).fit(), [ordered, design, ordered.to_numpy()]),
        ]:
            for table in tables:
                found = xp.as_learner(fit).predict(xp.as_task_regr(table, y)).response
                np.testing.assert_allclose(found, fit.fittedvalues)


def test_a_formulas_levels_may_hold_brackets():
    X, latent = regression_data()
    data = X.assign(y=pd.cut(latent + np.sin(X.index), [-99, 0, 99]))
    fit = smf.glm("y ~ a + b", data, family=sm.families.Binomial()).fit()
    prob = xp.as_learner(fit).predict(xp.as_task_classif(data, "y")).prob
    np.testing.assert_allclose(prob.iloc[:, 0], fit.predict(X))
