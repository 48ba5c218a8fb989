"""Fitted models with their data, for timing and for comparing packages."""

from functools import cache
from math import ceil
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import xplainfi as xp
from simulations.runner import seconds, sized


def _pair(regressor: type, classifier: type, **settings: Any) -> Any:
    return lambda classifies: (classifier if classifies else regressor)(**settings)


_FORESTS = ensemble.RandomForestRegressor, ensemble.RandomForestClassifier
MODELS = {
    "linear": _pair(linear_model.LinearRegression, linear_model.LogisticRegression),
    "forest": _pair(*_FORESTS, n_estimators=sized(100, 3), max_features="sqrt"),
    "deep forest": _pair(*_FORESTS, n_estimators=sized(500, 3), max_features="sqrt"),
    "xgboost": _pair(XGBRegressor, XGBClassifier, n_estimators=sized(200, 3), n_jobs=1),
    "lightgbm": _pair(LGBMRegressor, LGBMClassifier, n_jobs=1, verbose=-1),
    "histogram": _pair(
        ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
    ),
    "network": _pair(
        neural_network.MLPRegressor, neural_network.MLPClassifier, learning_rate_init=0.02, tol=0.01
    ),
    "catboost": _pair(
        CatBoostRegressor,
        CatBoostClassifier,
        iterations=sized(1000, 3),
        verbose=0,
        allow_writing_files=False,
    ),
    "support vectors": _pair(svm.SVR, svm.SVC),
    "neighbours": _pair(
        neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier, algorithm="brute"
    ),
}


@frozen(eq=False)
class Workload:
    """A model that was fitted on the first two thirds of some rows."""

    X: pd.DataFrame
    y: pd.Series
    model: Any

    @classmethod
    def of(cls, frame: pd.DataFrame, model: Any, target: str = "y") -> "Workload":
        """Fit a model."""
        work = cls(frame.drop(columns=target), frame[target], model)
        model.fit(work.X[: work.n_train], work.y[: work.n_train])
        return work

    @property
    def n_train(self) -> int:
        """The number of training rows."""
        return round(len(self.X) * 2 / 3)

    @property
    def p(self) -> int:
        """The number of features."""
        return self.X.shape[1]

    @property
    def numeric(self) -> bool:
        """Whether all features are numbers, as hidimstat needs."""
        return all(dtype.kind in "fi" for dtype in self.X.dtypes)

    @property
    def X_test(self) -> pd.DataFrame:
        """The features of the test rows."""
        return self.X[self.n_train :]

    @property
    def y_test(self) -> pd.Series:
        """The target of the test rows."""
        return self.y[self.n_train :]

    def whole(self, rows: slice = slice(None)) -> xp.Task:
        """Return a task of all rows, or of some."""
        make = xp.as_task_classif if is_classifier(self.model) else xp.as_task_regr
        return make(self.X[rows], self.y[rows])

    def task(self, training: bool = False) -> xp.Task:
        """Return a task of the test rows, or of the training rows."""
        return self.whole(slice(self.n_train) if training else slice(self.n_train, None))

    def predict_time(self, copies: float) -> float:
        """Return the time of predicting so many copies of the test rows, 30,000 at a time."""
        n = len(self.X_test)
        stacked = pd.concat([self.X_test] * min(ceil(sized(30_000, 1) / n), ceil(copies)))
        predict = self.model.predict_proba if is_classifier(self.model) else self.model.predict
        # Shuffling a column keeps the copies from being easier than perturbed rows.
        stacked.iloc[:, 0] = np.random.default_rng(0).permutation(stacked.iloc[:, 0])
        return seconds(lambda: predict(stacked)) * copies * n / len(stacked)


@cache
def workload(
    model: str, n: int = 5000, p: int = 10, classes: int = 0, mixed: bool = False
) -> Workload:
    """Fit a model to Friedman's first problem.

    `classes` cuts the target into so many. `mixed` turns every third feature into text with six
    levels, and puts a `ColumnTransformer` before the model.
    """
    n, p = sized((n, p), (120, min(p, 10)))
    X, y = make_friedman1(n, p, noise=1.0, random_state=0)
    frame = pd.DataFrame(
        X, columns=list(ascii_lowercase[:p]) if p <= 26 else [f"x{j}" for j in range(p)]
    )
    estimator = MODELS[model](classes > 0)
    if mixed:
        for name in frame.columns[::3]:
            frame[name] = np.array(list("uvwxyz"))[(6 * frame[name]).astype(int)]
        text = make_column_selector(dtype_exclude="number")
        head = make_column_transformer((OneHotEncoder(), text), remainder=StandardScaler())
        estimator = make_pipeline(head, estimator)
    return Workload.of(
        frame.assign(y=pd.qcut(y, classes, labels=False) if classes else y), estimator
    )
