"""What the package knows about other libraries. Importing this registers it, and none of them."""

from xplainfi.adapters import (
    arrow,
    catboost,
    learners,
    lifelines,
    lightgbm,
    polars,
    scikit_learn,
    scikit_survival,
    scorers,
    splitters,
    statsmodels,
    xgboost,
)

__all__ = [
    "arrow",
    "catboost",
    "learners",
    "lifelines",
    "lightgbm",
    "polars",
    "scikit_learn",
    "scikit_survival",
    "scorers",
    "splitters",
    "statsmodels",
    "xgboost",
]
