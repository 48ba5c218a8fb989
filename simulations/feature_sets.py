"""Real features with a simulated target, so that it is known which features are irrelevant."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels import datasets as statsmodels_data

import xplainfi as xp
from simulations.runner import HERE, sized

_REFERENCE = HERE.parent / "tests" / "reference"


def _bundled(key: str) -> pd.DataFrame:
    task = xp.tsk(key)
    return task.data()[task.feature_names]


def reference_data(name: str) -> pd.DataFrame:
    """Return one of the tests' data sets, with its target first and its factors as categories."""
    factors = json.loads((_REFERENCE / "learners.json").read_text(encoding="utf-8"))["types"][name]
    dtypes = {
        column: pd.CategoricalDtype(f["levels"], f["ordered"]) for column, f in factors.items()
    }
    path = _REFERENCE / f"real_{name}.csv.gz"
    return pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=[""])


FEATURE_SETS: dict[str, Callable[[], pd.DataFrame]] = {
    **{
        key: partial(_bundled, key)
        for key in (
            "bike_sharing",
            "california_housing",
            "german_credit",
            "penguins",
            "sonar",
            "spam",
        )
    },
    **{name: lambda n=name: reference_data(n).iloc[:, 1:] for name in ("ames", "ozone", "titanic")},
    "cell nuclei": lambda: datasets.load_breast_cancer(as_frame=True).data,
    "diabetes": lambda: datasets.load_diabetes(as_frame=True, scaled=False).data,
    "digits": lambda: datasets.load_digits(as_frame=True).data,
    "health insurance": lambda: statsmodels_data.randhie.load_pandas().data,
    "schools": lambda: statsmodels_data.star98.load_pandas().exog,
}


@cache
def features(name: str) -> pd.DataFrame:
    """Return a feature set."""
    return FEATURE_SETS[name]()


def simulate(
    name: str, classes: bool, rng: np.random.Generator, n_rows: int = 2000, signal: float = 1.0
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """Return some rows, a target, and the three features a, b and c that it depends on.

    The target is a + sin 2b + 0.7 c [a > 0] + 0.5 e, from the features' standardised ranks and
    normal noise e; or whether that is above its median.
    """
    X = features(name)
    X = X.iloc[rng.permutation(len(X))[: sized(n_rows, 60)]].reset_index(drop=True)
    codes = X.apply(lambda x: x.cat.codes.where(x.notna()) if x.dtype == "category" else x)
    ranks = codes.astype(float).rank()
    varied = [name for name, x in ranks.items() if x.value_counts().max() < 0.9 * x.count()]
    relevant = [varied[j] for j in rng.permutation(len(varied))[:3]]
    a, b, c = ((ranks - ranks.mean()) / ranks.std())[relevant].fillna(0).to_numpy().T
    y = signal * (a + np.sin(2 * b) + 0.7 * c * (a > 0)) + 0.5 * rng.normal(size=len(X))
    return X, y > np.median(y) if classes else y, relevant


def make_learner(model: str, classes: bool) -> Any:
    """Return a "linear", "forest" or "boosted" learner for columns of any type."""
    kind, settings = ("classif", {"predict_type": "prob"}) if classes else ("regr", {})
    if model == "forest":
        return xp.lrn(f"{kind}.ranger", num_trees=sized(100, 3), **settings)
    if model == "boosted":
        return xp.lrn(f"{kind}.lightgbm", num_iterations=sized(100, 3), **settings)
    encode = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include="category"),
        ),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(encode, LogisticRegression(max_iter=1000) if classes else Ridge())
