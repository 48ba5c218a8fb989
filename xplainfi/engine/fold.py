"""One resampling iteration: its model, its test rows, and the scoring of predictions for them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.errors import InputError, ModelError
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name
from xplainfi.core.learner import Learner
from xplainfi.core.measure import Measure
from xplainfi.core.model import Model
from xplainfi.core.registry import mlr_learners
from xplainfi.core.resample import learner_seed
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.core.truth import Output, Truth
from xplainfi.engine.class_checks import check_class_order, own_threshold_error
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.choice import Evaluator, choose_evaluator
from xplainfi.engine.evaluators.whole_table import check_unbroken, probe

T = TypeVar("T")
U = TypeVar("U")
#: Scoring goes through the repeats in pieces of about this many predictions.
_SCORED_AT_ONCE = 2**18


@frozen(eq=False)
class Setup:
    """Everything that a computation depends on, in a form that can be sent to a worker.

    Attributes
    ----------
    task, learner, measures, resampling
        Checked against each other. A trained learner is used as it is.
    seed : int
        Every unit of work derives its random stream from it.
    features : list of column labels
        The features of each iteration's model.
    columns : list of column labels
        The columns that the interventions read.
    refits : bool
        Whether the interventions train models of their own.
    averages : bool
        Whether they average predictions, so that a classifier need give only probabilities.
    n_predictions : int
        How many perturbed rows they predict in all, which decides on the evaluator.
    batch_size, store_models, store_rows, fast_paths, debug
        The arguments and options of these names.
    """

    task: Task
    learner: Learner
    measures: list[Measure]
    resampling: Resampling
    seed: int
    features: list[Name]
    columns: list[Name]
    refits: bool
    averages: bool
    batch_size: int | None
    store_models: bool
    fast_paths: Any
    debug: bool
    n_predictions: int = 0
    store_rows: bool = False


class Fold:
    """Trains an iteration's model, unless the learner has one, and scores predictions.

    Parameters
    ----------
    setup : Setup
        The computation.
    iteration : int
        Which split.
    learner : Learner, optional
        This iteration's learner, if it was trained elsewhere.
    """

    def __init__(self, setup: Setup, iteration: int, learner: Learner | None = None) -> None:
        self.setup, self.iteration = setup, iteration
        #: Whether a model of this iteration has been found to read other rows than its own.
        self.reads_neighbours = False
        self.train_rows = setup.resampling.train_set(iteration)
        self.test_rows = setup.resampling.test_set(iteration)
        if learner is None and not setup.learner.is_trained:
            with self.blame("Training"):
                learner = self.train(setup.features, repeat=0)
        self.learner = learner or setup.learner

    @contextmanager
    def blame(self, what: str) -> Iterator[None]:
        """Say in a model's error what was being done, and in which iteration."""
        try:
            yield
        except ModelError as error:
            raise ModelError(f"{what} in iteration {self.iteration}: {error}") from error.__cause__

    def together(
        self, evaluate: Callable[[list[T]], Iterable[U]], items: list[T], what: Callable[[T], str]
    ) -> list[U]:
        """Evaluate items in one call; if the model fails, `blame` the first that fails alone."""
        if len(items) > 1:
            with suppress(ModelError):
                return list(evaluate(items))
        results: list[U] = []
        for item in items:
            with self.blame(what(item)):
                results.extend(evaluate([item]))
        return results

    def train(self, features: list[Name], repeat: int) -> Learner:
        """Train the learner on some features; with none, the featureless learner stands in."""
        task, learner = self.setup.task, self.setup.learner
        if not features:
            learner = mlr_learners.get(
                f"{task.task_type}.featureless",
                predict_type=learner.predict_type,
                use_weights=learner.use_weights,
            )
        seed = learner_seed(self.setup.seed, self.iteration, repeat)
        return learner.fitted(task, self.train_rows, seed, features)

    @cached_property
    def table(self) -> Table:
        """The test rows."""
        return self.setup.task.table(self.test_rows, self.setup.columns)

    def _black_box(self, learner: Learner, kinds: Collection[str] = ()) -> BlackBox:
        """Return the evaluator that calls a trained learner's model for what the measures need."""
        model = learner.model_for(self.setup.task)
        needed = {measure.predict_type for measure in self.setup.measures}
        if self.setup.averages:
            needed = {learner.predict_type}
        elif model.response_from_prob:
            needed.add(learner.predict_type)
        return BlackBox(model, self.table, needed | set(kinds), self.setup.batch_size)

    def _probed(self, box: BlackBox) -> BlackBox:
        """Return the evaluator that a model needs, by whether it reads the index or other rows."""
        task = self.setup.task
        box = probe(box, task.backend.index[self.test_rows])
        if box.reads_neighbours:
            self.reads_neighbours = True
            if self.setup.averages:
                raise InputError(
                    "The model's prediction for a row depends on other rows, so the features of "
                    "a single row cannot be averaged out. Use PFI, or compute such features "
                    "before making the task."
                )
            if not task.col_roles["group"]:
                check_unbroken(box)
        return box

    def predict_with(self, learner: Learner) -> Output:
        """Return another trained learner's predictions for the test rows, classes included."""
        # It is not asked for them if the iteration's own model has shown that its rule holds.
        shown = self.setup.features and "response" not in self.evaluator.kinds
        box = self._probed(self._black_box(learner, () if shown else ["response"]))
        return box.baseline.with_response(box.model.rule)

    @cached_property
    def _own_black_box(self) -> BlackBox:
        return self._black_box(self.learner)

    @property
    def model(self) -> Model:
        """The iteration's model."""
        return self._own_black_box.model

    @cached_property
    def evaluator(self) -> Evaluator:
        """The fastest way to get this iteration's model's own predictions for perturbed rows."""
        setup, box = self.setup, self._own_black_box
        if not setup.refits and setup.fast_paths is not False:
            n_rows = setup.n_predictions if setup.fast_paths == "auto" else None
            if (fast := choose_evaluator(box, n_rows, setup.debug)) is not None:
                return fast
        with self.blame("Predicting the test rows"):
            return self._with_own_classes(self._probed(box))

    def _with_own_classes(self, box: BlackBox) -> BlackBox:
        """Ask for the classes too, unless the model's `rule` gives them for every test row."""
        if "response" in box.kinds or box.model.response_from_prob:
            return box
        own = box.predicting({"response"}).baseline["response"]
        if (own == box.baseline.with_response(box.model.rule)["response"]).all():
            return box
        if not self.setup.averages:
            return box.predicting({"response", *box.kinds})
        if any(measure.predict_type == "response" for measure in self.setup.measures):
            raise own_threshold_error()
        box.baseline = evolve(box.baseline, response=own)
        return box

    @cached_property
    def truth(self) -> Truth:
        """The test rows' outcomes, with any classes that only the model knows."""
        outcomes = self.setup.task.outcomes(self.test_rows)
        return evolve(outcomes, classes=self.model.classes)

    @cached_property
    def baseline(self) -> Output:
        """The predictions for the test rows as they are."""
        evaluator = self.evaluator
        with self.blame("Predicting the test rows"):
            output = evaluator.baseline
        check_class_order(self.model, output, self.truth)
        # SAGE and refit methods keep the classes beside the probabilities.
        complete = self.setup.averages or self.setup.refits
        return output.with_response(self.model.rule) if complete else output

    def score(self, measure: Measure, output: Output) -> Array:
        """Return the score of each repeat, taking a few at a time so as to need little memory."""
        step = max(1, _SCORED_AT_ONCE // len(self.test_rows))
        pieces = (output.part(slice(i, i + step)) for i in range(0, output.n_repeats, step))
        return np.concatenate([measure.scores(self.truth, piece) for piece in pieces])

    def scores(self, output: Output) -> Array:
        """Return the scores by measure and repeat."""
        return np.array([self.score(measure, output) for measure in self.setup.measures])

    @cached_property
    def baseline_scores(self) -> Array:
        """The score of `baseline` by measure."""
        return self.scores(self.baseline)[:, 0]

    @property
    def needs_all_rows(self) -> bool:
        """Whether some measure cannot be added up from blocks of rows."""
        return not all(measure.is_mean_loss for measure in self.setup.measures)
