"""Time the fit of our ranger beside R's, on the same data and one thread.

R needs the packages ranger, mlr3 and mlr3learners. Without ``--rscript``, only our times are taken.
"""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd

import xplainfi as xp
from simulations.races import Row
from simulations.runner import HERE, Study, grid, seconds, sized

REAL = ("penguins", "sonar", "german_credit", "spam", "bike_sharing", "california_housing")


def make_task(data: str) -> xp.Task:
    """Return a bundled task, or Friedman's first problem by "rows/classes"."""
    if data in REAL:
        return xp.tsk(data)
    n_rows, n_classes = map(int, data.split("/"))
    task = xp.tgen("friedman1").generate(n_rows, random_state=1)
    if not n_classes:
        return task
    frame = task.data()
    frame["y"] = pd.qcut(frame["y"], n_classes, labels=list("abcde")[:n_classes])
    return xp.as_task_classif(frame, "y")


def fit(data: str, rscript: str | None) -> Row:
    """Time both sides on one task."""
    task = make_task(data)
    n_trees = sized(500 if task.nrow < 2000 else 100 if task.nrow < 10_000 else 20, 2)
    learner = xp.lrn(f"{task.task_type}.ranger", num_trees=n_trees, num_threads=1)
    learner.train(task)
    ours = seconds(lambda: learner.train(task), 4, 4)
    row = {
        "task": data if data in REAL else "Friedman",
        "rows": task.nrow,
        "classes": len(task.class_names) if task.task_type == "classif" else "",
        "trees": n_trees,
        "xplainfi (s)": ours,
    }
    if rscript is None:
        return row
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        task.data().to_csv(path, index=False)
        command = [rscript, HERE / "ranger.R", path, str(n_trees)]
        bare, mlr3 = map(float, subprocess.check_output(command).split())
    return row | {"ranger (s)": bare, "over ranger": bare / ours, "over mlr3": mlr3 / ours}


def main() -> None:
    """Run the study."""
    study = Study("forests", __doc__, options={"--rscript": "the path of R's Rscript"})
    simulated = [f"{n}/{k}" for n in sized((300, 5000, 50_000), [50]) for k in (0, 2, 5)]
    cells = grid(data=[*simulated, *sized(REAL, REAL[:1])], rscript=[study.arguments.rscript])
    table = study.run(fit, cells, timed=True).drop(columns=["data", "rscript"])
    settings = (
        "Shortest of four fits at the default settings, on one thread. Ours is `Learner.train`; "
        "R's are `ranger()` 0.18.0 and mlr3's `$train()`, timed with `--rscript`."
    )
    study.report("forests-fit", table, settings, "numba")


if __name__ == "__main__":
    main()
