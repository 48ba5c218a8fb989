"""Fitting a flexible model on folds, so that its errors are measured on rows it has not seen."""

from collections.abc import Callable, Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.learner import Learner
from xplainfi.core.task_types.classification import as_task_classif
from xplainfi.core.task_types.regression import as_task_regr
from xplainfi.samplers.residual.boosted import Boosted

#: Folds are fitted until this many rows have been held out.
_ENOUGH_HELD_OUT = 2000
_MOST_FOLDS = 4
_FEWEST_FOR_BOOSTING = 100
#: A fitted model, as a function from inputs to predictions by row and output.
Predictor = Callable[[Array], Array]


@frozen(eq=False)
class CrossFit:
    """Models from some folds.

    Attributes
    ----------
    models : list of callable
        Each predicts by row and output.
    rows : ndarray
        The rows that one of them held out.
    held_out : ndarray of shape (len(rows), n_outputs)
        Its predictions for them.
    """

    models: Sequence[Predictor]
    rows: Array
    held_out: Array

    def predict(self, Z: Array) -> Array:
        """Return the mean of the models."""
        return np.asarray(sum(model(Z) for model in self.models) / len(self.models))


def cross_fit(
    fit: Callable[[Array, Array], Predictor],
    Z: Array,
    folds: Array,
    worth_it: Callable[[Array, Array], bool] | None = None,
) -> CrossFit | None:
    """Call ``fit(train, test)`` on folds; give up if the first is not worth it."""
    models, rows, held_out = [], list[Array](), []
    merged = folds * _MOST_FOLDS // (folds.max() + 1)
    for fold in np.unique(merged) if folds.any() else ():
        train, test = np.flatnonzero(merged != fold), np.flatnonzero(merged == fold)
        models.append(fit(train, test))
        rows.append(test)
        held_out.append(models[-1](Z[test]))
        if len(models) == 1 and worth_it is not None and not worth_it(test, held_out[0]):
            return None
        if sum(map(len, rows)) >= _ENOUGH_HELD_OUT:
            break
    return CrossFit(models, np.concatenate(rows), np.concatenate(held_out)) if models else None


def clearly_lower(losses: Array, other: Array) -> bool:
    """Say whether row-wise losses are below others by more than two standard errors."""
    gain = other - losses
    return bool(gain.mean() > 2 * gain.std() / np.sqrt(len(gain)))


@frozen(eq=False)
class _Trained:
    """A user's learner as a `Predictor`, with a column for every class."""

    learner: Learner
    n_classes: int

    def __call__(self, Z: Array) -> Array:
        predicted = self.learner.predict_newdata(Z)
        if predicted.prob is None:
            return predicted.response[:, None]
        return np.asarray(predicted.prob[list(range(self.n_classes))])


def boost(
    Z: Array,
    y: Array,
    n_classes: int,
    folds: Array,
    worth_it: Callable[[Array, Array], bool],
    seed: int,
) -> CrossFit | None:
    """Cross-fit gradient boosting, if there are enough rows and its first fold is worth it."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    def fit(train: Array, test: Array) -> Predictor:
        kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
        model = kind(
            learning_rate=0.25,
            max_iter=100,
            max_leaf_nodes=16,
            min_samples_leaf=10,
            l2_regularization=1.0,
            early_stopping=True,
            n_iter_no_change=5,
            tol=1e-4,
            random_state=seed,
        )
        known = test[np.isin(y[test], y[train])] if n_classes else test
        return Boosted(model.fit(Z[train], y[train], X_val=Z[known], y_val=y[known]), n_classes)

    enough = len(y) >= _FEWEST_FOR_BOOSTING and Z.shape[1]
    # Every fold needs two classes to train on and one to stop on.
    if enough and n_classes:
        enough = np.sort(np.bincount(y))[-2] >= 20
    return cross_fit(fit, Z, folds, worth_it) if enough else None


def fit_learner(
    learner: Learner, Z: Array, y: Array, n_classes: int, folds: Array, units: Array, seed: int
) -> CrossFit | None:
    """Cross-fit a user's learner."""
    task = (as_task_classif if n_classes else as_task_regr)(Z, y)
    if units.max() + 1 < len(units):
        task.cbind({"unit": units}).set_col_roles("unit", "group")
    return cross_fit(
        lambda train, _: _Trained(learner.fitted(task, train, seed), n_classes), Z, folds
    )
