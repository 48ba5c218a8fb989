"""The data sets that ship with the package; data/README.md has their sources and licences."""

from functools import partial
from importlib.resources import files
from typing import Any

import pandas as pd

from xplainfi.core.registry import mlr_tasks
from xplainfi.core.task import Task
from xplainfi.core.task_types.classification import TaskClassif
from xplainfi.core.task_types.regression import TaskRegr


def _load(key: str, kind: type[Task], label: str, dtypes: dict[str, Any]) -> Task:
    with (files("xplainfi.catalog") / "data" / f"{key}.csv.gz").open("rb") as file:
        frame = pd.read_csv(file, compression="gzip", dtype=dtypes)
    task = kind(key, frame, frame.columns[0], label=label)
    if key == "sonar":
        task.positive = "M"  # type: ignore[attr-defined]
    return task.set_col_roles("model", roles="name") if key == "mtcars" else task


_PENGUINS = dict.fromkeys(["species", "island", "sex"], "category") | dict.fromkeys(
    ["body_mass", "flipper_length"], "Int64"
)
_MTCARS = dict.fromkeys(["am", "carb", "cyl", "gear", "hp", "vs"], float)

for _key, *_description in [
    ("bike_sharing", TaskRegr, "Hourly bike rentals", {"season": float, "weather": float}),
    ("iris", TaskClassif, "Iris flowers", {"Species": "category"}),
    ("mtcars", TaskRegr, "Motor Trend cars", _MTCARS),
    ("penguins", TaskClassif, "Palmer penguins", _PENGUINS),
    ("sonar", TaskClassif, "Sonar: mines and rocks", {"Class": "category"}),
]:
    mlr_tasks.add(_key, partial(_load, _key, *_description))  # type: ignore[arg-type]
