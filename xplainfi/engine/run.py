"""The one loop: resample, intervene, score; and how its work is spread over workers."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.parallel import count_workers, progress_bar, run_jobs, runs_here
from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.core.prediction import Prediction
from xplainfi.core.truth import Completion, Output, Truth
from xplainfi.engine.fold import Fold, Setup
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.needs import Needs

T = TypeVar("T")


@frozen(eq=False)
class Baseline:
    """An iteration's test rows as they are. It holds neither their features nor the model.

    Attributes
    ----------
    row_ids, truth, output
        The rows, their targets and the predictions.
    completion : callable
        Completes an output of this iteration's model.
    scores : ndarray of shape (n_measures,)
        The scores.
    evaluator : str
        The name of the evaluator that ran.
    reads_neighbours : bool
        Whether a model's prediction for a row depended on other rows.
    """

    row_ids: Array
    truth: Truth
    output: Output
    completion: Completion
    scores: Array
    evaluator: str
    reads_neighbours: bool

    def prediction(self, output: Output | None = None) -> Prediction:
        """Return the `Prediction` of the baseline, or of another output for the same rows."""
        chosen = self.output if output is None else output
        return Prediction.of(self.row_ids, self.truth, chosen, completion=self.completion)


@frozen(eq=False)
class FoldResult(Generic[T]):
    """What the loop returns for one iteration.

    Attributes
    ----------
    baseline : Baseline
        The test rows as they are.
    records : list
        What the intervention returned, by item.
    learner : Learner or None
        The learner that the iteration trained, if models are stored.
    """

    baseline: Baseline
    records: list[T]
    learner: Learner | None


def _ignore(amount: float) -> None:
    """Stand in for the progress bar, which a worker cannot reach."""


def _train(setup: Setup, needs: Needs, iteration: int) -> Learner:
    return Fold(setup, needs, iteration).learner


def _work(
    setup: Setup,
    intervention: Intervention[T],
    iteration: int,
    learner: Learner | None,
    items: Sequence[int],
    advance: Advance,
) -> FoldResult[T]:
    fold = Fold(setup, intervention.needs, iteration, learner)
    scores = fold.baseline_scores  # First, so that a model that fails does so before long work.
    records = list(intervention.run(fold, items, advance))
    baseline = Baseline(
        fold.test_rows,
        fold.truth,
        fold.baseline,
        fold.model.completion,
        scores,
        fold.evaluator.name,
        fold.reads_neighbours,
    )
    trained_here = learner is None and not setup.learner.is_trained
    return FoldResult(
        baseline, records, fold.learner if trained_here and setup.store_models else None
    )


def _merge(parts: list[FoldResult[T]], trained: Learner | None) -> FoldResult[T]:
    """Put together the results of the workers that shared an iteration's items."""
    neighbours = any(part.baseline.reads_neighbours for part in parts)
    return FoldResult(
        evolve(parts[0].baseline, reads_neighbours=neighbours),
        [record for part in parts for record in part.records],
        parts[0].learner or trained,
    )


def run(
    setup: Setup,
    intervention: Intervention[T],
    n_jobs: int | None,
    label: str,
    iterations: range | None = None,
) -> list[FoldResult[T]]:
    """Carry out every item of an intervention in every iteration, or in some.

    A job is a whole iteration, so that a model never leaves the worker that trained it. Only the
    last iterations, which would leave workers idle, are trained first and then shared out.
    """
    iterations = range(len(setup.resampling)) if iterations is None else iterations
    items, workers, here = range(len(intervention)), count_workers(n_jobs), runs_here(n_jobs)
    shared = iterations[len(iterations) - len(iterations) % workers :] if len(items) > 1 else ()
    shares = [part.tolist() for part in np.array_split(items, min(workers, len(items)))]
    trained: dict[int, Learner] = {}
    parts: dict[int, list[FoldResult[T]]] = {i: [] for i in iterations}
    total = len(iterations) * len(items)
    with progress_bar(total, label) as bar:

        def advance(amount: float) -> None:
            bar.update(min(amount, total - bar.n))  # Fractions can add up to a little more.

        if shared and not setup.learner.is_trained:
            fits = [(setup, intervention.needs, i) for i in shared]
            trained |= zip(shared, run_jobs(_train, fits, n_jobs), strict=True)
        work = [(i, some) for i in iterations for some in (shares if i in shared else [items])]
        report = advance if here else _ignore
        jobs = [(setup, intervention, i, trained.get(i), some, report) for i, some in work]
        for (i, some), part in zip(work, run_jobs(_work, jobs, n_jobs), strict=True):
            parts[i].append(part)
            bar.update(0 if here else len(some))
    return [_merge(parts[i], trained.get(i) if setup.store_models else None) for i in iterations]
