"""A learner that tunes itself inside each training set."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, Self

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError, NotComputedError
from xplainfi.base.params import TuneToken
from xplainfi.base.seeds import stream
from xplainfi.catalog.resamplings import Custom
from xplainfi.catalog.search_space import Axis, Terminator, Tuner, candidates, tnr, trm
from xplainfi.core.as_learner import as_learner
from xplainfi.core.as_measure import as_measures
from xplainfi.core.as_resampling import as_resampling
from xplainfi.core.learner import Learner
from xplainfi.core.measure import Measure
from xplainfi.core.model import Model
from xplainfi.core.resample import ResampleResult, run_iteration
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.core.training import TrainingSet

#: How many random configurations are ready for a search that only a time limit ends.
_MOST_TIMED = 10_000


class AutoTuner(Learner):
    """A learner that tunes inside `train` and refits the winner on all its rows.

    Make one with `auto_tuner`.

    Examples
    --------
    >>> from xplainfi import auto_tuner, lrn, to_tune, tsk
    >>> tree = lrn("regr.rpart", minsplit=to_tune([2, 30]))
    >>> tuned = auto_tuner("grid_search", tree, "loo").train(tsk("mtcars"))
    >>> tuned.tuning_result["minsplit"].item(), len(tuned.archive)
    (2, 2)
    """

    def __init__(
        self,
        tuner: Tuner,
        learner: Learner,
        resampling: Any,
        measure: Any,
        terminators: list[Terminator],
        search_space: Mapping[str, TuneToken],
    ) -> None:
        learner.reset().configure(**search_space)
        values, params = learner.param_set.values, learner.param_set.params
        self.search_space = {
            name: Axis.of(name, token, params[name])
            for name, token in values.items()
            if isinstance(token, TuneToken)
        }
        if not self.search_space:
            raise InputError("There is nothing to tune. Set a hyperparameter to to_tune(...).")
        learner.configure(**dict.fromkeys(self.search_space))
        super().__init__(
            f"{learner.id}.tuned",
            learner.task_type,
            learner.param_set,
            learner.predict_types,
            set(learner.properties) - {"oob_error"},  # Tuning sees every row.
            f"{learner.label}, tuned",
        )
        self.predict_type, self.use_weights = learner.predict_type, learner.use_weights
        self.random_state, self.frozen_because = learner.random_state, learner.frozen_because
        self.gives_decisions = learner.gives_decisions
        self.tuner, self.resampling, self.measure = tuner, as_resampling(resampling), measure
        self._limits = {k: v for item in terminators for k, v in item.param_set.in_force().items()}
        if tuner.id == "random_search" and not self._limits:
            raise InputError("A random search needs a budget; pass term_evals=...")
        if self.resampling.is_instantiated:
            raise InputError(
                "The inner `resampling` is instantiated, so it would use rows outside each "
                "training set. Pass it without calling instantiate."
            )
        self._untuned = learner
        self._outcome: tuple[Learner, pd.DataFrame, int] | None = None

    def _measure_for(self, task: Task) -> Measure:
        measures = as_measures(
            self.measure, task.ground_truth(task.row_ids), self.output_kinds(), self.predict_types
        )
        if len(measures) > 1 or measures[0].minimize is None:
            raise InputError("Tuning needs one `measure`, which is minimised or maximised.")
        return measures[0]

    def _learner_for(self, measure: Measure) -> Learner:
        learner = self._untuned.clone().configure(use_weights=self.use_weights)
        learner.param_set = self.param_set.clone()
        needed = measure.predict_type
        learner.predict_type = needed if needed in ("prob", "distr") else self.predict_type
        return learner

    def offset_link(self) -> str | None:
        """Return that of the learner that is tuned."""
        return self._untuned.offset_link()

    def with_threads(self, most: int | None) -> Self:
        """Return a copy whose models use at most so many threads."""
        twin = super().with_threads(most)
        twin._untuned = self._untuned.with_threads(most)
        return twin

    def check(self, task: Task) -> None:
        """Raise an error unless the learner can be tuned and trained on a task."""
        super().check(task)
        self._learner_for(self._measure_for(task))

    def _inner_splits(self, data: TrainingSet) -> Resampling:
        """Split the distinct rows, and let their bootstrap copies follow them."""
        copies = np.bincount(data.rows)
        inner = self.resampling.for_task(data.task.clone().filter(data.rows), data.seed)
        train, test = (
            [np.repeat(rows, copies[rows]) for rows in map(rows_of, range(len(inner)))]
            for rows_of in (inner.train_set, inner.test_set)
        )
        return Custom().instantiate(data.task, train, test)

    def _fit(self, data: TrainingSet) -> Model:
        measure = self._measure_for(data.task)
        learner = self._learner_for(measure)
        seconds, batch = self._limits.get("secs"), self.tuner.param_set["batch_size"]
        count = self._limits.get("n_evals", None if seconds is None else _MOST_TIMED)
        count = count and -(-count // batch) * batch
        waiting = candidates(self.tuner, self.search_space, count, stream(data.seed, "tuning"))
        splits, scores, start = self._inner_splits(data), [], perf_counter()
        for values in waiting:
            candidate = learner.clone().configure(**values)
            iterations = [
                run_iteration(data.task, candidate, splits, i, data.seed, data.features)
                for i in range(len(splits))
            ]
            scores.append(
                ResampleResult(data.task, candidate, splits, iterations).aggregate(measure)
            )
            if seconds is not None and not len(scores) % batch and perf_counter() - start > seconds:
                break
        if np.isnan(scores).all():
            raise InputError(
                f"The tuning measure {measure.id!r} is undefined on an inner test set. Use fewer "
                "folds, stratify the task, or choose another measure."
            )
        best = int(np.nanargmin(scores) if measure.minimize else np.nanargmax(scores))
        winner = learner.configure(**waiting[best]).fitted(
            data.task, data.rows, data.seed, data.features, data.like_for_like
        )
        archive = pd.DataFrame(waiting[: len(scores)]).assign(**{measure.id: scores})
        self._outcome = winner, archive, best
        return winner._trained().model

    def reset(self) -> Self:
        """Forget the model and the tuning."""
        self._outcome = None
        return super().reset()

    def _tuned(self) -> tuple[Learner, pd.DataFrame, int]:
        if self._outcome is None:
            raise NotComputedError(f"{self.id!r} has not been tuned. Call train(task) first.")
        return self._outcome

    @property
    def learner(self) -> Learner:
        """The trained winner or, before training, the learner to tune."""
        return (self._untuned if self._outcome is None else self._outcome[0]).clone()

    @property
    def archive(self) -> pd.DataFrame:
        """Every configuration that was tried, with its score."""
        return self._tuned()[1].copy()

    @property
    def tuning_result(self) -> pd.DataFrame:
        """The best configuration and its score, as one row."""
        _, archive, best = self._tuned()
        return archive.iloc[[best]].reset_index(drop=True)

    def _describe(self) -> tuple[str, dict[str, object]]:
        title, facts = super()._describe()
        return title, facts | {"Tuned": f"{', '.join(self.search_space)} by {self.tuner.id}"}


def auto_tuner(
    tuner: Tuner | str,
    learner: Any,
    resampling: Any,
    measure: Any = None,
    term_evals: int | None = None,
    term_time: float | None = None,
    terminator: Terminator | None = None,
    search_space: Mapping[str, TuneToken] | None = None,
) -> AutoTuner:
    """Wrap a learner so that it tunes its hyperparameters on whatever rows it is trained on.

    Parameters
    ----------
    tuner : Tuner or str
        From `tnr`, or its key.
    learner : Learner, str or estimator
        Hyperparameters set to `to_tune` are tuned.
    resampling : Resampling, str or splitter
        The inner resampling, not instantiated.
    measure : Measure or str, optional
        What to optimise.
    term_evals : int, optional
        The largest number of configurations.
    term_time : float, optional
        Stop after this many seconds. The result then depends on the speed of the machine.
    terminator : Terminator, optional
        The same budgets, from `trm`. A grid search needs none.
    search_space : dict of str to to_tune(...), optional
        More hyperparameters to tune; use this for a scikit-learn estimator.

    Examples
    --------
    >>> from xplainfi import auto_tuner, lrn, msr, rsmp, tnr, to_tune
    >>> tuned = auto_tuner(
    ...     tuner=tnr("grid_search", resolution=10),
    ...     learner=lrn("regr.ranger", min_node_size=to_tune(1, 50)),
    ...     resampling=rsmp("cv", folds=3),
    ...     measure=msr("regr.mse"),
    ...     term_evals=10,
    ... )
    >>> tuned.id
    'regr.ranger.tuned'
    """
    if terminator is not None and (term_evals, term_time) != (None, None):
        raise InputError("Pass `terminator`, or `term_evals` and `term_time`, but not both.")
    terminators = [] if terminator is None else [terminator]
    terminators += [] if term_evals is None else [trm("evals", n_evals=term_evals)]
    terminators += [] if term_time is None else [trm("run_time", secs=term_time)]
    tuner = tuner if isinstance(tuner, Tuner) else tnr(tuner)
    return AutoTuner(
        tuner, as_learner(learner), resampling, measure, terminators, search_space or {}
    )
