"""Models and pipelines of every supported library, fitted as their users would."""

from collections.abc import Callable
from functools import partial

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from attrs import frozen
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_resampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC
from statsmodels.miscmodels.ordinal_model import OrderedModel

NUMBERS, LEVELS = ["noise", "real", "count", "flag"], ["colour", "word"]


def mixed_rows(n, seed):
    """Return features with missing values and an index of their own, and a latent target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=n),
            "real": rng.normal(size=n),
            "colour": pd.Categorical(
                rng.choice(["red", "blue", "green"], n), ["red", "blue", "green"]
            ),
            "count": rng.poisson(2, n),
            "word": rng.choice(["u", "v", "w"], n),
            "flag": rng.random(n) < 0.4,
        },
        index=rng.permutation(n) + 1000,
    )
    signal = 2 * X["real"] + 0.4 * (X["count"] - 2) + (X["colour"] == "red") - (X["word"] == "v")
    for name in ("real", "colour"):
        X[name] = X[name].mask(rng.random(n) < 0.08)
    return X, signal - X["flag"] + rng.normal(0, 0.4, n)


def _three(labels, latent):
    return pd.cut(latent, [-np.inf, -1.3, 0.6, np.inf], labels=labels)


TARGETS = {
    "numbers": lambda z: z,
    "counts": lambda z: np.round(np.exp(1 + z / 4)).astype(int),
    "integers": lambda z: (z > 0).astype(int),
    "floats": lambda z: (z > 0) + 1.0,
    "booleans": lambda z: z > 0,
    "text": lambda z: (z > 0).map({True: "no", False: "yes"}),
    "categories": lambda z: pd.cut(z, [-np.inf, 0, np.inf], labels=["sick", "healthy"]),
    "0/1 categories": lambda z: (z > 0).astype(int).astype("category"),
    "three codes": lambda z: _three([0, 1, 2], z).astype(int),
    "three words": lambda z: _three(["low", "mid", "high"], z).astype(str),
    "three levels": partial(_three, ["low", "mid", "high"]),
}
REGRESSION = ("numbers", "counts")


def _same(X):
    return X


def _categories(X):
    return X.astype({"word": "category"})


def _text(X):
    return X.assign(colour=X["colour"].astype(object).fillna("unknown"))


def _complete(X):
    return X.fillna({"real": 0, "colour": "blue"})


def _numeric(X):
    return pd.get_dummies(_complete(X), drop_first=True).astype(float)


def _array(X):
    return _numeric(X).to_numpy()


def _polars(X):
    return pl.from_pandas(X)


def _nullable(X):
    return X.astype({"real": "Float64", "count": "Int64"})


@frozen
class Case:
    """A model, and how its user calls it.

    `fit` takes features and a target. `predict` takes the model and features; by default it is the
    model's `predict`. For classes, `prob` likewise returns a frame with a column per class.
    """

    fit: Callable
    target: str
    table: Callable = _same
    predict: Callable = lambda model, X: model.predict(X)
    prob: Callable | None = lambda m, X: pd.DataFrame(m.predict_proba(X), columns=m.classes_)
    refittable: bool = True


def estimator(make, target, table=_same, **more):
    return Case(lambda X, y: make().fit(X, y), target, table, **more)


def encoded(*steps, nominal=None, pipeline=make_pipeline):
    numeric = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    head = make_column_transformer(
        (numeric, NUMBERS[:3]),
        (nominal or pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False), LEVELS),
        ("passthrough", ["flag"]),
    )
    return pipeline(head, *steps)


def native(fit, target, table, raw, labels=None):
    """A model whose one method `raw` gives numbers or, for some labels, probabilities."""
    if labels is None:
        return Case(fit, target, table, raw, None, refittable=False)

    def prob(model, X):
        values = np.asarray(raw(model, X))
        return pd.DataFrame(
            np.column_stack([1 - values, values]) if values.ndim == 1 else values, columns=labels
        )

    return Case(fit, target, table, lambda m, X: prob(m, X).idxmax(axis=1), prob, refittable=False)


def _own(model, X):
    return model.predict(X)


def _with_constant(model, X):
    return model.predict(sm.add_constant(X, has_constant="add"))


def _matrix(X, y=None):
    return xgb.DMatrix(X, y, enable_categorical=True)


def _xgboost(model, X):
    return model.predict(_matrix(X))


def _formula(fit, **settings):
    formula = "y ~ noise + real + I(real**2) + C(colour) + np.log1p(count) + word + flag"
    return lambda X, y: fit(formula, X.assign(y=y), **settings).fit()


def _polars_steps(X):
    return X.select(
        pl.col("noise", "count", "flag").cast(pl.Float64),
        pl.col("real").fill_null(0),
        red=(pl.col("colour") == "red").fill_null(False).cast(pl.Float64),
        v=(pl.col("word") == "v").cast(pl.Float64),
    )


def _from_arrow(X):
    assert isinstance(X, pa.Table)
    return _numeric(X.to_pandas().astype({"word": pd.CategoricalDtype(list("uvw"))}))


def _frozen_forest(X, y):
    forest = encoded(en.RandomForestClassifier(10, random_state=0)).fit(X[:300], y[:300])
    return CalibratedClassifierCV(FrozenEstimator(forest)).fit(X[300:], y[300:])


def _function(X, y):
    model = encoded(lm.LogisticRegression()).fit(X, y)
    return lambda Z: pd.DataFrame(model.predict_proba(Z), columns=model.classes_).iloc[:, ::-1]


XGB = {"n_estimators": 25, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}
LGB = {"n_estimators": 30, "num_leaves": 8, "verbose": -1, "n_jobs": 1}
CAT = {"iterations": 40, "learning_rate": 0.2, "depth": 4, "verbose": 0, "thread_count": 1}
CAT |= {"allow_writing_files": False}
FOREST = {"n_estimators": 25, "min_samples_leaf": 3, "max_features": 0.6, "random_state": 0}
ORDINAL = partial(pre.OrdinalEncoder, encoded_missing_value=-1)
THREE = ["low", "mid", "high"]

ZOO = {
    "ridge": estimator(lambda: encoded(lm.Ridge()), "numbers"),
    "lasso on an array": estimator(lambda: lm.Lasso(0.01), "numbers", _array),
    "Poisson, nullable": estimator(
        lambda: encoded(lm.PoissonRegressor(alpha=0)), "counts", _nullable
    ),
    "logistic": estimator(lambda: encoded(lm.LogisticRegression()), "categories"),
    "logistic, weighted": estimator(
        lambda: encoded(lm.LogisticRegression(class_weight={1.0: 2})), "floats"
    ),
    "multinomial, polars": estimator(
        lambda: encoded(lm.LogisticRegression()), "three levels", _polars
    ),
    "SGD": estimator(
        lambda: encoded(lm.SGDClassifier("log_loss", alpha=0.01, random_state=0)), "three words"
    ),
    "LDA": estimator(LinearDiscriminantAnalysis, "three levels", _numeric),
    "naive Bayes": estimator(GaussianNB, "text", _numeric),
    "linear SVC": estimator(lambda: encoded(LinearSVC()), "text", prob=None),
    "SVC": estimator(lambda: encoded(SVC()), "three levels", prob=None),
    "SVR behind PCA": estimator(lambda: encoded(PCA(9), SVR(kernel="linear")), "numbers"),
    "neighbours": estimator(
        lambda: encoded(SelectKBest(k=3), KNeighborsClassifier(25)), "booleans"
    ),
    "network": estimator(
        lambda: encoded(
            MLPRegressor(
                hidden_layer_sizes=(4,), solver="lbfgs", alpha=1, max_iter=60, random_state=0
            )
        ),
        "numbers",
    ),
    "forest": estimator(lambda: encoded(en.RandomForestClassifier(**FOREST)), "three levels"),
    "forest, target encoder": estimator(
        lambda: encoded(en.RandomForestRegressor(**FOREST), nominal=pre.TargetEncoder()), "numbers"
    ),
    "extra trees by selector": estimator(
        lambda: make_pipeline(
            make_column_transformer(
                (KNNImputer(), make_column_selector(dtype_include="number")),
                (ORDINAL(), make_column_selector(dtype_exclude="number")),
            ),
            en.ExtraTreesClassifier(**FOREST),
        ),
        "0/1 categories",
    ),
    "gradient boosting": estimator(
        lambda: encoded(en.GradientBoostingClassifier(n_estimators=30), nominal=ORDINAL()), "text"
    ),
    "histogram boosting": estimator(
        lambda: en.HistGradientBoostingClassifier(max_iter=30, max_depth=3),
        "categories",
        _categories,
    ),
    "transformed target": estimator(
        lambda: TransformedTargetRegressor(
            encoded(lm.Ridge()), func=np.log1p, inverse_func=np.expm1
        ),
        "counts",
    ),
    "search": estimator(
        lambda: ms.GridSearchCV(
            encoded(lm.LogisticRegression()), {"logisticregression__C": [1, 9]}, cv=2
        ),
        "three words",
    ),
    "stack": estimator(
        lambda: en.StackingRegressor(
            [("a", encoded(lm.Ridge())), ("b", encoded(lgb.LGBMRegressor(**LGB)))], cv=2
        ),
        "numbers",
    ),
    "vote of boosters": estimator(
        lambda: en.VotingClassifier(
            [("x", xgb.XGBClassifier(**XGB)), ("l", lgb.LGBMClassifier(**LGB))], voting="soft"
        ),
        "three levels",
        _categories,
    ),
    "one against the rest": estimator(
        lambda: encoded(OneVsRestClassifier(lm.LogisticRegression())), "three levels"
    ),
    "tuned threshold": estimator(
        lambda: ms.TunedThresholdClassifierCV(encoded(lm.LogisticRegression()), cv=2), "text"
    ),
    "calibrated frozen forest": Case(_frozen_forest, "categories", refittable=False),
    "polars expressions": estimator(
        lambda: make_pipeline(pre.FunctionTransformer(_polars_steps), lm.Ridge()),
        "numbers",
        _polars,
    ),
    "Arrow": estimator(
        lambda: make_pipeline(pre.FunctionTransformer(_from_arrow), lm.LogisticRegression()),
        "booleans",
        lambda X: pa.table(X.reset_index(drop=True)),
    ),
    "SMOTE": estimator(
        lambda: encoded(
            SMOTE(random_state=0), lm.LogisticRegression(), pipeline=make_resampling_pipeline
        ),
        "three levels",
    ),
    "undersampled LightGBM": estimator(
        lambda: make_resampling_pipeline(
            RandomUnderSampler(random_state=0), lgb.LGBMClassifier(**LGB)
        ),
        "text",
        _categories,
    ),
    "balanced forest": estimator(
        lambda: BalancedRandomForestClassifier(**FOREST), "floats", _numeric
    ),
    "XGBoost": estimator(lambda: xgb.XGBRegressor(**XGB), "numbers", _categories),
    "XGBoost, booleans": estimator(lambda: xgb.XGBClassifier(**XGB), "booleans", _categories),
    "XGBoost, polars": estimator(
        lambda: xgb.XGBClassifier(**XGB), "three codes", lambda X: _polars(_categories(X))
    ),
    "XGBoost pipeline": estimator(lambda: encoded(xgb.XGBClassifier(**XGB)), "integers"),
    "XGBoost booster": native(
        lambda X, y: xgb.train({"objective": "binary:logistic"}, _matrix(X, y.astype(int)), 9),
        "0/1 categories",
        _categories,
        _xgboost,
        [0, 1],
    ),
    "XGBoost linear booster": native(
        lambda X, y: xgb.train({"booster": "gblinear"}, _matrix(X, y), 9),
        "numbers",
        _numeric,
        _xgboost,
    ),
    "LightGBM": estimator(lambda: lgb.LGBMClassifier(**LGB), "three levels", _categories),
    "LightGBM, polars": estimator(
        lambda: lgb.LGBMRegressor(objective="poisson", **LGB),
        "counts",
        lambda X: _polars(
            _nullable(X).assign(count=lambda Z: Z["count"].mask(Z["count"] == 1))
        ).drop(LEVELS),
    ),
    "LightGBM, linear trees": estimator(
        lambda: lgb.LGBMRegressor(linear_tree=True, **LGB), "numbers", _categories
    ),
    "LightGBM booster": native(
        lambda X, y: lgb.train(
            {"objective": "multiclass", "num_class": 3, "verbose": -1}, lgb.Dataset(X, y), 9
        ),
        "three codes",
        _categories,
        _own,
        [0, 1, 2],
    ),
    "CatBoost": estimator(
        lambda: cb.CatBoostRegressor(cat_features=LEVELS, **CAT), "numbers", _text
    ),
    "CatBoost, classes": estimator(
        lambda: cb.CatBoostClassifier(cat_features=[2, 4], **CAT), "three levels", _text
    ),
    "CatBoost, told at fit": Case(
        lambda X, y: cb.CatBoostClassifier(**CAT).fit(X, y, cat_features=LEVELS), "booleans", _text
    ),
    "CatBoost on an array": estimator(lambda: cb.CatBoostClassifier(**CAT), "floats", _array),
    "CatBoost pipeline": estimator(
        lambda: make_pipeline(
            pre.FunctionTransformer(_text), cb.CatBoostClassifier(cat_features=LEVELS, **CAT)
        ),
        "categories",
    ),
    "calibrated CatBoost": estimator(
        lambda: CalibratedClassifierCV(
            cb.CatBoostClassifier(cat_features=tuple(LEVELS), **CAT), cv=2
        ),
        "text",
        _text,
    ),
    "native CatBoost": native(
        lambda X, y: cb.train(cb.Pool(X, y, LEVELS), {"loss_function": "Logloss", **CAT}),
        "text",
        _text,
        lambda m, X: m.predict(X, "Probability"),
        ["no", "yes"],
    ),
    "OLS formula": native(_formula(smf.ols), "numbers", _complete, _own),
    "GLM formula": native(
        _formula(smf.glm, family=sm.families.Binomial()),
        "categories",
        _complete,
        _own,
        ["healthy", "sick"],
    ),
    "Logit": native(
        lambda X, y: sm.Logit(y, sm.add_constant(X)).fit(disp=0),
        "booleans",
        _numeric,
        _with_constant,
        [False, True],
    ),
    "MNLogit": native(
        lambda X, y: sm.MNLogit(y, sm.add_constant(X)).fit(disp=0),
        "three levels",
        _numeric,
        _with_constant,
        THREE,
    ),
    "ordinal": native(
        lambda X, y: OrderedModel(y, X).fit(method="bfgs", disp=0),
        "three levels",
        _numeric,
        _own,
        THREE,
    ),
    "Poisson on an array": native(
        lambda X, y: sm.Poisson(y.to_numpy(), sm.add_constant(X)).fit(disp=0),
        "counts",
        _array,
        _with_constant,
    ),
    "function of level codes": native(
        lambda X, y: lambda Z: 2 * Z["real"].fillna(0) - Z["colour"].cat.codes / 2,
        "numbers",
        _same,
        lambda m, X: m(X),
    ),
    "function of labelled columns": native(
        _function, "three levels", _same, lambda m, X: m(X)[THREE], THREE
    ),
}
