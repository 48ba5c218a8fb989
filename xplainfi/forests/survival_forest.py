"""Random survival forests: the mean of the leaves' Nelson-Aalen cumulative hazards."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from xplainfi.base.errors import InputError
from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.survival import Steps
from xplainfi.base.threads import count_threads, in_threads
from xplainfi.base.types import Array
from xplainfi.forests.cart.forest import Sampling
from xplainfi.forests.cart.splits import Limits
from xplainfi.forests.logrank import Grown, Sample, grow_tree
from xplainfi.kernels.nodes import Ensemble, Trees, build_trees
from xplainfi.kernels.replace import predict

_CELLS_AT_ONCE = 2**22


class SurvivalForest(BaseEstimator):  # type: ignore[misc]
    """Grown trees. The risk is the cumulative hazard, summed over the times of the events.

    Attributes
    ----------
    times_ : ndarray
        The distinct times of the events.
    jumps_ : sparse array of shape (n_nodes, n_times)
        By how much each leaf's cumulative hazard rises at these.
    sizes_, fields_ : ndarray and dict
        The nodes, as `build_trees` takes them.
    bags_ : ndarray
        As in `Forest`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Refuse: the settings are the learner's."""
        raise InputError("A learner's `model` cannot be fitted again. Pass the learner itself.")

    def grow(
        self,
        X: Array,
        y: Array,
        limits: Limits,
        sampling: Sampling,
        n_trees: int,
        seed: int,
        n_threads: int | None,
    ) -> Self:
        """Grow the trees, on records of "event" and "time". They do not depend on the threads."""
        order = np.argsort(y["time"], kind="stable")
        time, event = y["time"][order], y["event"][order]
        columns, step = np.ascontiguousarray(X[order].T), np.searchsorted(time, time)
        self.times_ = np.unique(time[event])

        def tree(number: int) -> tuple[Any, ...]:
            rng, n = stream(seed, "trees", number), len(time)
            counts = sampling.draw(1, rng)[0]
            sample = Sample(columns, step, event, counts[order].astype(float))
            grown = Grown(
                np.zeros(2 * n, np.intp),
                np.zeros(2 * n),
                np.full(2 * n, -1),
                np.zeros(n),
                np.zeros(n, np.intp),
            )
            counter = np.array([draw_seed(rng) << 32], dtype=np.uint64)
            size = grow_tree(sample, np.flatnonzero(sample.counts), limits, counter, grown)
            at = np.flatnonzero(grown.jumps)
            entries = grown.jumps[at], grown.leaf[at], np.searchsorted(self.times_, time[at])
            return *(each[:size].copy() for each in grown[:3]), *entries, np.packbits(counts > 0)

        found = in_threads(tree, range(n_trees), n_threads or count_threads(300 * n_trees * len(y)))
        features, thresholds, lefts, jumps, leaves, places, bags = zip(*found, strict=True)
        self.sizes_, self.bags_, left = list(map(len, lefts)), np.array(bags), np.hstack(lefts)
        self.fields_ = {
            "feature": np.hstack(features),
            "threshold": np.hstack(thresholds),
            "missing_left": np.ones(len(left), dtype=bool),
            "left": left,
            "right": left + 1,
        }
        nodes = np.hstack(
            [own + root for own, root in zip(leaves, np.cumsum([0, *self.sizes_]), strict=False)]
        )
        self.jumps_ = sparse.csr_array(
            (np.hstack(jumps), (nodes, np.hstack(places))), (len(left), len(self.times_))
        )
        return self

    def ensemble_at(self, times: Array) -> Ensemble:
        """Return the trees with the risk, and the cumulative hazards at some times, as outputs."""
        counted = np.column_stack(
            [np.arange(len(self.times_), 0, -1), self.times_[:, None] <= times]
        )
        trees = build_trees(
            self.sizes_, self.fields_, self.jumps_ @ counted, np.zeros(counted.shape[1])
        )
        return Ensemble(trees, "hazards" if len(times) else "identity", len(self.sizes_))

    @cached_property
    def _risks(self) -> Trees:
        return self.ensemble_at(np.zeros(0)).trees

    @cached_property
    def _leaves(self) -> Trees:
        """The trees with an output each, which is the number of the leaf."""
        numbers, each = np.arange(sum(self.sizes_), dtype=float), np.arange(len(self.sizes_))
        return build_trees(self.sizes_, self.fields_, numbers, 0 * each, each)

    def predict(self, X: Array) -> Array:
        """Return the risks."""
        return np.asarray(predict(self._risks, np.asarray(X))[0] / len(self.sizes_))

    def survival_at(self, X: Array, times: Array) -> Array:
        """Return exp(-cumulative hazard), by row and time."""
        n_trees, curves = len(self.sizes_), []
        step = max(1, _CELLS_AT_ONCE // max(n_trees, len(self.times_)))
        for start in range(0, len(X), step):
            leaves = predict(self._leaves, np.asarray(X)[start : start + step]).T.astype(np.intp)
            shares = sparse.csr_array(
                (
                    np.full(leaves.size, 1 / n_trees),
                    leaves.ravel(),
                    np.arange(len(leaves) + 1) * n_trees,
                ),
                (len(leaves), self.jumps_.shape[0]),
            )
            hazards = (shares @ self.jumps_).toarray().cumsum(axis=1)
            curves.append(np.exp(-Steps(self.times_, hazards, 0.0).at(times)))
        return np.concatenate(curves)

    def __str__(self) -> str:
        return f"{len(self.sizes_)} survival trees of {np.mean(self.sizes_):.1f} nodes on average"
