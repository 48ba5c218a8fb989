"""The estimators of rpart, ranger and ctree: trees that have been grown, ready to predict."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.kernels.nodes import Ensemble, Trees


class TreeModel(BaseEstimator):  # type: ignore[misc]
    """Averages the leaves of some trees.

    Attributes
    ----------
    ensemble_ : Ensemble
        The trees.
    description_ : object
        What `print` shows.
    gains_ : ndarray of shape (n_features,)
        For rpart and ranger, each feature's decrease in impurity.
    importance_ : ndarray of shape (n_features,)
        What `Learner.importance` gives, if anything.
    bags_ : ndarray
        For ranger, as in `Forest`.
    """

    ensemble_: Ensemble
    description_: object

    @staticmethod
    def of(trees: Trees, classes: Array | None, **attributes: Any) -> "TreeModel":
        """Return a regressor, or a classifier whose outputs are for some classes."""
        model = TreeModelRegressor() if classes is None else TreeModelClassifier()
        link = "identity" if classes is None else "shares"
        attributes |= {"ensemble_": Ensemble(trees, link, len(trees.roots)), "classes_": classes}
        for name, value in attributes.items():
            if value is not None:
                setattr(model, name, value)
        return model

    def fit(self, X: Any, y: Any) -> Self:
        """Refuse: the settings are the learner's."""
        raise InputError("A learner's `model` cannot be fitted again. Pass the learner itself.")

    def _mean(self, X: Array) -> Array:
        from xplainfi.kernels.replace import predict

        return np.asarray(predict(self.ensemble_.trees, np.asarray(X)).T / self.ensemble_.divisor)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the decrease in impurity."""
        return np.asarray(self.gains_ / (self.gains_.sum() or 1))

    def __str__(self) -> str:
        return str(self.description_)


class TreeModelRegressor(RegressorMixin, TreeModel):  # type: ignore[misc]
    """A `TreeModel` for numbers."""

    def predict(self, X: Array) -> Array:
        """Return the mean over the trees."""
        return self._mean(X)[:, 0]


class TreeModelClassifier(ClassifierMixin, TreeModel):  # type: ignore[misc]
    """A `TreeModel` for classes."""

    def predict_proba(self, X: Array) -> Array:
        """Return the mean of the leaves' class shares, or the shares of the votes."""
        return self._mean(X)

    def predict(self, X: Array) -> Array:
        """Return the most probable class; of several, the first."""
        return np.asarray(self.classes_[self._mean(X).argmax(axis=1)])
