"""Predicting with the sampler's boosted trees, which a chain of draws does for very many rows."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
from attrs import frozen

from xplainfi.adapters.sklearn_trees import read_hist_gradient_boosting
from xplainfi.base.links import apply_link
from xplainfi.base.types import Array

#: From this many rows on, the tree kernel is up to ten times as fast as the model.
_MANY_ROWS = 8192
#: Only a job with this many cells in one call is worth waiting for the kernel to compile.
_CELLS_WORTH_LOADING = 2**19
_PROBE_ROWS = 64


@frozen(eq=False)
class Boosted:
    """Histogram boosting as a `Predictor`, with a column for every class."""

    model: Any
    n_classes: int

    def __call__(self, Z: Array) -> Array:
        """Return the predictions by row and output."""
        at_hand = "xplainfi.kernels.marginalise" in sys.modules or Z.size >= _CELLS_WORTH_LOADING
        predicted = self._by_kernel(Z) if at_hand and len(Z) >= _MANY_ROWS else self._by_model(Z)
        if not self.n_classes:
            return predicted
        prob = np.zeros((len(Z), self.n_classes))
        prob[:, self.model.classes_] = predicted[:, : len(self.model.classes_)]
        return prob

    def _by_model(self, Z: Array) -> Array:
        model = self.model
        return np.asarray(model.predict_proba(Z) if self.n_classes else model.predict(Z)[:, None])

    def _by_kernel(self, Z: Array) -> Array:
        from xplainfi.kernels.marginalise import predict_shallow

        # Reading the trees relies on scikit-learn's internals, so the model has the last word.
        with suppress(AttributeError, KeyError, ValueError):
            ensemble = read_hist_gradient_boosting(self.model)
            predicted = apply_link(predict_shallow(ensemble.trees, Z), ensemble.link).T
            if np.allclose(predicted[:_PROBE_ROWS], self._by_model(Z[:_PROBE_ROWS]), 1e-9, 1e-12):
                return predicted
        return self._by_model(Z)
