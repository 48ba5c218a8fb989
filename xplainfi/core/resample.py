"""Training and testing a learner on every split of a resampling."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.display import Described
from xplainfi.base.errors import ModelError
from xplainfi.base.parallel import check_n_jobs, run_jobs, threads_per_worker
from xplainfi.base.progress import progress_bar
from xplainfi.base.seeds import derive_seed, draw_seed
from xplainfi.base.types import Array, Name, RandomState
from xplainfi.core.as_learner import as_learner
from xplainfi.core.as_resampling import as_resampling
from xplainfi.core.as_task import copy_of_task
from xplainfi.core.learner import Learner
from xplainfi.core.measure import Measure
from xplainfi.core.prediction import Prediction, one_or_many
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task


@frozen(eq=False)
class Iteration:
    """One split's learner, which is trained if models are stored, and its test predictions."""

    learner: Learner
    prediction: Prediction
    time_train: float = np.nan
    time_predict: float = np.nan


class ResampleResult(Described):
    """The predictions, and perhaps the models, of every iteration; made by `resample`.

    Attributes
    ----------
    task, learner, resampling
        Copies of what was run; the resampling is instantiated.

    Examples
    --------
    >>> from xplainfi import resample, rsmp, tsk
    >>> result = resample(tsk("mtcars"), "regr.lm", rsmp("loo"))
    >>> round(result.aggregate("regr.mse"), 2)
    12.18
    """

    def __init__(
        self, task: Task, learner: Learner, resampling: Resampling, iterations: Sequence[Iteration]
    ) -> None:
        self.task = task
        self.learner = learner
        self.resampling = resampling
        self._iterations = list(iterations)

    @property
    def iters(self) -> int:
        """The number of iterations."""
        return len(self._iterations)

    @property
    def learners(self) -> list[Learner]:
        """Each iteration's learner; it has a model only with ``store_models=True``."""
        return [iteration.learner for iteration in self._iterations]

    def predictions(self) -> list[Prediction]:
        """Return each iteration's predictions for its test rows."""
        return [iteration.prediction for iteration in self._iterations]

    def prediction(self) -> Prediction:
        """Return the predictions of all iterations as one."""
        return Prediction.join(self.predictions())

    def _scores(self, measures: Any) -> list[tuple[Measure, Array]]:
        predictions = self.predictions()
        return [
            (
                measure,
                np.concatenate(
                    [measure.scores(p.ground_truth, p.complete_output) for p in predictions]
                ),
            )
            for measure in predictions[0].measures(measures)
        ]

    def score(self, measures: Any = None) -> pd.DataFrame:
        """Return a row per iteration, with a column per measure."""
        ids = {
            "task_id": self.task.id,
            "learner_id": self.learner.id,
            "resampling_id": self.resampling.id,
            "iteration": np.arange(self.iters),
        }
        return pd.DataFrame(
            ids | {measure.id: scores for measure, scores in self._scores(measures)}
        )

    def aggregate(self, measures: Any = None) -> Any:
        """Combine the iterations' scores: a number for one measure, a series for a list."""
        combined = {m.id: float(m.aggregator(scores)) for m, scores in self._scores(measures)}
        return one_or_many(measures, combined)

    def obs_loss(self, measures: Any = None) -> pd.DataFrame:
        """Return every iteration's predictions with a column of row-wise losses per measure."""
        tables = [prediction.obs_loss(measures) for prediction in self.predictions()]
        table = pd.concat(tables, keys=range(self.iters), names=["iteration", None])
        return table.reset_index("iteration").reset_index(drop=True)

    def timings(self) -> pd.DataFrame:
        """Return the seconds that each iteration took, as `time_train` and `time_predict`."""
        rows = [(i, it.time_train, it.time_predict) for i, it in enumerate(self._iterations)]
        return pd.DataFrame(rows, columns=["iteration", "time_train", "time_predict"])

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"ResampleResult with {self.iters} iterations", {}

    def _preview(self) -> pd.DataFrame:
        return self.score()


@contextmanager
def explaining(what: str, iteration: int) -> Iterator[None]:
    """Say in a model's error what was being done, and in which iteration."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{what} in iteration {iteration}: {error}") from error.__cause__


def learner_seed(seed: int, iteration: int, repeat: int = 0) -> int:
    """Return the seed of a fit; `resample` and the methods train the same models from one seed."""
    return derive_seed(seed, "learner", iteration, repeat)


def run_iteration(
    task: Task,
    learner: Learner,
    splits: Resampling,
    i: int,
    seed: int,
    features: list[Name] | None = None,
    store_model: bool = False,
) -> Iteration:
    """Train a learner on one split's training rows, with a seed, and predict its test rows."""
    start = perf_counter()
    with explaining("Training", i):
        trained = learner.fitted(task, splits.train_set(i), seed, features)
    middle = perf_counter()
    with explaining("Predicting the test rows", i):
        prediction = trained.predict(task, splits.test_set(i))
    kept = trained if store_model else learner
    return Iteration(kept, prediction, middle - start, perf_counter() - middle)


def resample(
    task: Task,
    learner: Any,
    resampling: Any,
    store_models: bool = False,
    *,
    n_jobs: int | None = None,
    random_state: RandomState = None,
) -> ResampleResult:
    """Train a learner on each training set and predict each test set.

    Parameters
    ----------
    task : Task
        The data.
    learner : Learner, str or estimator
        It is copied and trained anew, even if it has a model.
    resampling : Resampling, str or splitter
        It is copied, and instantiated unless it already is.
    store_models : bool
        Keep the trained learners in the result's `learners`.
    n_jobs : int, optional
        The number of iterations to run at once, as in scikit-learn.
    random_state : int, optional
        Seeds the splits and the learner, unless they have their own seed.

    Examples
    --------
    >>> from xplainfi import lrn, msr, resample, rsmp, tsk
    >>> result = resample(tsk("penguins"), lrn("classif.rpart"), rsmp("cv", folds=3))
    >>> list(result.score(msr("classif.ce")).columns)
    ['task_id', 'learner_id', 'resampling_id', 'iteration', 'classif.ce']
    """
    task, learner, seed = copy_of_task(task), as_learner(learner), draw_seed(random_state)
    learner.check(task)
    learner = learner.reset().with_threads(threads_per_worker(check_n_jobs(n_jobs)))
    splits = as_resampling(resampling).for_task(task, seed)
    jobs = [
        (task, learner, splits, i, learner_seed(seed, i), None, store_models)
        for i in range(len(splits))
    ]
    iterations = []
    with progress_bar(len(jobs), "resample") as bar:
        for iteration in run_jobs(run_iteration, jobs, n_jobs):
            iterations.append(iteration)
            bar.update()
    return ResampleResult(task, learner, splits, iterations)
