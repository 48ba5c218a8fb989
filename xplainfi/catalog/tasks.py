"""The data sets that ship with the package; data/README.md has their sources and licences."""

import json
from functools import partial
from importlib.resources import files
from typing import Any

import pandas as pd

from xplainfi.core.registry import mlr_tasks
from xplainfi.core.task import Task
from xplainfi.core.task_types.classification import TaskClassif
from xplainfi.core.task_types.regression import TaskRegr
from xplainfi.core.task_types.survival import TaskSurv

#: The columns that are no features.
_ROLES: dict[str, tuple[str, list[str]]] = {"mtcars": ("model", ["name"]), "lung": ("inst", [])}


def _dtype(declared: Any) -> Any:
    """Read an entry of types.json: a dtype's name, or the levels of a factor."""
    if isinstance(declared, str):
        return declared
    ((kind, levels),) = declared.items()
    return pd.CategoricalDtype(levels, ordered=kind == "ordered")


def _load(key: str, kind: type[Task], label: str, positive: str | None = None) -> Task:
    folder = files("xplainfi.catalog") / "data"
    declared = json.loads((folder / "types.json").read_text(encoding="utf-8"))[key]
    with (folder / f"{key}.csv.gz").open("rb") as file:
        dtypes = {name: _dtype(each) for name, each in declared.items()}
        frame = pd.read_csv(file, compression="gzip", dtype=dtypes)
    task = kind(key, frame, *frame.columns[: kind.n_targets or 1], label=label)  # type: ignore[misc]
    if positive is not None:
        task.positive = positive  # type: ignore[attr-defined]
    return task.set_col_roles(*_ROLES[key]) if key in _ROLES else task


_TASKS: list[tuple[Any, ...]] = [
    ("bike_sharing", TaskRegr, "Hourly bike rentals"),
    ("breast_cancer", TaskClassif, "Wisconsin breast cancer", "malignant"),
    ("california_housing", TaskRegr, "California house values"),
    ("german_credit", TaskClassif, "German credit", "good"),
    ("iris", TaskClassif, "Iris flowers"),
    ("lung", TaskSurv, "Advanced lung cancer"),
    ("mtcars", TaskRegr, "Motor Trend cars"),
    ("penguins", TaskClassif, "Palmer penguins"),
    ("rotterdam", TaskSurv, "Rotterdam breast cancer"),
    ("sonar", TaskClassif, "Sonar: mines and rocks", "M"),
    ("spam", TaskClassif, "Spam e-mails", "spam"),
    ("wine", TaskClassif, "Wine cultivars"),
]
for _row in _TASKS:
    mlr_tasks.add(_row[0], partial(_load, *_row))
mlr_tasks.left_out["pima"] = (
    "The Pima diabetes data are not shipped: they have been withdrawn at the request of the NIDDK, "
    'and mlr3 has dropped them too. "breast_cancer" is a task of the same kind.'
)
