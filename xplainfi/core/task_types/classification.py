"""Classification: one class per row, predicted as a class, probabilities or decision values."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.checks import check_names
from xplainfi.base.columns import column_values, level_codes, observed_levels, sort_labels
from xplainfi.base.errors import InputError, ModelError, listing, unknown
from xplainfi.base.links import Link, apply_link
from xplainfi.base.types import Array, Name, Names
from xplainfi.core.as_task import with_target
from xplainfi.core.backend import Backend
from xplainfi.core.model import Model, check_finite
from xplainfi.core.prediction import Prediction
from xplainfi.core.registry import TASK_TYPES
from xplainfi.core.task import Task
from xplainfi.core.truth import Completion, Output, Truth

#: The decision value of a class that the model does not know.
_NEVER = -1e100
#: Averaged probabilities this close to 0, 1 or each other differ only by rounding.
_ROUNDING = 1e-13
#: Beyond so many classes, there must be two rows for each on average.
_FEW_CLASSES = 100


class PredictionClassif(Prediction):
    """The predictions of a classifier. See `Prediction` for the other methods.

    Examples
    --------
    >>> from xplainfi import lrn, tsk
    >>> task = tsk("iris")
    >>> int(lrn("classif.lda").train(task).predict(task).confusion.loc["versicolor", "virginica"])
    1
    """

    @property
    def prob(self) -> pd.DataFrame | None:
        """The probabilities, a column per class and indexed by row id; None if not predicted."""
        if "prob" not in self.output:
            return None
        return pd.DataFrame(self.output["prob"][0], self.row_ids, self.ground_truth.classes)

    @property
    def confusion(self) -> pd.DataFrame:
        """The counts of each predicted class (rows) and true class (columns)."""
        if not self._known:
            raise InputError("Only a classification with known classes has a confusion matrix.")
        classes, k = pd.Index(self.ground_truth.classes), self.ground_truth.n_classes
        cells = self.complete_output["response"][0] * k + self.ground_truth.values
        counts = np.bincount(cells, minlength=k * k).reshape(k, k)
        return pd.DataFrame(counts, classes.rename("response"), classes.rename("truth"))

    def set_threshold(self, threshold: float | Mapping[Any, float]) -> Self:
        """Derive the response anew from the probabilities.

        Parameters
        ----------
        threshold : float or dict of class to float
            For two classes, the probability from which the positive one is predicted. Otherwise
            the class with the largest probability divided by its threshold is predicted.
        """
        if "prob" not in self.output:
            raise InputError('A threshold needs probabilities; use predict_type="prob".')
        prob, classes = self.output["prob"], pd.Index(self.ground_truth.classes)
        if isinstance(threshold, Mapping):
            check_names("threshold", threshold, classes, "class")
            limits = np.array([threshold.get(label, np.nan) for label in classes], dtype=float)
        elif len(classes) == 2 and self.ground_truth.positive_chosen:
            limits = np.array([threshold, 1 - threshold], dtype=float)
        else:
            raise InputError(
                "One threshold needs two classes and a task with `positive=`. Set that, or pass a "
                "dict with a threshold per class."
            )
        if not ((limits >= 0) & (limits <= 1)).all():
            raise InputError("`threshold` must give every class a number from 0 to 1.")
        if isinstance(threshold, Mapping):
            response = (prob / np.maximum(limits, np.finfo(float).tiny)).argmax(axis=-1)
        else:
            response = (prob[..., 0] < threshold).astype(np.intp)
        self.output = self.output | Output(response)
        return self

    def to_frame(self) -> pd.DataFrame:
        """Return `row_ids`, `truth`, `response` and any ``prob.<class>`` columns."""
        prob = {} if self.prob is None else self.prob
        return super().to_frame().assign(**{f"prob.{k}": p.to_numpy() for k, p in prob.items()})


@frozen(eq=False)
class ClassTruth(Truth):
    """Positions among the `classes`."""

    task_type = "classif"
    prediction_class = PredictionClassif
    usual_loss = "classif.logloss"

    def default_measure(self, predicted: Collection[str]) -> str:
        """The Brier score or, without probabilities, the error rate."""
        if "prob" not in predicted:
            return "classif.ce"
        return "classif.bbrier" if self.n_classes == 2 else "classif.mbrier"

    def check_measure(self, id: str, properties: Collection[str]) -> None:
        """Raise an error if a measure needs two classes, or a positive one, and there are none."""
        if "twoclass" in properties and self.n_classes != 2:
            raise InputError(
                f"`measure` {id!r} needs two classes, but the task has {self.n_classes}. Use "
                "'classif.ce', 'classif.mbrier', 'classif.logloss' or 'classif.mauc_aunu'."
            )
        if "positive" in properties and self.n_classes == 2 and not self.positive_chosen:
            raise InputError(
                f"`measure` {id!r} depends on which class is positive. Pass `positive=` to "
                f"as_task_classif: {' or '.join(map(repr, self.labelled(np.arange(2)).tolist()))}."
            )

    def read(self, columns: pd.DataFrame) -> Self | None:
        """Return the classes in new data, unless some are missing or unknown."""
        codes = level_codes(column_values(columns.iloc[:, 0]), pd.Index(self.classes))
        if np.isnan(codes).any():
            return None
        return evolve(self, values=codes.astype(np.intp), weights=None)

    def for_fitting(self) -> tuple[pd.Index | None, Array]:
        """Return the classes that occur, sorted as in scikit-learn, and positions among these."""
        classes = pd.Index(self.classes)
        labels = sort_labels(classes[np.flatnonzero(np.bincount(self.values))])
        return labels, np.asarray(labels.get_indexer(classes)[self.values])

    @property
    def strata(self) -> Array:
        """The classes."""
        return self.values

    def featureless(self) -> Output:
        """The shares of the classes, and the largest."""
        shares = np.bincount(self.values, self.weights, self.n_classes) / self.weight
        prob = np.broadcast_to(shares, (1, len(self), len(shares)))
        return Output(np.full((1, len(self)), shares.argmax()), prob, decision=0 * prob)

    def columns(self) -> list[Truth]:
        """Return these targets, which are one column."""
        return [self]

    @property
    def width(self) -> int:
        """A probability per class."""
        return self.n_classes


@frozen(eq=False)
class DecisionRule:
    """How probabilities, or decision values, become a class. As a `Completion`, it adds that.

    Attributes
    ----------
    order : ndarray
        The positions of the model's classes. The largest value wins, and of equal ones the first.
    threshold : pair of int and float, or None
        Instead, one of two classes, by its place in `order`, wins from this probability on.
    """

    order: Array
    threshold: tuple[int, float] | None = None

    def decide(self, values: Array, rounding: float = 0.0) -> Array:
        """Return the class for values with the class last; those within `rounding` are equal."""
        own = values[..., self.order]
        if self.threshold is not None:
            place, least = self.threshold
            return np.asarray(self.order[np.where(own[..., place] >= least, place, 1 - place)])
        if rounding:
            own = own >= own.max(axis=-1, keepdims=True) - rounding
        return np.asarray(self.order[own.argmax(axis=-1)])

    def __call__(self, output: Output) -> Output:
        """Add the "response", unless it is there."""
        if "response" in output:
            return output
        return output | Output(self.decide(output[output.kinds[0]]))


@frozen(eq=False)
class ClassificationModel(Model):
    """Its outputs are "response", "prob" and "decision"; see `Model` for the other attributes.

    Attributes
    ----------
    labels : Index
        The label of each of its classes, in the order of its probability columns.
    classes : Index
        The order of the classes in the output; it may list more than `labels`.
    least_z : float or None
        If `labels` rests on a convention rather than on what the estimator says, the test rows
        check it: no two classes may be told apart with a z-score below this.
    threshold : pair of int and float, or None
        One of two `labels`, by position, and the probability from which it is predicted.
    """

    labels: pd.Index = field(factory=lambda: pd.Index([]))
    classes: pd.Index = field(factory=lambda: pd.Index([]))
    least_z: float | None = None
    threshold: tuple[int, float] | None = None

    averaged_kind = "prob"
    not_derivable = (
        "the model does not predict its most probable class, and its threshold is unknown. Use a "
        "measure of probabilities such as 'classif.logloss', or state the threshold with "
        "FixedThresholdClassifier"
    )

    @property
    def width(self) -> int:
        """One per class."""
        return len(self.classes)

    def for_targets(self, truth: Truth) -> Self:
        """Put the task's classes first, and then those that only the model knows."""
        known = list(pd.Index(truth.classes))
        return evolve(self, classes=pd.Index(known + [k for k in self.labels if k not in known]))

    def as_predicted(self, truth: Truth) -> Truth:
        """Add the classes that only the model knows."""
        return evolve(truth, classes=self.classes)

    @cached_property
    def _positions(self) -> Array:
        """Where each of the estimator's classes stands in the output."""
        classes = list(self.classes)
        return np.array([classes.index(label) for label in self.labels])

    @cached_property
    def _rule(self) -> DecisionRule:
        return DecisionRule(self._positions, self.threshold)

    @property
    def completion(self) -> Completion:
        """How its probabilities become a class, as far as its library says."""
        return self._rule

    def derived_kinds(self, kinds: Collection[str]) -> set[str]:
        """The classes, unless they are predicted or known to follow the rule."""
        return set() if "response" in kinds or self.completion_is_exact else {"response"}

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return some kinds of output for some rows, as one repeat."""
        n, n_labels = len(frame), len(self.labels)
        wanted = [kind for kind in ("prob", "decision", "response") if kind in kinds]
        found: dict[str, Array] = {}
        for kind in wanted:
            # A model may change its input, so only the last call gets the frame itself.
            rows = frame if kind == wanted[-1] or self.completion_is_exact else frame.copy()
            if kind == "prob":
                own = self.call("predict_proba", rows, (n, n_labels), float)
                found[kind] = self._arrange(own.T[:, None])
            elif kind == "decision":
                shape = (n,) if n_labels == 2 else (n, n_labels)
                own = self.call("decision_function", rows, shape, float)
                found[kind] = self._arrange_decisions(own.reshape(n, -1).T[:, None])
            elif self.completion_is_exact and "prob" in found:
                found[kind] = self._rule.decide(found["prob"])
            else:
                found[kind] = self._recode(self.call("predict", rows, (n,), None))[None]
        return Output(**found)

    def _arrange(self, own: Array, unknown: float = 0.0) -> Array:
        """Turn values by (own class, repeat, row) into those by (repeat, row, class)."""
        in_order = np.arange(len(self.classes))
        if np.array_equal(self._positions, in_order[::-1]):
            own = own[::-1]
        elif not np.array_equal(self._positions, in_order):
            arranged = np.full((len(in_order), *own.shape[1:]), unknown)
            arranged[self._positions] = own
            own = arranged
        return np.moveaxis(own, 0, -1)

    def _arrange_decisions(self, own: Array) -> Array:
        """Arrange decision values. Of two classes, the first has minus the second's."""
        return self._arrange(np.concatenate([-own, own]) if len(own) == 1 else own, _NEVER)

    def _recode(self, predicted: Array) -> Array:
        own = np.asarray(getattr(self.estimator, "classes_", self.labels))
        positions = np.full(len(predicted), -1)
        for label, position in zip(own, self._positions, strict=True):
            positions[predicted == label] = position
        if (positions < 0).any():
            raise ModelError(
                f"The model predicted {predicted[positions < 0].tolist()[0]!r}, which is not one "
                f"of the classes {listing(own.tolist())}. It must return the task's labels."
            )
        return positions

    def takes_link(self, link: str) -> bool:
        """Only these two give probabilities."""
        return link in ("logit", "shares")

    def from_raw(
        self,
        raw: Array,
        link: Link,
        kinds: Collection[str],
        tolerance: float,
        ask: Callable[[tuple[Array, ...]], Output],
    ) -> Output:
        """The raw outputs are the decision values, and the largest gives the class."""
        check_finite(raw)
        found = {}
        if "prob" in kinds:
            found["prob"] = self._arrange(apply_link(raw, link).astype(float, copy=False))
        if "decision" in kinds:
            found["decision"] = self._arrange_decisions(raw.astype(float, copy=False))
        if "response" in kinds:
            winner, best, runner_up = _two_largest(raw)
            found["response"] = self._positions[winner]
            # Shares are summed exactly as the model sums them, so their ties are the model's own.
            if link != "shares":
                close = np.nonzero(best - runner_up < tolerance * (1 + np.abs(best)))
                if len(close[0]):
                    found["response"][close] = ask(close)["response"][0]
        return Output(**found)

    def averageable(self, output: Output) -> Array:
        """The probabilities."""
        return output["prob"]

    def averageable_from_link(self, linked: Array) -> Array:
        """The probabilities, in the order of the classes."""
        return self._arrange(linked)

    def from_averages(self, means: Array) -> Output:
        """Return mean probabilities, cleaned of rounding, with the classes that they give."""
        prob = np.where(means < _ROUNDING, 0, np.where(means > 1 - _ROUNDING, 1, means))
        return Output(self._rule.decide(prob, _ROUNDING), prob)

    def check_baseline(self, baseline: Output, truth: Truth) -> None:
        """Refuse probabilities that belong to other classes than a convention says.

        For each two classes, the difference of their probabilities should be larger in the rows of
        the first than in those of the second. The z-score is that of the two means.
        """
        if self.least_z is None:
            return
        values = baseline[baseline.kinds[-1]][0]
        if values.ndim == 1:
            values = np.eye(truth.n_classes)[values]
        for j, k in combinations(np.unique(truth.values), 2):
            rows = np.flatnonzero((truth.values == j) | (truth.values == k))
            lead, is_first = values[rows, j] - values[rows, k], truth.values[rows] == j
            gap = lead[is_first].mean() - lead[~is_first].mean()
            error = lead.std() * np.sqrt(1 / is_first.sum() + 1 / (~is_first).sum())
            if gap < self.least_z * error - 1e-12:
                first, second = truth.labelled(np.array([j, k])).tolist()
                raise InputError(
                    "`learner` does not say which class each probability is for, and read by "
                    f"convention it has {first!r} and {second!r} the wrong way round. One column "
                    "must be for the task's `positive=`, and several for the classes in sorted "
                    "order. Set `positive=`, or pass a function that returns a frame with the "
                    "classes as columns."
                )


def _two_largest(raw: Array) -> tuple[Array, Array, Array]:
    """Return the first class with the largest raw output, that output, and the next largest.

    A single output is that of the second of two classes, and the first has 0.
    """
    best = raw[0] if len(raw) > 1 else np.zeros_like(raw[0])
    winner, runner_up = np.zeros(best.shape, dtype=np.intp), np.full_like(best, -np.inf)
    for k, other in enumerate(raw[1:] if len(raw) > 1 else raw, start=1):
        winner = np.maximum(winner, k * (other > best))
        runner_up = np.maximum(runner_up, np.minimum(best, other))
        best = np.maximum(best, other)
    return winner, best, runner_up


class TaskClassif(Task):
    """A task whose target is a class. See `Task` for the other parameters and the methods.

    Parameters
    ----------
    positive : class label, optional
        The positive one of two classes. By default the first level of a categorical target, and
        True or 1 for a boolean or 0/1 target. For other targets there is no default, and what
        depends on the choice asks for it.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import TaskClassif
    >>> frame = pd.DataFrame({"x": [1, 2], "y": ["no", "yes"]})
    >>> TaskClassif("toy", frame, "y", positive="yes").class_names
    ['yes', 'no']
    """

    task_type = "classif"
    model_class = ClassificationModel
    output_kinds = ("response", "prob", "decision")
    featureless_key = "classif.featureless"

    def __init__(
        self, id: str, backend: Any, target: Name, positive: Any = None, label: str | None = None
    ) -> None:
        super().__init__(id, backend, target, label)
        if positive is not None:
            self.positive = positive

    def _read_target(self, backend: Backend) -> Truth:
        target = self.target_names[0]
        values = backend[target]
        classes, chosen, stated = pd.Index(observed_levels(values).tolist()), True, False
        if (before := getattr(self, "_truth", None)) is not None:
            classes = before.classes.union(classes, sort=False)
            chosen, stated = before.positive_chosen, before.positive_stated
        elif isinstance(values.dtype, pd.CategoricalDtype):
            classes = classes if len(classes) > 1 else pd.Index(values.categories.tolist())
        elif classes.dtype.kind == "f" and (classes % 1 != 0).any():
            raise InputError(
                f"The target {target!r} holds fractions, which are not classes. Use as_task_regr, "
                'or convert it with .astype("category").'
            )
        elif list(classes) == [0, 1]:
            classes = classes[::-1]
        else:
            chosen = False
        if len(classes) > max(_FEW_CLASSES, len(values) / 2):
            raise InputError(
                f"The target {target!r} has {len(classes):,} distinct values in {len(values):,} "
                "rows, which are no classes to learn. Use as_task_regr for numbers, or check that "
                "it is not an id."
            )
        if len(classes) < 2:
            raise InputError(
                f"The target {target!r} has only the class {classes[0]!r}; a classification task "
                "needs at least two. Check the step that filtered the data."
            )
        return ClassTruth(
            level_codes(values, classes).astype(np.intp), classes, None, chosen, stated
        )

    @property
    def takes_offset(self) -> bool:
        """Whether it is clear to whose log odds an offset is added: the positive class's."""
        return self.n_classes == 2 and (self._truth.positive_stated or self.class_names == [1, 0])

    def offset_sign(self, labels: Any) -> float:
        """Return -1 for a model whose second class, of which it has the log odds, is negative."""
        return 1.0 if list(labels)[-1] == self.class_names[0] else -1.0

    def check_learner(self, id: str, properties: Collection[str]) -> None:
        """Raise an error if a learner is only for two classes, and there are more."""
        if self.n_classes > 2 and "multiclass" not in properties:
            raise InputError(
                f"`learner` {id!r} handles two classes, but the task has {self.n_classes}. "
                "Use one such as 'classif.multinom'."
            )

    def levels(self, cols: Names | None = None) -> dict[Name, list[Any]]:
        """Return the levels of each column that has any; the target's are the classes."""
        levels, target = super().levels(cols), self.target_names[0]
        return levels | {target: self.class_names} if target in self.data([], cols) else levels

    def _target_facts(self) -> dict[str, object]:
        return super()._target_facts() | {"Classes": listing(self.class_names)}

    @property
    def class_names(self) -> list[Any]:
        """The classes; of two, the positive one comes first."""
        return list(pd.Index(self.classes))

    @property
    def positive(self) -> Any:
        """The positive class, or None. Setting it moves it to the front of `class_names`."""
        return self.class_names[0] if self._has_positive() else None

    @positive.setter
    def positive(self, label: Any) -> None:
        names, truth = self.class_names, self._truth
        if len(names) != 2:
            raise InputError(f"`positive` needs two classes, not {len(names)}; leave it out.")
        if label not in names:
            raise InputError(f"In `positive`: {unknown('class', label, names)}")
        if label != names[0]:
            truth = evolve(truth, values=1 - truth.values, classes=pd.Index(names[::-1]))
        self._truth = evolve(truth, positive_chosen=True, positive_stated=True)

    @property
    def negative(self) -> Any:
        """The class that is not the positive one, or None."""
        return self.class_names[1] if self._has_positive() else None

    def _has_positive(self) -> bool:
        return self._truth.positive_chosen and self.n_classes == 2


def as_task_classif(
    x: Any, target: Any, id: str = "data", positive: Any = None, label: str | None = None
) -> TaskClassif:
    """Make a classification task.

    Parameters
    ----------
    x : DataFrame or ndarray
        As in `as_task_regr`.
    target : column label or array-like of shape (n_rows,)
        The target's name in `x`, or its values.
    id, label : str, optional
        A short and a longer name.
    positive : class label, optional
        The positive one of two classes; see `TaskClassif` for the default.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import as_task_classif
    >>> as_task_classif(pd.DataFrame({"x": [1, 2], "sick": [False, True]}), "sick").positive
    True
    """
    frame, name, container = with_target(x, target)
    task = TaskClassif(id, frame, name, positive, label)
    task.container = container
    return task


TASK_TYPES["classif"] = TaskClassif
