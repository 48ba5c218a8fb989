"""The one loop: resample, intervene, score; and how its work is spread over workers."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from attrs import frozen

from xplainfi.base.parallel import count_workers, progress_bar, run_jobs, runs_here
from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.core.prediction import Prediction
from xplainfi.core.resample import Iteration, ResampleResult
from xplainfi.engine.fold import Fold, Setup

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Advance = Callable[[float], Any]


class Intervention(Protocol[T_co]):
    """What a method wants done in every iteration, as a number of independent requests."""

    def __len__(self) -> int: ...

    def run(self, fold: Fold, requests: Sequence[int], advance: Advance) -> Sequence[T_co]:
        """Carry out some requests, calling `advance` with the number that are done as it goes."""


@frozen(eq=False)
class Run(Generic[T]):
    """The result of the loop.

    Attributes
    ----------
    resample_result : ResampleResult
        The unperturbed predictions, and the models.
    baseline : ndarray of shape (n_measures, n_iterations)
        Their scores.
    outcomes : list of list
        What the intervention returned, by iteration and request.
    evaluator : str
        The name of the evaluator that ran.
    setup : Setup
        What was run.
    """

    resample_result: ResampleResult
    baseline: Array
    outcomes: list[list[T]]
    evaluator: str
    setup: Setup


@frozen(eq=False)
class _Done(Generic[T]):
    iteration: int
    learner: Learner | None
    prediction: Prediction
    baseline: Array
    evaluator: str
    outcomes: Sequence[T]


def _ignore(amount: float) -> None:
    """Stand in for the progress bar, which a worker cannot reach."""


def _train(setup: Setup, iteration: int) -> Learner:
    return Fold(setup, iteration).learner


def _work(
    setup: Setup,
    intervention: Intervention[T],
    iteration: int,
    learner: Learner | None,
    requests: Sequence[int],
    advance: Advance = _ignore,
) -> _Done[T]:
    fold = Fold(setup, iteration, learner)
    prediction = Prediction(fold.test_rows, fold.truth, fold.baseline)
    outcomes = intervention.run(fold, requests, advance)
    is_news = setup.store_models and learner is None and not setup.learner.is_trained
    return _Done(
        iteration,
        fold.learner if is_news else None,
        prediction,
        fold.scores(fold.baseline)[:, 0],
        fold.evaluator.name,
        outcomes,
    )


def run(setup: Setup, intervention: Intervention[T], n_jobs: int | None, label: str) -> Run[T]:
    """Carry out every request of an intervention in every iteration.

    A job is a whole iteration, so that a model never leaves the worker that trained it. Only the
    last iterations, which would leave workers idle, are trained first and then shared out.
    """
    n_iterations, requests, workers = (
        len(setup.resampling),
        range(len(intervention)),
        count_workers(n_jobs),
    )
    n_whole = n_iterations - (n_iterations % workers if len(requests) > 1 else 0)
    trained: dict[int, Learner] = {}
    done = []
    with progress_bar(n_iterations * len(requests), label) as bar:
        if n_whole < n_iterations and not setup.learner.is_trained:
            last = range(n_whole, n_iterations)
            trained |= zip(last, run_jobs(_train, [(setup, i) for i in last], n_jobs), strict=True)
        shares = [part.tolist() for part in np.array_split(requests, min(workers, len(requests)))]
        here = runs_here(n_jobs)
        jobs = [
            (setup, intervention, i, trained.get(i), part, bar.update if here else _ignore)
            for i in range(n_iterations)
            for part in ([requests] if i < n_whole else shares)
        ]
        for result in run_jobs(_work, jobs, n_jobs):
            done.append(result)
            bar.update(0 if here else len(result.outcomes))
    outcomes: list[list[T]] = [[] for _ in range(n_iterations)]
    for result in done:
        outcomes[result.iteration] += result.outcomes
    first = list({result.iteration: result for result in done}.values())
    kept = trained if setup.store_models else {}
    iterations = [
        Iteration(result.learner or kept.get(result.iteration, setup.learner), result.prediction)
        for result in first
    ]
    return Run(
        ResampleResult(setup.task, setup.learner, setup.resampling, iterations),
        np.column_stack([result.baseline for result in first]),
        outcomes,
        " and ".join(sorted({result.evaluator for result in done})),
        setup,
    )
