"""The evaluator for tree ensembles, which runs the walks of `xplainfi.kernels`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np

from xplainfi.adapters.booster_trees import read_lightgbm, read_xgboost
from xplainfi.adapters.sklearn_trees import (
    read_forest,
    read_gradient_boosting,
    read_hist_gradient_boosting,
)
from xplainfi.base.classes import class_key
from xplainfi.base.types import Array
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.design import Design, transform
from xplainfi.engine.evaluators.evaluator import evaluators
from xplainfi.engine.evaluators.fast import FastEvaluator, last_step
from xplainfi.kernels.nodes import Ensemble

_MOST_CELLS = 2**22
#: The model itself walks about this many (row, tree) pairs while the kernels load.
_WALKS_WORTH_LOADING = 1e7
_own = attrgetter("ensemble_")


def _family(reader: Callable[..., Ensemble], *names: str) -> dict[str, Callable[..., Ensemble]]:
    return {name + kind: reader for name in names for kind in ("Regressor", "Classifier")}


READERS: dict[str, Callable[..., Ensemble]] = {
    **_family(read_forest, "sklearn.DecisionTree", "sklearn.ExtraTree", "sklearn.ExtraTrees"),
    **_family(read_forest, "sklearn.RandomForest"),
    **_family(read_gradient_boosting, "sklearn.GradientBoosting"),
    **_family(read_hist_gradient_boosting, "sklearn.HistGradientBoosting"),
    **_family(read_xgboost, "xgboost.XGB", "xgboost.XGBRF"),
    **_family(read_lightgbm, "lightgbm.LGBM"),
    **_family(_own, "xplainfi.ConditionalInferenceTree", "xplainfi.ConditionalInferenceForest"),
    **_family(_own, "xplainfi.TreeModel"),
    "xgboost.Booster": read_xgboost,
    "lightgbm.Booster": read_lightgbm,
}


class TreeEvaluator(FastEvaluator):
    """Evaluates an `Ensemble`.

    The kernels hold draws and sets of draws as the bits of one word, and reference rows in two.
    """

    name = "tree ensemble"
    max_draws, max_sets, max_references = 64, 16, 128

    def __init__(self, black_box: BlackBox, n_predictions: float | None = None) -> None:
        steps, last = last_step(black_box, READERS)
        if (reader := READERS[class_key(last)]) is read_lightgbm:
            ensemble = reader(
                last, transform(black_box.model, steps, black_box.table.frame.iloc[:1].copy())
            )
        else:
            ensemble = reader(last)
        n_trees = len(ensemble.trees.roots)
        small = n_predictions is not None and n_predictions * n_trees < _WALKS_WORTH_LOADING
        if small and reader is not _own:  # Our own trees predict with the kernels in any case.
            raise NotImplementedError("the job is too small to be worth loading the kernels")
        design = Design(black_box, steps, ensemble.input_format)
        single = ensemble.trees.values.dtype == np.float32
        super().__init__(black_box, design, ensemble.link, 1e-5 if single else 1e-10)
        self.ensemble = ensemble

    def sets_per_call(self, cells_per_set: int) -> int:
        """Return how many sets of draws `replace` should get: many, as they share paths."""
        cells = cells_per_set * len(self.ensemble.trees.base)
        return min(max(1, _MOST_CELLS // cells), self.max_sets)

    @cached_property
    def _linked(self) -> bool:
        """Also true if the model's own rounding, which only single predictions repeat, matters."""
        raw, trees = self.raw_baseline, self.ensemble.trees
        rounding = np.spacing(np.abs(raw).max()) * np.sqrt(len(trees.roots))
        return super()._linked or bool(rounding > 1e-4 * raw.std(dtype=float) > 0)

    @cached_property
    def _used(self) -> Array:
        return np.bincount(self.ensemble.trees.split_columns, minlength=len(self.design.owners)) > 0

    def _scaled(self, raw: Array) -> Array:
        if self.ensemble.divisor != 1:
            raw /= self.ensemble.divisor
        return raw

    def _raw(self, X: Array) -> Array:
        from xplainfi.kernels.replace import predict

        return self._scaled(predict(self.ensemble.trees, X))

    def _raw_replaced(
        self, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
    ) -> Sequence[Array]:
        from xplainfi.kernels.replace import replace

        return list(
            self._scaled(replace(self.ensemble.trees, self.design.X, columns, pools, index))
        )

    def _raw_pairs(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        return self._marginalise(X, reference, absent, paired, by_reference=True)

    def _raw_totals(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        return self._marginalise(X, reference, absent, paired, by_reference=False)

    def _marginalise(
        self, X: Array, reference: Array, absent: Array, paired: bool, by_reference: bool
    ) -> Array:
        from xplainfi.kernels.marginalise import marginalise

        raw = marginalise(self.ensemble.trees, X, reference, absent, by_reference, paired)
        if paired:
            raw = raw[np.arange(len(X)), :, np.arange(len(X)), None]
        return self._scaled(raw.swapaxes(0, 1))


evaluators.add(TreeEvaluator.name, TreeEvaluator)
