"""Survival models, and models with an offset or several outputs, as their users call them."""

from collections.abc import Callable
from functools import partial

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from attrs import frozen
from scipy import stats
from scipy.special import expit
from sklearn.ensemble import IsolationForest, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, OneClassSVM
from sksurv import ensemble, linear_model, svm, tree

import xplainfi as xp
from xplainfi.base.survival import structured

TIMES, LEVELS = [1.3, 1.8, 2.5], [0.1, 0.5, 0.9]
LINEAR, TREES = "linear", "tree ensemble"


def rows(n, seed):
    """Return features, and every kind of target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), rng.permutation(n) + 100, list("abc"))
    X["k"] = rng.integers(2, size=n)
    signal, offset = X["a"] - 0.5 * X["b"] + 0.4 * X["k"], rng.normal(size=n) + 0.3 * X["c"]
    death, leaving = rng.exponential(np.exp(-signal)), rng.exponential(2, n)
    targets = {
        "time": np.minimum(death, leaving).round(2) + 1.01,
        "event": death < leaving,
        "offset": offset,
        "count": rng.poisson(np.exp(signal / 2 + offset)),
        "class": (rng.random(n) < expit(signal + offset)).astype(int),
        "u": signal + rng.normal(size=n),
        "v": 3 * X["c"] + rng.normal(size=n),
    }
    return X, pd.DataFrame(targets, X.index)


def task_for(kind, X, y):
    if kind == "surv":
        return xp.as_task_surv(X, y["time"], y["event"])
    if kind in ("count", "class"):
        make = xp.as_task_regr if kind == "count" else xp.as_task_classif
        return make(X.assign(offset=y["offset"]), y[kind]).set_col_roles("offset", "offset")
    if kind == "none":
        return xp.as_task_unsupervised(X)
    if kind == "quantiles":
        return xp.as_task_regr(X, y["u"], quantiles=LEVELS)
    return xp.as_task_regr(X, y[["u", "v"]])


@frozen
class Case:
    """`predict` gives risks, means, probabilities or scores, and `curves` those at `TIMES`."""

    kind: str
    fit: Callable
    predict: Callable = lambda model, X, y: model.predict(X)
    curves: Callable | None = None
    evaluator: str = "black box"


def _surv(y):
    return structured(y["time"], y["event"])


def _steps(model, X):
    return np.array([curve(TIMES) for curve in model.predict_survival_function(X)])


def _sksurv(model, evaluator="black box", sign=1, curves=_steps):
    return Case(
        "surv",
        lambda X, y: model.fit(X, _surv(y)),
        lambda model, X, y: sign * model.predict(X),
        curves,
        evaluator,
    )


def _lifelines(name, evaluator="black box", settings=None, **arguments):
    def fit(X, y):
        fitter = getattr(pytest.importorskip("lifelines"), name)(**settings or {})
        return fitter.fit(X.join(y[["time", "event"]]), "time", "event", **arguments)

    def risk(model, X, y):
        cox = name == "CoxPHFitter"
        return (model.predict_partial_hazard(X) if cox else -model.predict_median(X))[X.index]

    def curves(model, X):
        return model.predict_survival_function(X, times=TIMES)[X.index].T.to_numpy()

    return Case("surv", fit, risk, curves, evaluator)


def _phreg(fit, evaluator):
    def curves(model, X):
        at = (model.predict(np.full(len(X), t), X, pred_type="surv") for t in TIMES)
        return np.column_stack([each.predicted_values for each in at])

    return Case("surv", fit, lambda m, X, y: m.predict(exog=X).predicted_values, curves, evaluator)


def _aft(X, y):
    upper = y["time"].where(y["event"], np.inf)
    matrix = xgb.DMatrix(X, label_lower_bound=y["time"], label_upper_bound=upper)
    settings = {"aft_loss_distribution": "logistic", "aft_loss_distribution_scale": 0.8}
    return xgb.train({"objective": "survival:aft", "max_depth": 2, **settings}, matrix, 10)


def _aft_curves(model, X):
    return stats.fisk.sf(TIMES, 1 / 0.8, scale=model.predict(xgb.DMatrix(X))[:, None])


def _by_time(X):
    return pd.DataFrame(np.exp(-np.outer(np.exp(X["a"]), TIMES)), X.index, TIMES)


_XGB = {"n_estimators": 10, "max_depth": 2, "n_jobs": 1}
_LIGHT = {"n_estimators": 10, "verbose": -1, "n_jobs": 1}
_CAT = {"iterations": 10, "verbose": False, "allow_writing_files": False, "thread_count": 1}
_GLM = partial(smf.glm, "count ~ a + b + C(k)", family=sm.families.Poisson())
_FOREST = {"n_estimators": 8, "random_state": 0}
_COXNET = linear_model.CoxnetSurvivalAnalysis

ZOO = {
    "Cox": _sksurv(linear_model.CoxPHSurvivalAnalysis(), LINEAR),
    "Cox, scaled and searched": _sksurv(
        GridSearchCV(
            make_pipeline(StandardScaler(), linear_model.CoxPHSurvivalAnalysis()),
            {"coxphsurvivalanalysis__alpha": [0.1, 10]},
            cv=2,
        ),
        LINEAR,
        curves=lambda model, X: _steps(model.best_estimator_, X),
    ),
    "Coxnet": _sksurv(_COXNET(n_alphas=5, fit_baseline_model=True), LINEAR),
    "Coxnet without curves": _sksurv(_COXNET(n_alphas=5), LINEAR, curves=None),
    "survival tree": _sksurv(tree.SurvivalTree(max_depth=3), TREES),
    "survival forest": _sksurv(ensemble.RandomSurvivalForest(**_FOREST), TREES),
    "lean survival forest": _sksurv(
        ensemble.RandomSurvivalForest(low_memory=True, **_FOREST), TREES, curves=None
    ),
    "extra survival trees": _sksurv(ensemble.ExtraSurvivalTrees(**_FOREST), TREES),
    "Cox boosting": _sksurv(ensemble.GradientBoostingSurvivalAnalysis(**_FOREST), TREES),
    "boosting of times": _sksurv(
        ensemble.GradientBoostingSurvivalAnalysis(loss="ipcwls", **_FOREST), sign=-1, curves=None
    ),
    "ridge on times": _sksurv(linear_model.IPCRidge(), sign=-1, curves=None),
    "ranking SVM": _sksurv(svm.FastSurvivalSVM(random_state=0), curves=None),
    "lifelines Cox": _lifelines("CoxPHFitter", LINEAR),
    "lifelines Cox, formula": _lifelines(
        "CoxPHFitter", formula="bs(a, df=4, lower_bound=-9, upper_bound=9) + b*C(k)"
    ),
    "lifelines Cox, strata": _lifelines("CoxPHFitter", strata=["k"]),
    "lifelines Weibull": _lifelines("WeibullAFTFitter", ancillary="k"),
    "lifelines log-normal": _lifelines("LogNormalAFTFitter", settings={"penalizer": 0.1}),
    "PHReg": _phreg(lambda X, y: sm.PHReg(y["time"], X, y["event"]).fit(), LINEAR),
    "PHReg, formula": _phreg(
        lambda X, y: smf.phreg("time ~ b + a + C(k)", X.join(y), y["event"]).fit(), "black box"
    ),
    "XGBoost Cox": Case(
        "surv",
        lambda X, y: xgb.XGBRegressor(objective="survival:cox", **_XGB).fit(
            X, y["time"].where(y["event"], -y["time"])
        ),
        evaluator=TREES,
    ),
    "XGBoost AFT": Case("surv", _aft, lambda m, X, y: -m.predict(xgb.DMatrix(X)), _aft_curves),
    "function of risks": Case("surv", lambda X, y: lambda X: X["a"], lambda f, X, y: f(X)),
    "function of curves": Case(
        "surv", lambda X, y: _by_time, lambda f, X, y: X["a"], lambda f, X: f(X).to_numpy()
    ),
    "function of steps": Case(
        "surv",
        lambda X, y: (
            linear_model.CoxPHSurvivalAnalysis().fit(X, _surv(y)).predict_survival_function
        ),
        lambda f, X, y: f.__self__.predict(X),
        lambda f, X: _steps(f.__self__, X),
    ),
    "GLM with an offset": Case(
        "count",
        lambda X, y: _GLM(X.join(y), offset=y["offset"]).fit(),
        lambda m, X, y: m.predict(X, offset=y["offset"]),
    ),
    "Poisson with an exposure": Case(
        "count",
        lambda X, y: sm.Poisson(y["count"], sm.add_constant(X), exposure=np.exp(y["offset"])).fit(
            disp=0
        ),
        lambda m, X, y: m.predict(sm.add_constant(X), exposure=np.exp(y["offset"])),
    ),
    "Logit with an offset": Case(
        "class",
        lambda X, y: sm.Logit(y["class"], X, offset=y["offset"]).fit(disp=0),
        lambda m, X, y: m.predict(X, offset=y["offset"]),
    ),
    "XGBoost with a margin": Case(
        "count",
        lambda X, y: xgb.XGBRegressor(objective="count:poisson", **_XGB).fit(
            X, y["count"], base_margin=y["offset"]
        ),
        lambda m, X, y: m.predict(X, base_margin=y["offset"]),
        evaluator=TREES,
    ),
    "native XGBoost with a margin": Case(
        "class",
        lambda X, y: xgb.train(
            {"objective": "binary:logistic"}, xgb.DMatrix(X, y["class"], base_margin=y["offset"]), 5
        ),
        lambda m, X, y: m.predict(xgb.DMatrix(X, base_margin=y["offset"])),
        evaluator=TREES,
    ),
    "LightGBM with a score": Case(
        "count",
        lambda X, y: lgb.LGBMRegressor(objective="tweedie", **_LIGHT).fit(
            X, y["count"], init_score=y["offset"]
        ),
        lambda m, X, y: m.predict(X) * np.exp(y["offset"]),
        evaluator=TREES,
    ),
    "scaled LightGBM with a score": Case(
        "class",
        lambda X, y: make_pipeline(StandardScaler(), lgb.LGBMClassifier(**_LIGHT)).fit(
            X, y["class"], lgbmclassifier__init_score=y["offset"]
        ),
        lambda m, X, y: expit(m.predict(X, raw_score=True) + y["offset"]),
        evaluator=TREES,
    ),
    "CatBoost with a baseline": Case(
        "count",
        lambda X, y: cb.CatBoostRegressor(loss_function="Poisson", **_CAT).fit(
            X, y["count"], baseline=y["offset"]
        ),
        lambda m, X, y: m.predict(cb.Pool(X, baseline=y["offset"])),
    ),
    "function with an offset": Case(
        "count",
        lambda X, y: lambda X, offset: np.exp(X["a"] / 2 + offset),
        lambda f, X, y: f(X, y["offset"]),
    ),
    **{
        f"{name} for two targets": Case(
            "targets", lambda X, y, m=model: m.fit(X, y[["u", "v"]]), evaluator=evaluator
        )
        for name, model, evaluator in [
            ("ridge", Ridge(), LINEAR),
            ("forest", RandomForestRegressor(**_FOREST), TREES),
            ("XGBoost", xgb.XGBRegressor(**_XGB), TREES),
            ("CatBoost", cb.CatBoostRegressor(loss_function="MultiRMSE", **_CAT), "black box"),
            ("SVR", MultiOutputRegressor(SVR()), "black box"),
        ]
    },
    "function of named targets": Case(
        "targets",
        lambda X, y: lambda X: pd.DataFrame({"v": 3 * X["c"], "u": X["a"]}),
        lambda f, X, y: f(X)[["u", "v"]],
    ),
    "XGBoost for quantiles": Case(
        "quantiles",
        lambda X, y: xgb.XGBRegressor(
            objective="reg:quantileerror", quantile_alpha=LEVELS, **_XGB
        ).fit(X, y["u"]),
        evaluator=TREES,
    ),
    **{
        type(model).__name__: Case(
            "none", lambda X, y, m=model: m.fit(X), lambda m, X, y: m.score_samples(X)
        )
        for model in (IsolationForest(**_FOREST), OneClassSVM(), GaussianMixture(2, random_state=0))
    },
    "classifier without labels": Case(
        "none",
        lambda X, y: LogisticRegression().fit(X, y["class"]),
        lambda m, X, y: m.predict_proba(X),
    ),
    "regressor without labels": Case("none", lambda X, y: Ridge().fit(X, y["u"]), evaluator=LINEAR),
}
