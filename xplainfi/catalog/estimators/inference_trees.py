"""The learners ctree, cit and cif."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from xplainfi.base.columns import Codec
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.forests import conditional_inference as estimators
from xplainfi.forests.ctree import CTree
from xplainfi.kernels.nodes import Ensemble


class CTreeModel(BaseEstimator):  # type: ignore[misc]
    """Predicts the mean or the class shares of a `CTree`'s leaves, and prints as that tree."""

    def __init__(self, tree: CTree) -> None:
        self.tree = tree

    def fit(self, X: Array, fit: Fit) -> Self:
        """Grow the tree."""
        data, codec = fit.data, Codec("numeric", float)
        if data.labels is not None:
            self.classes_, codec = np.unique(data.y), Codec("factor", object, data.labels)
        inputs = dict(zip(data.features, fit.encoder.codecs_, strict=True))
        weights = np.ones(len(X)) if data.weights is None else data.weights
        self.tree.grow(X, data.codes[:, None], weights, inputs, {data.task.target_names[0]: codec})
        self.ensemble_ = Ensemble(self.tree.trees_, "shares" if fit.classifies else "identity")
        return self

    def predict_proba(self, X: Array) -> Array:
        """Return the values of each row's leaf."""
        from xplainfi.kernels.replace import predict

        return predict(self.ensemble_.trees, X).T

    def predict(self, X: Array) -> Array:
        """Return the mean, or the most frequent class."""
        values = self.predict_proba(X)
        return self.classes_[values.argmax(axis=1)] if hasattr(self, "classes_") else values[:, 0]

    def __str__(self) -> str:
        return str(self.tree)


def ctree(fit: Fit, **values: Any) -> Any:
    """Grow partykit's tree."""
    return CTreeModel(CTree(**values, random_state=fit.data.seed)).fit(fit.X, fit)


def permutation_trees(fit: Fit, **values: Any) -> Any:
    """Grow a permutation-test tree or, given `n_estimators`, a forest."""
    size = "Forest" if "n_estimators" in values else "Tree"
    kind = getattr(
        estimators, f"ConditionalInference{size}{'Classifier' if fit.classifies else 'Regressor'}"
    )
    return kind(**values, random_state=fit.data.seed).fit(fit.X, fit.data.y)
