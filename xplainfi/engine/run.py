"""The one loop: resample, intervene, score; and how its work is spread over workers."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from typing import Generic, TypeVar

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.parallel import count_workers, run_jobs, runs_here
from xplainfi.base.progress import move_to, progress_bar, reports_from_workers
from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.core.measure import Measure
from xplainfi.core.prediction import Prediction
from xplainfi.core.truth import Completion, Output, Truth
from xplainfi.engine.fold import Fold, Setup
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.journal import Journal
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

    def for_rows(self, rows: Array, measures: Sequence[Measure]) -> "Baseline":
        """Return the baseline of the test rows at some positions, under some measures."""
        truth, output = self.truth.take(rows), self.output.part(rows=rows)
        scores = np.concatenate([measure.scores(truth, output) for measure in measures])
        return evolve(self, row_ids=self.row_ids[rows], truth=truth, output=output, scores=scores)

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


def _train(setup: Setup, needs: Needs, iteration: int) -> Learner:
    return Fold(setup, needs, iteration, Journal(setup.checkpoint, iteration)).learner


def _work(
    setup: Setup,
    intervention: Intervention[T],
    iteration: int,
    learner: Learner | None,
    items: Sequence[int],
    advance: Advance,
) -> FoldResult[T]:
    """Carry out those of some items that the journal does not have yet."""
    journal = Journal(setup.checkpoint, iteration)
    fold, done = Fold(setup, intervention.needs, iteration, journal, learner), journal.known
    missing = [i for i in items if i not in done]
    advance(len(items) - len(missing))
    if "baseline" not in done:  # First, so that a model that fails does so before long work.
        scores, completion = fold.baseline_scores, fold.model.completion
        done["baseline"] = Baseline(
            fold.test_rows,
            fold.truth,
            fold.baseline,
            completion,
            scores,
            fold.evaluator.name,
            False,
        )
        journal.keep("baseline", done["baseline"])
    # An iteration may have fewer records than the intervention has items.
    for i, record in zip(
        missing, intervention.run(fold, missing, advance) if missing else (), strict=False
    ):
        done[i] = record, fold.reads_neighbours
        journal.keep(i, done[i])
    found = [done[i] for i in items if i in done]
    baseline = evolve(done["baseline"], reads_neighbours=any(reads for _, reads in found))
    trained_here = learner is None and not setup.learner.is_trained
    kept = fold.learner if trained_here and setup.store_models else None
    return FoldResult(baseline, [record for record, _ in found], kept)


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
    with progress_bar(total, label) as bar, ExitStack() as stack:

        def advance(amount: float) -> None:
            move_to(bar, bar.n + amount)

        report = advance if here else stack.enter_context(reports_from_workers(bar))
        if shared and not setup.learner.is_trained:
            fits = [(setup, intervention.needs, i) for i in shared]
            trained |= zip(shared, run_jobs(_train, fits, n_jobs), strict=True)
        work = [(i, some) for i in iterations for some in (shares if i in shared else [items])]
        jobs = [(setup, intervention, i, trained.get(i), some, copy(report)) for i, some in work]
        finished = 0
        for (i, some), part in zip(work, run_jobs(_work, jobs, n_jobs), strict=True):
            parts[i].append(part)
            move_to(bar, finished := finished + len(some))
    return [_merge(parts[i], trained.get(i) if setup.store_models else None) for i in iterations]
