"""The tasks and learners of the cases in reference/learners.json."""

from functools import cache

import numpy as np
import pandas as pd

from tests.support import REFERENCE, reference
from xplainfi import as_task_classif, as_task_regr, lrn, tsk


@cache
def real_frame(name):
    """Return a data set with its target first."""
    if name == "titanic_complete":
        return real_frame("titanic").drop(columns=["age", "embarked"])
    if name not in (types := reference("learners")["types"]):
        return tsk(name).data()[:3000]
    dtypes = {
        column: pd.CategoricalDtype(t["levels"], t["ordered"]) for column, t in types[name].items()
    }
    path = REFERENCE / f"real_{name}.csv.gz"
    return pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=[""])


def real_task(name, weighted=False, complete=False):
    frame = real_frame(name)
    if complete:
        frame = frame.loc[:, frame.isna().mean() < 0.2].dropna()
        for column in frame.select_dtypes("category"):
            frame[column] = frame[column].cat.remove_unused_categories()
    make = as_task_classif if frame.dtypes.iloc[0] == "category" else as_task_regr
    if not weighted:
        return make(frame, frame.columns[0])
    task = make(frame.assign(weight=1 + np.arange(len(frame)) % 4), frame.columns[0])
    return task.set_col_roles("weight", roles="weights_learner")


def prepare(name, case):
    """Return a case's task, learner, training rows and test rows."""
    task = real_task(case["task"], case["weighted"], case["complete"])
    values = {key.replace(".", "_"): value for key, value in dict(case["values"]).items()}
    probabilities = task.task_type == "classif" and not case["votes"]
    learner = lrn(
        f"{task.task_type}.{name}", predict_type="prob" if probabilities else "response", **values
    )
    tested = task.row_ids % 3 == 0
    return task, learner, task.row_ids[~tested], task.row_ids[tested]


def case_id(case):
    settings = [
        f"{key}={value}" for key, value in dict(case["values"]).items() if key != "num.trees"
    ]
    return " ".join(
        [case["task"], *settings, *(key for key in ("weighted", "votes", "complete") if case[key])]
    )
