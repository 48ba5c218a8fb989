"""The concrete learners, measures, resamplings and tasks. Importing this fills the registries."""

from xplainfi.catalog import (
    classif_measures,
    generators,
    learners,
    regr_measures,
    resamplings,
    surv_measures,
    tasks,
)

__all__ = [
    "classif_measures",
    "generators",
    "learners",
    "regr_measures",
    "resamplings",
    "surv_measures",
    "tasks",
]
