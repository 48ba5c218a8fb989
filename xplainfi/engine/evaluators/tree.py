"""The evaluator for tree ensembles, which runs the walks of `xplainfi.kernels`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from xplainfi.adapters.booster_trees import read_lightgbm, read_xgboost
from xplainfi.adapters.catboost_trees import read_catboost
from xplainfi.adapters.scikit_survival import read_survival_boosting, read_survival_forest
from xplainfi.adapters.sklearn_trees import (
    read_forest,
    read_gradient_boosting,
    read_hist_gradient_boosting,
)
from xplainfi.base.classes import class_key
from xplainfi.base.types import Array
from xplainfi.core.task_types.survival import SurvivalModel
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.design import Design, transform
from xplainfi.engine.evaluators.evaluator import evaluators
from xplainfi.engine.evaluators.fast import FastEvaluator, last_step
from xplainfi.kernels.nodes import Ensemble

_MOST_CELLS = 2**22
#: The model itself walks about this many (row, tree) pairs while the kernels load.
_WALKS_WORTH_LOADING = 1e7
#: Reads a model's last step, given the steps before it and the model with its rows.
Reader = Callable[[Any, list[Any], BlackBox], Ensemble]


def _plain(read: Callable[[Any], Ensemble]) -> Reader:
    return lambda last, steps, box: read(last)


def _own(last: Any, steps: list[Any], box: BlackBox) -> Ensemble:
    return cast(Ensemble, last.ensemble_)


def _own_survival(last: Any, steps: list[Any], box: BlackBox) -> Ensemble:
    return cast(Ensemble, last.ensemble_at(_times(box)))


def _survival(last: Any, steps: list[Any], box: BlackBox) -> Ensemble:
    return read_survival_forest(last, _times(box))


def _times(box: BlackBox) -> Array:
    if not isinstance(box.model, SurvivalModel):
        raise NotImplementedError("it is not known which of its outputs are wanted")
    return box.model.times


def _xgboost(last: Any, steps: list[Any], box: BlackBox) -> Ensemble:
    return read_xgboost(last, box.model.offset is not None)


def _lightgbm(last: Any, steps: list[Any], box: BlackBox) -> Ensemble:
    return read_lightgbm(last, transform(box.model, steps, box.table.frame.iloc[:1].copy()))


def _catboost(last: Any, steps: list[Any], box: BlackBox) -> Ensemble:
    if not box.marginalises:
        raise NotImplementedError("CatBoost predicts replaced rows faster itself")
    return read_catboost(last)


def _family(reader: Reader, *names: str) -> dict[str, Reader]:
    return {name + kind: reader for name in names for kind in ("Regressor", "Classifier")}


READERS: dict[str, Reader] = {
    **_family(_plain(read_forest), "sklearn.DecisionTree", "sklearn.ExtraTree"),
    **_family(_plain(read_forest), "sklearn.RandomForest", "sklearn.ExtraTrees"),
    **_family(_plain(read_gradient_boosting), "sklearn.GradientBoosting"),
    **_family(_plain(read_hist_gradient_boosting), "sklearn.HistGradientBoosting"),
    **_family(_xgboost, "xgboost.XGB", "xgboost.XGBRF"),
    **_family(_lightgbm, "lightgbm.LGBM"),
    **_family(_own, "xplainfi.ConditionalInferenceTree", "xplainfi.ConditionalInferenceForest"),
    **_family(_own, "xplainfi.TreeModel"),
    **_family(_catboost, "catboost.CatBoost"),
    "catboost.CatBoost": _catboost,
    "xgboost.Booster": _xgboost,
    "lightgbm.Booster": _lightgbm,
    "sksurv.SurvivalTree": _survival,
    "sksurv.RandomSurvivalForest": _survival,
    "sksurv.ExtraSurvivalTrees": _survival,
    "sksurv.GradientBoostingSurvivalAnalysis": _plain(read_survival_boosting),
    "xplainfi.SurvivalForest": _own_survival,
}


class TreeEvaluator(FastEvaluator):
    """Evaluates an `Ensemble`.

    The kernels hold draws and sets of draws as the bits of one word, and reference rows in two.
    """

    name = "tree ensemble"
    max_draws, max_sets, max_references = 64, 16, 128

    def __init__(self, black_box: BlackBox, n_predictions: float | None = None) -> None:
        steps, last = last_step(black_box, READERS)
        reader = READERS[class_key(last)]
        ensemble = reader(last, steps, black_box)
        n_trees = len(ensemble.trees.roots)
        small = n_predictions is not None and n_predictions * n_trees < _WALKS_WORTH_LOADING
        # Our own trees predict with the kernels in any case, and scikit-survival's are far slower.
        if small and reader not in (_own, _own_survival, _survival):
            raise NotImplementedError("the job is too small to be worth loading the kernels")
        design = Design(black_box, steps, ensemble.input_format)
        single = ensemble.trees.values.dtype == np.float32
        super().__init__(
            black_box, design, ensemble.link, len(ensemble.trees.base), 1e-5 if single else 1e-10
        )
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

    @property
    def _steps_per_coalition(self) -> float:
        return len(self.ensemble.trees.roots)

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

        trees = self.ensemble.trees
        if not paired:
            return self._scaled(
                marginalise(trees, X, reference, absent, by_reference).swapaxes(0, 1)
            )
        # Rows with the same coalition share a walk.
        bits = np.ascontiguousarray(np.packbits(absent, axis=1))
        _, first, own = np.unique(bits.view(f"V{bits.shape[1]}").ravel(), True, True)
        wanted = own == np.arange(len(first))[:, None]
        raw = marginalise(trees, X, reference, absent[first], by_reference, wanted)
        raw = raw[own, :, np.arange(len(X)), None]
        return self._scaled(raw.swapaxes(0, 1))


evaluators.add(TreeEvaluator.name, TreeEvaluator)
