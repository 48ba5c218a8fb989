"""What the package knows about other libraries. Importing this registers it, and none of them."""

from xplainfi.adapters import (
    arrow,
    catboost,
    learners,
    lightgbm,
    polars,
    scikit_learn,
    scorers,
    splitters,
    statsmodels,
    xgboost,
)

__all__ = [
    "arrow",
    "catboost",
    "learners",
    "lightgbm",
    "polars",
    "scikit_learn",
    "scorers",
    "splitters",
    "statsmodels",
    "xgboost",
]
