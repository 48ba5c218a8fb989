"""Every model of the zoo for the other task types is read, and refitted, as its user does it."""

import warnings
from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance
from sksurv import metrics

import xplainfi as xp
from tests.adapters.special_zoo import LEVELS, TIMES, ZOO, rows, task_for
from tests.adapters.test_zoo import Rotation, rotated
from tests.support import values
from xplainfi.base.survival import structured

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def trapz(monkeypatch):
    """The oldest scikit-survival's metrics call this by a name that numpy has dropped."""
    monkeypatch.setattr(np, "trapz", np.trapezoid, raising=False)


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore"):
        return ZOO[name].fit(*rows(250, seed=0))


def measures_for(case):
    if case.kind != "surv":
        return [
            {"count": "regr.poisson", "class": "classif.bbrier"}.get(case.kind)
            or task_for(case.kind, *rows(9, 0)).ground_truth([0]).usual_loss
        ]
    graf = [xp.msr("surv.graf", times=TIMES, events_first=True)] if case.curves else []
    return [xp.msr("surv.cindex", events_first=True), *graf]


def losses(case, model, X, y, unchanged, y_train=None):
    """Return what the user would work out, so that smaller is better."""
    predicted = np.asarray(case.predict(model, X, y), dtype=float)
    if case.kind == "surv":
        found = [-metrics.concordance_index_censored(y["event"], y["time"], predicted, 0)[0]]
        if case.curves:
            train, test = (
                structured(t["time"], t["event"]) for t in (y if y_train is None else y_train, y)
            )
            test["time"] = test["time"].clip(max=max(TIMES) + 0.01)
            found.append(metrics.integrated_brier_score(train, test, case.curves(model, X), TIMES))
        return np.array(found)
    if case.kind == "count":
        return np.array([mean_poisson_deviance(y["count"], predicted)])
    if case.kind == "quantiles":
        each = [
            mean_pinball_loss(y["u"], p, alpha=q) for p, q in zip(predicted.T, LEVELS, strict=True)
        ]
        return np.array([np.mean(each)])
    truth = {"class": y["class"], "targets": y[["u", "v"]]}.get(case.kind)
    truth = case.predict(model, unchanged, y) if truth is None else truth.to_numpy()
    return np.array([np.mean((predicted - truth) ** 2)])


@pytest.mark.parametrize("name", ZOO)
def test_pfi_equals_a_loop_and_sage_is_the_same_on_every_evaluator(name):
    case, model, (X, y) = ZOO[name], fitted(name), rows(70, seed=1)
    task, measures, sage = task_for(case.kind, X, y), measures_for(case), []
    before = losses(case, model, X, y, X)
    after = [[losses(case, model, rotated(X, j, s), y, X) for s in (1, 2)] for j in range(4)]
    for fast in (True, False):
        xp.xplain_opt(fast_paths=fast)
        pfi = xp.PFI(
            task, model, measures, "all_test", n_repeats=2, sampler=Rotation(task)
        ).compute()
        assert pfi.evaluator == (case.evaluator if fast else "black box")
        found = [values(pfi, measure=each) for each in pfi.measures]
        np.testing.assert_allclose(found, (np.mean(after, axis=1) - before).T, 1e-5, 1e-7)
        method = xp.MarginalSAGE(
            task, model, measures[-1], "all_test", estimator="exact", n_samples=6, random_state=1
        )
        sage.append(values(method.compute()))
    # Means that tie may be rounded apart, which moves a concordance by single pairs.
    np.testing.assert_allclose(
        *sage, 1e-4, 2e-3 if case.kind == "surv" and not case.curves else 1e-6
    )


@pytest.mark.parametrize(
    "name",
    [
        *(
            "Cox",
            "Cox, scaled and searched",
            "Coxnet",
            "survival forest",
            "XGBoost Cox",
            "lifelines Cox",
            "lifelines Cox, strata",
        ),
        *("lifelines Cox, formula", "lifelines Weibull"),
        *("XGBoost with a margin", "LightGBM with a score", "scaled LightGBM with a score"),
        *("CatBoost with a baseline", "forest for two targets", "XGBoost for quantiles"),
    ],
)
def test_a_refit_is_the_users_own_fit(name):
    case, (X, y), measures = ZOO[name], rows(250, seed=2), measures_for(ZOO[name])
    learner = xp.as_learner(fitted(name)).reset()
    if name.startswith("CatBoost"):
        learner.configure(random_seed=0)
    loco = xp.LOCO(task_for(case.kind, X, y), learner, measures, [(range(180), range(180, 250))])
    found = [abs(loco.compute().scores(measure=each).iloc[0, 3]) for each in loco.measures]
    fitted.cache_clear()  # The case fits the same object again.
    model = case.fit(X[:180], y[:180])
    np.testing.assert_allclose(
        found, abs(losses(case, model, X[180:], y[180:], None, y[:180])), 1e-5
    )
    assert case.kind == "targets" or values(loco).argmax() == 0


@pytest.mark.parametrize("objective", ["survival:cox", "survival:aft"])
def test_xgboost_gets_curves_and_stops_early(objective):
    task = task_for("surv", *rows(900, seed=3))
    model = xgb.XGBRegressor(objective=objective, max_depth=2, early_stopping_rounds=3, n_jobs=1)
    if objective == "survival:aft":
        model.set_params(aft_loss_distribution_scale=0.3)  # That of these log times.
    own, cox, kaplan = (
        xp.PFI(task, each, "surv.graf", random_state=1).compute().scores().iloc[0, 3]
        for each in (model, "surv.coxph", "surv.kaplan")
    )
    assert own < cox + 0.25 * (kaplan - cox)


@pytest.mark.parametrize("formula", [True, False])
@pytest.mark.parametrize(("kind", "family"), [("count", "Poisson"), ("class", "Binomial")])
def test_a_glm_and_our_own_are_refitted_with_the_offset(kind, family, formula):
    (X, y), family = rows(300, seed=4), getattr(sm.families, family)()
    train, test, design = slice(200), slice(200, None), sm.add_constant(X)

    def loss(columns):
        fit = sm.GLM(
            y[kind][train], design[columns][train], family, offset=y["offset"][train]
        ).fit()
        mean = fit.predict(design[columns][test], offset=y["offset"][test])
        return np.mean((mean - y[kind][test]) ** 2)

    frame = X.assign(y=y[kind])
    model = (
        smf.glm("y ~ a + b + c + C(k)", frame, family=family)
        if formula
        else sm.GLM(y[kind], design, family)
    )
    ours = (
        xp.lrn("classif.log_reg")
        if kind == "class"
        else xp.lrn("regr.glmnet", family="poisson", s=0)
    )
    measure, split = (
        "regr.mse" if kind == "count" else "classif.bbrier",
        [(range(200), range(200, 300))],
    )
    for learner in (model, ours):
        arguments = task_for(kind, X, y), learner, measure, split
        expected = [loss(design.columns.drop(name)) - loss(design.columns) for name in X]
        np.testing.assert_allclose(values(xp.LOCO(*arguments).compute()), expected, 1e-5, 1e-8)
        expected = [loss(["const"]) - loss(["const", name]) for name in X]
        found = values(xp.WVIM(*arguments, direction="leave-in").compute())
        np.testing.assert_allclose(found, expected, 1e-5, 1e-8)
