"""Fitting a flexible model on folds, so that its errors are measured on rows it has not seen."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.core.task_types.classification import as_task_classif
from xplainfi.core.task_types.regression import as_task_regr
from xplainfi.forests.boosting import NO_CUT, Booster, LogLoss, SquaredError, boost
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import Problem
from xplainfi.samplers.residual.smoother import Smoother
from xplainfi.samplers.residual.terms import LevelEffect, Linear, Term

#: Folds are fitted until this many rows have been held out.
_ENOUGH_HELD_OUT = 2000
_FEWEST_FOR_BOOSTING = 60
_CELLS_AT_ONCE = 2**22


def _held_out_spans(problem: Problem) -> list[slice]:
    """Return the rows that each fit holds out: pairs of folds, from the first row on."""
    spans, n = problem.spans, len(problem.y)
    starts = [span.start for span in spans[:: 2 if len(spans) > 3 else 1]]
    merged = map(slice, starts, [*starts[1:], n])
    return [span for span in merged if span.start < _ENOUGH_HELD_OUT] if len(starts) > 1 else []


@frozen(eq=False)
class Boosted:
    """Boosting on top of a smoother. Its columns are the inputs, then the smoother's outputs.

    Attributes
    ----------
    by_fold : list of Booster
        The fits; their mean predicts.
    low, high : ndarray of shape (n_outputs, 1)
        The range of the smoother's outputs that is cut into bins.
    merits : ndarray
        As in `boost`.
    held_out : ndarray of shape (n_scores, n_held_out)
        The scores, with their offset, of the first rows.
    """

    by_fold: Sequence[Booster]
    low: Array
    high: Array
    merits: Array
    held_out: Array

    @classmethod
    def fit(
        cls,
        problem: Problem,
        smoother: Smoother,
        loss: Callable[[Array, int], SquaredError | LogLoss],
        Y: Array,
        offset: Array,
        like: "Boosted | None" = None,
    ) -> "Boosted | None":
        """Boost from an offset, unless the first fold gains nothing.

        With `like`, a fit with more conditioning columns, its splits on the others come first.
        """
        rows, n = problem.rows, len(problem.y)
        if n < _FEWEST_FOR_BOOSTING or not len(problem.usable):
            return None
        ordered = np.sort(smoother.fitted, axis=1)
        low, high = ordered[:, n // 200, None], ordered[:, -1 - n // 200, None]
        bins = np.vstack([rows.matrix("bins"), _binned(smoother.fitted, low, high)])
        n_bins = np.append(rows.inputs.n_bins, [NO_CUT] * len(low))
        allowed = np.append(problem.given[rows.inputs.owners], [True] * len(low))
        merits = np.where(allowed, np.inf if like is None else like.merits, -np.inf)
        rng, boosters, held_out = np.random.default_rng(problem.seed), [], []
        for fold, span in enumerate(_held_out_spans(problem)):
            planned = None if like is None else like.by_fold[fold].trees.copy()
            if planned is not None:
                planned[~allowed[planned[..., 0]]] = 0, NO_CUT
            own_bins, own_y, start = (
                np.roll(each, -span.stop, axis=1) for each in (bins, Y, offset)
            )
            own_loss = loss(own_y, n - (span.stop - span.start))
            booster, scores = boost(own_bins, n_bins, own_loss, start, merits, rng, planned)
            if not fold and len(booster.trees) < 2:
                return None
            boosters.append(booster)
            held_out.append(scores)
        return cls(boosters, low, high, merits, np.hstack(held_out)) if boosters else None

    @property
    def columns(self) -> Array:
        """The columns that it splits on."""
        splits = np.concatenate([each.trees.reshape(-1, 2) for each in self.by_fold])
        return np.unique(splits[splits[:, 1] != NO_CUT, 0])

    def reads(self, rows: Rows) -> Array:
        """Return the positions of the task's columns that it splits on."""
        columns, owners = self.columns, rows.inputs.owners
        return np.asarray(owners[columns[columns < len(owners)]])

    def predict(self, rows: Rows, smooth: Array) -> Array:
        """Return what it adds to the offset, by score, repeat and row."""
        columns, n_inputs = self.columns, len(rows.inputs.owners)
        own = rows.take("bins", columns[columns < n_inputs])
        extra = _binned(smooth, self.low[..., None], self.high[..., None])
        shape = np.broadcast_shapes(own.shape[1:], extra.shape[1:])
        bins = np.zeros((len(columns) + 1, *shape), dtype=np.uint8)
        bins[: len(own)], bins[len(own) : -1] = own, extra[columns[len(own) :] - n_inputs]
        mean = Booster.mean(self.by_fold)
        mean.trees[..., 0] = np.searchsorted(columns, mean.trees[..., 0])
        return mean.predict(bins.reshape(len(bins), -1)).reshape(-1, *shape)


def _binned(values: Array, low: Array, high: Array) -> Array:
    scaled = (values - low) * ((NO_CUT - 1) / np.maximum(high - low, 1e-9))
    return np.asarray(scaled.clip(0, NO_CUT - 1, out=scaled).astype(np.uint8))


@frozen(eq=False)
class Learned:
    """A user's learner, trained on folds. It gets the inputs, and the effects of many levels.

    Attributes
    ----------
    learners : list of Learner
        The fits; their mean predicts.
    terms : list of Term
        Their columns.
    held_out : ndarray of shape (n_outputs, n_held_out)
        The numbers, or the probabilities of the classes, for the first rows.
    """

    learners: Sequence[Learner]
    terms: Sequence[Term]
    held_out: Array

    @classmethod
    def fit(cls, problem: Problem, Y: Array) -> "Learned | None":
        """Train on one row of numbers, or on the indicators of several classes."""
        inputs, spans, centred = (
            problem.rows.inputs,
            _held_out_spans(problem),
            Y - Y.mean(1)[:, None],
        )
        many = np.flatnonzero(inputs.n_other_levels * problem.given[inputs.repeating_at])
        names = [name for j in many if inputs.columns[name := inputs.repeating[j]].nominal]
        terms = [Linear(problem.usable), *(LevelEffect.of(problem, n, centred) for n in names)]
        Z = np.concatenate([term.training_basis(problem, "values") for term in terms]).T
        if problem.learner is None or not spans or not Z.size:
            return None
        task = as_task_classif(Z, Y.argmax(axis=0)) if len(Y) > 1 else as_task_regr(Z, Y[0])
        if len(np.unique(problem.units)) < len(Z):
            task.cbind({"unit": problem.units}).set_col_roles("unit", "group")
        trains = (np.delete(np.arange(len(Z)), span) for span in spans)
        fits = [problem.learner.fitted(task, train, problem.seed) for train in trains]
        held_out = [_predict(fit, Z[span], len(Y)) for fit, span in zip(fits, spans, strict=True)]
        return cls(fits, terms, np.hstack(held_out))

    def predict(self, rows: Rows) -> Array:
        """Return the predictions by output, repeat and row."""
        found, k = [], len(self.held_out)
        for some in rows.by_repeats(_CELLS_AT_ONCE // max(1, len(self.terms[0].sources))):
            parts = [column for term in self.terms for column in term.basis(some, "values")]
            Z = np.array(np.broadcast_arrays(*parts))
            total = sum(_predict(fit, Z.reshape(len(Z), -1).T, k) for fit in self.learners)
            found.append(np.reshape(total, (k, *Z.shape[1:])) / len(self.learners))
        return np.concatenate(found, axis=1)


def _predict(learner: Learner, Z: Array, n_outputs: int) -> Array:
    predicted = learner.predict_newdata(Z)
    if n_outputs == 1:
        return np.asarray(predicted.response[None])
    return np.asarray(
        pd.DataFrame(predicted.prob).reindex(columns=range(n_outputs), fill_value=0.0)
    ).T
