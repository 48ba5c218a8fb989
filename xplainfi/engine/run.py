"""The one loop: resample, intervene, score; and how its work is spread over workers."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.parallel import count_workers, progress_bar, run_jobs, runs_here
from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.core.prediction import Prediction
from xplainfi.core.resample import Iteration, ResampleResult
from xplainfi.engine.fold import Fold, Setup

T = TypeVar("T")
U = TypeVar("U")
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
    iterations : list of Iteration
        The unperturbed predictions, and the models.
    baseline : ndarray of shape (n_measures, n_iterations)
        Their scores.
    outcomes : list of list
        What the intervention returned, by iteration and request.
    evaluators : set of str
        The names of the evaluators that ran.
    setup : Setup
        What was run.
    reads_neighbours : bool
        Whether a model's prediction for a row depended on other rows.
    """

    iterations: list[Iteration]
    baseline: Array
    outcomes: list[list[T]]
    evaluators: set[str]
    setup: Setup
    reads_neighbours: bool

    def with_outcomes(self, outcomes: list[list[U]]) -> "Run[U]":
        """Return the run with other outcomes."""
        return evolve(self, outcomes=outcomes)  # type: ignore[arg-type,return-value]

    @classmethod
    def join(cls, runs: Sequence["Run[T]"]) -> "Run[T]":
        """Put runs on consecutive iterations together."""
        return cls(
            [iteration for each in runs for iteration in each.iterations],
            np.hstack([each.baseline for each in runs]),
            [outcomes for each in runs for outcomes in each.outcomes],
            {name for each in runs for name in each.evaluators},
            runs[0].setup,
            any(each.reads_neighbours for each in runs),
        )

    @property
    def resample_result(self) -> ResampleResult:
        """The iterations, as `resample` would return them."""
        setup = self.setup
        return ResampleResult(setup.task, setup.learner, setup.resampling, self.iterations)


@frozen(eq=False)
class _Done(Generic[T]):
    iteration: int
    learner: Learner | None
    prediction: Prediction
    baseline: Array
    evaluator: str
    reads_neighbours: bool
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
    prediction = Prediction(fold.test_rows, fold.truth, fold.baseline, rule=fold.model.rule)
    outcomes = intervention.run(fold, requests, advance)
    is_news = setup.store_models and learner is None and not setup.learner.is_trained
    return _Done(
        iteration,
        fold.learner if is_news else None,
        prediction,
        fold.baseline_scores,
        fold.evaluator.name,
        fold.reads_neighbours,
        outcomes,
    )


def run(
    setup: Setup,
    intervention: Intervention[T],
    n_jobs: int | None,
    label: str,
    iterations: range | None = None,
) -> Run[T]:
    """Carry out every request of an intervention in every iteration, or in some.

    A job is a whole iteration, so that a model never leaves the worker that trained it. Only the
    last iterations, which would leave workers idle, are trained first and then shared out.
    """
    iterations = range(len(setup.resampling)) if iterations is None else iterations
    requests, workers, here = range(len(intervention)), count_workers(n_jobs), runs_here(n_jobs)
    shared = iterations[len(iterations) - len(iterations) % workers :] if len(requests) > 1 else ()
    shares = [part.tolist() for part in np.array_split(requests, min(workers, len(requests)))]
    trained: dict[int, Learner] = {}
    done: dict[int, list[_Done[T]]] = {i: [] for i in iterations}
    total = len(iterations) * len(requests)
    with progress_bar(total, label) as bar:

        def advance(amount: float) -> None:
            bar.update(min(amount, total - bar.n))  # Fractions can add up to a little more.

        if shared and not setup.learner.is_trained:
            trained |= zip(
                shared, run_jobs(_train, [(setup, i) for i in shared], n_jobs), strict=True
            )
        jobs = [
            (setup, intervention, i, trained.get(i), part, advance if here else _ignore)
            for i in iterations
            for part in (shares if i in shared else [requests])
        ]
        for result in run_jobs(_work, jobs, n_jobs):
            done[result.iteration].append(result)
            bar.update(0 if here else len(result.outcomes))
    kept = trained if setup.store_models else {}
    return Run(
        [
            Iteration(first.learner or kept.get(i, setup.learner), first.prediction)
            for i, (first, *_) in done.items()
        ],
        np.column_stack([first.baseline for first, *_ in done.values()]),
        [[outcome for part in parts for outcome in part.outcomes] for parts in done.values()],
        {part.evaluator for parts in done.values() for part in parts},
        setup,
        any(part.reads_neighbours for parts in done.values() for part in parts),
    )
