"""One resampling iteration: its model, its test rows, and the scoring of predictions for them."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from attrs import frozen

from xplainfi.base.errors import InputError, ModelError
from xplainfi.base.seeds import stream
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name
from xplainfi.core.learner import Learner
from xplainfi.core.measure import Measure
from xplainfi.core.model import Model
from xplainfi.core.resample import explaining, learner_seed
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.core.truth import Output, Truth
from xplainfi.engine.best_constant import with_best_constants
from xplainfi.engine.blocks import MOST_ROWS, RowBlock
from xplainfi.engine.evaluators import choose_evaluator
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.evaluator import Evaluator
from xplainfi.engine.evaluators.out_of_bag import OutOfBagEvaluator, out_of_bag
from xplainfi.engine.evaluators.whole_table import check_unbroken, probe
from xplainfi.engine.journal import Journal
from xplainfi.engine.needs import Needs
from xplainfi.engine.recorder import Recorder

T = TypeVar("T")
U = TypeVar("U")
#: Scoring goes through the repeats in pieces of about this many predictions.
_SCORED_AT_ONCE = 2**18


@frozen(eq=False)
class Setup:
    """Everything besides the intervention that a computation depends on. It can go to a worker.

    Attributes
    ----------
    task, learner, measures, resampling
        Checked against each other. A trained learner is used as it is.
    seed : int
        Every piece of work derives its random stream from it.
    n_test_rows : int
        The number of test rows in all iterations.
    recorders : tuple of Recorder classes
        What the method's tests need kept.
    batch_size, store_models, store_rows, fast_paths, debug
        The arguments and options of these names.
    checkpoint : Path or None
        The folder of this computation's journals.
    """

    task: Task
    learner: Learner
    measures: list[Measure]
    resampling: Resampling
    seed: int
    n_test_rows: int
    recorders: tuple[type[Recorder], ...]
    batch_size: int | None
    store_models: bool
    store_rows: bool
    fast_paths: Any
    debug: bool
    checkpoint: Path | None


class Fold:
    """One iteration, as an `Intervention` sees it. It trains the model, unless there is one.

    Attributes
    ----------
    setup : Setup
        The task, the learner, the measures and the options.
    iteration : int
        Which split.
    train_rows, test_rows : ndarray
        The row ids.

    Examples
    --------
    In an `Intervention`:

    >>> def run(self, fold, items, advance):
    ...     return [fold.scores(fold.baseline) for item in items]
    """

    def __init__(
        self,
        setup: Setup,
        needs: Needs,
        iteration: int,
        journal: Journal,
        learner: Learner | None = None,
    ) -> None:
        self.setup, self._needs, self.iteration = setup, needs, iteration
        self.features = setup.task.feature_names if needs.features is None else needs.features
        #: Whether a model of this iteration has been found to read other rows than its own.
        self.reads_neighbours = False
        self.train_rows = setup.resampling.train_set(iteration)
        self.test_rows = setup.resampling.test_set(iteration)
        self.journal, learner = journal, learner or journal.known.get("learner")
        if learner is None and not setup.learner.is_trained:
            with self.explaining("Training"):
                learner = self.train(self.features, repeat=0)
            journal.keep("learner", learner)
        self.learner = learner or setup.learner
        if setup.resampling.out_of_bag:
            self.test_rows, self._unseen = out_of_bag(self.learner, setup.task, self.test_rows)

    def stream(self, *key: object) -> np.random.Generator:
        """Return random numbers that depend only on the seed, the iteration and a key."""
        return stream(self.setup.seed, "draws", self.iteration, *key)

    def explaining(self, what: str) -> AbstractContextManager[None]:
        """Say in a model's error what was being done, and in which iteration."""
        return explaining(what, self.iteration)

    def in_one_call(
        self, evaluate: Callable[[list[T]], Iterable[U]], inputs: list[T], what: Callable[[T], str]
    ) -> list[U]:
        """Evaluate inputs together. If the model fails, find the first input that makes it fail."""
        if len(inputs) > 1:
            with suppress(ModelError):
                return list(evaluate(inputs))
        results: list[U] = []
        for each in inputs:
            with self.explaining(what(each)):
                results.extend(evaluate([each]))
        return results

    def train(self, features: list[Name], repeat: int) -> Learner:
        """Train the learner on some features; with none, the featureless learner stands in."""
        task, learner = self.setup.task, self.setup.learner
        learner = learner if features else learner.featureless(task)
        seed = learner_seed(self.setup.seed, self.iteration, repeat)
        return learner.fitted(task, self.train_rows, seed, features, self._needs.like_for_like)

    @cached_property
    def table(self) -> Table:
        """The test rows."""
        task = self.setup.task
        return task.table(
            self.test_rows, list(dict.fromkeys([*task.input_names, *self._needs.columns]))
        )

    def _black_box(self, learner: Learner) -> BlackBox:
        """Return the evaluator that calls a trained learner's model for what the measures need."""
        model = learner.model_for(self.setup.task)
        kinds = {measure.predict_type for measure in self.setup.measures}
        if self._needs.averages_draws:
            kinds = model.averaged_kinds
        elif model.completion_is_exact:
            kinds.add(learner.predict_type)
        return BlackBox(model, self.table, kinds, self.setup.batch_size)

    def _probed(self, box: BlackBox) -> BlackBox:
        """Return the evaluator that a model needs, by whether it reads the index or other rows."""
        task = self.setup.task
        if not box.model.row_wise:
            box = probe(box, task.backend.index[self.test_rows])
        if box.reads_neighbours:
            self.reads_neighbours = True
            if self._needs.averages_draws:
                raise InputError(
                    "The model's prediction for a row depends on other rows, so the features of "
                    "a single row cannot be averaged out. Use PFI, or compute such features "
                    "before making the task."
                )
            if not task.col_roles["group"]:
                check_unbroken(box)
        return box

    def predict_with(self, learner: Learner) -> Output:
        """Return another trained learner's complete output for the test rows."""
        box = self._black_box(learner)
        # What can be derived is not predicted, if the iteration's own model has shown it to hold.
        derived = box.model.derived_kinds(box.kinds)
        if derived and (not self.features or derived & set(self.evaluator.kinds)):
            box = box.predicting({*box.kinds, *derived})
        return box.model.completion(self._probed(box).baseline)

    @cached_property
    def _own_black_box(self) -> BlackBox:
        return self._black_box(self.learner)

    @property
    def model(self) -> Model:
        """The iteration's model."""
        return self._own_black_box.model

    @cached_property
    def evaluator(self) -> BlackBox | Evaluator:
        """The fastest way to get the model's own predictions for perturbed test rows."""
        setup, box = self.setup, self._own_black_box
        if setup.resampling.out_of_bag:
            with self.explaining("Predicting the test rows"):
                return OutOfBagEvaluator(box, self._unseen)
        if self._needs.predictions_per_row and setup.fast_paths is not False:
            size = self._needs.predictions_per_row * setup.n_test_rows
            box.marginalises = self._needs.marginalises
            fast = choose_evaluator(box, size if setup.fast_paths == "auto" else None, setup.debug)
            if fast is not None:
                return fast
        with self.explaining("Predicting the test rows"):
            return self._with_checked_completion(self._probed(box))

    def _with_checked_completion(self, box: BlackBox) -> BlackBox:
        """Predict what would be derived, unless deriving it is right for every test row."""
        if not (derived := box.model.derived_kinds(box.kinds)):
            return box
        own, completed = box.predicting(derived).baseline, box.model.completion(box.baseline)
        if all(np.array_equal(own[kind], completed[kind]) for kind in derived):
            return box
        if not self._needs.averages_draws:
            return box.predicting({*box.kinds, *derived})
        if any(measure.predict_type in derived for measure in self.setup.measures):
            raise InputError(f"This method averages predictions, but {box.model.not_derivable}.")
        box.baseline = box.baseline | own
        return box

    @cached_property
    def truth(self) -> Truth:
        """The test rows' targets."""
        truth = self.model.as_predicted(self.setup.task.ground_truth(self.test_rows))
        return truth.against(lambda: self.evaluator.baseline)

    @cached_property
    def baseline(self) -> Output:
        """The predictions for the test rows as they are."""
        evaluator = self.evaluator
        with self.explaining("Predicting the test rows"):
            output = evaluator.baseline
        self.model.check_baseline(output, self.truth)
        if not self.features:
            return self.best_constants(output)
        return self.model.completion(output) if self._needs.averages_draws else output

    def best_constants(self, output: Output) -> Output:
        """Return the featureless learner's output with each measure's best constant, if needed."""
        if not self._needs.like_for_like:
            return output
        training = self.model.as_predicted(self.setup.task.ground_truth(self.train_rows))
        return with_best_constants(output, self.setup.measures, training)

    def average(self, output: Output) -> Output:
        """Return each row's mean prediction over the repeats, as one repeat."""
        baseline = self.model.averageable(self.baseline)
        # As a mean of changes, so that a row that no draw changes keeps its prediction exactly.
        changes = self.model.averageable(output) - baseline
        return self.model.from_averages(baseline + changes.mean(axis=0))

    @cached_property
    def all_rows(self) -> RowBlock:
        """The test rows as one block."""
        return RowBlock(self.truth, self.baseline)

    def row_blocks(self, most_rows: int = MOST_ROWS) -> list[RowBlock]:
        """Split a large test set at random, so that rows can be shuffled within their block."""
        if (n := len(self.test_rows)) <= most_rows or self.evaluator.reads_neighbours:
            return [self.all_rows]
        shuffled = stream(self.setup.seed, "row blocks", self.iteration).permutation(n)
        blocks, start = [], 0
        for number, rows in enumerate(np.array_split(shuffled, -(-n // most_rows))):
            blocks.append(RowBlock(self.truth, self.baseline, np.sort(rows), number, start))
            start += len(rows)
        return blocks

    def score(self, measure: Measure, output: Output) -> Array:
        """Return the score of each repeat, taking a few at a time so as to need little memory."""
        step = max(1, _SCORED_AT_ONCE // len(self.test_rows))
        if output.n_repeats <= step:
            return measure.scores(self.truth, output)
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
