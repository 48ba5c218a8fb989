"""The results of methods that compare a baseline with the score after each intervention."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError, warn
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.prediction import Prediction
from xplainfi.core.truth import Output
from xplainfi.inference.estimates import Estimates
from xplainfi.methods.method import FeatureImportanceMethod, warn_undefined
from xplainfi.methods.row_evidence import check_row_tests, collect_evidence
from xplainfi.methods.row_tests import infer_from_rows
from xplainfi.methods.summary import Asked, mean_of_defined

#: By default, predictions are stored up to this many numbers; they can be stored up to the second.
_STORED_BY_DEFAULT, _MOST_STORED = 2**24, 2**31
_MOST_TABLE_ROWS = 2**27


class ComparisonMethod(FeatureImportanceMethod):
    """The part that perturbation and refit methods share."""

    def _stores_rows(self, store_rows: bool | None, n_predictions: int) -> bool:
        width = 1 + self.task.n_classes * (len(self.learner.output_kinds()) - 1)
        if store_rows and n_predictions * width > _MOST_STORED:
            raise InputError(
                f"store_rows=True would keep {n_predictions * width:,} numbers; the limit is "
                f"{_MOST_STORED:,}. Use fewer repeats or features, or leave it out."
            )
        return n_predictions * width <= _STORED_BY_DEFAULT if store_rows is None else store_rows

    def _worse_is_post(self, measure: Measure) -> bool:
        """Say whether an important feature makes the score after the intervention the larger."""
        return bool(measure.minimize)

    def _compare(self, baseline: Array, post: Array, relation: str, measure: Measure) -> Array:
        top, bottom = (post, baseline) if self._worse_is_post(measure) else (baseline, post)
        if relation == "difference":
            return np.asarray(top - bottom)
        if (bottom == 0).any():
            warn('Some ratios have a denominator of 0 and are NaN. Use relation="difference".')
        return np.asarray(top / np.where(bottom == 0, np.nan, bottom))

    def _scores(self, relation: str, number: int) -> tuple[Array, Array, Array]:
        """Return the baseline, the scores and the importances by feature, iteration and repeat."""
        run = self._result()
        measure = run.setup.measures[number]
        post = np.array([[outcome.scores[number] for outcome in row] for row in run.outcomes])
        post, baseline = np.broadcast_arrays(post.swapaxes(0, 1), run.baseline[number][:, None])
        warn_undefined(post + baseline, measure)
        return baseline, post, self._compare(baseline, post, relation, measure)

    def _by_iteration(self, relation: str, measure: int) -> Array:
        return mean_of_defined(self._scores(relation, measure)[2])

    def _by_rows(self, asked: Asked, relation: str, measure: int) -> tuple[Array, Estimates]:
        run = self._result()
        chosen = run.setup.measures[measure]
        check_row_tests(run, chosen, asked)
        collect = partial(collect_evidence, run, chosen, self._worse_is_post(chosen))
        return infer_from_rows(collect, asked, relation, run.setup.seed)

    def _keys(self, shape: tuple[int, ...]) -> dict[str, Any]:
        feature, iteration, repeat = np.indices(shape).reshape(3, -1)
        names = pd.Series(self._assessed).array.take(feature)
        return {"feature": names, "iter_rsmp": iteration, "iter_repeat": repeat}

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the scores of every feature, iteration and repeat.

        Parameters
        ----------
        relation, measure
            As in `importance`.

        Returns
        -------
        DataFrame
            `feature`, `iter_rsmp`, `iter_repeat`, ``<measure id>_baseline``,
            ``<measure id>_post`` and `importance`.
        """
        number = self._measure_number(measure)
        id = self._result().setup.measures[number].id
        names = (f"{id}_baseline", f"{id}_post", "importance")
        arrays = self._scores(self._relation(relation), number)
        columns = {name: array.ravel() for name, array in zip(names, arrays, strict=True)}
        return pd.DataFrame(self._keys(arrays[0].shape) | columns)

    def _stored(self) -> list[tuple[Prediction, Output]]:
        """Return the baseline and the output of every feature and iteration, in that order."""
        run = self._result()
        if not run.setup.store_rows:
            raise InputError(
                "The predictions of every repeat were not stored. Call compute(store_rows=True)."
            )
        baselines = run.resample_result.predictions()
        return [
            (baseline, outcomes[unit].output)
            for unit in range(len(self._assessed))
            for baseline, outcomes in zip(baselines, run.outcomes, strict=True)
        ]

    def _shape(self) -> tuple[int, int, int]:
        outcomes = self._result().outcomes
        return len(self._assessed), len(outcomes), outcomes[0][0].scores.shape[1]

    def obs_loss(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the loss of every test row, before and after each intervention.

        Parameters
        ----------
        relation, measure
            As in `importance`. The measure needs a row-wise loss.

        Returns
        -------
        DataFrame
            `feature`, `iter_rsmp`, `iter_repeat`, `row_ids`, `loss_baseline`, `loss_post` and
            `obs_importance`.
        """
        chosen = self._result().setup.measures[self._measure_number(measure)]
        stored, shape = self._stored(), self._shape()
        sizes = np.repeat([len(baseline.row_ids) for baseline, _ in stored], shape[2])
        if sizes.sum() > _MOST_TABLE_ROWS:
            raise InputError(
                f"The table would have {sizes.sum():,} rows; the limit is {_MOST_TABLE_ROWS:,}. "
                "Compute fewer features or repeats."
            )
        row_ids = np.concatenate([np.tile(baseline.row_ids, shape[2]) for baseline, _ in stored])
        before = np.concatenate(
            [np.tile(chosen.losses(b.outcomes, b.output)[0], shape[2]) for b, _ in stored]
        )
        after = np.concatenate([chosen.losses(b.outcomes, output).ravel() for b, output in stored])
        columns = {name: key.repeat(sizes) for name, key in self._keys(shape).items()} | {
            "row_ids": row_ids,
            "loss_baseline": before,
            "loss_post": after,
            "obs_importance": self._compare(before, after, self._relation(relation), chosen),
        }
        return pd.DataFrame(columns, copy=False)

    @property
    def predictions(self) -> pd.DataFrame:
        """A `Prediction` for every iteration, feature and repeat, after the intervention."""
        stored, shape = self._stored(), self._shape()
        predictions = [
            Prediction(each.row_ids, each.outcomes, output.part(slice(r, r + 1)), rule=each.rule)
            for each, output in stored
            for r in range(shape[2])
        ]
        table = pd.DataFrame(self._keys(shape) | {"prediction": predictions})
        keys = ["iter_repeat", "feature"] if self.refits else ["feature", "iter_repeat"]
        table = table.sort_values("iter_rsmp", kind="stable", ignore_index=True)
        return table[["iter_rsmp", *keys, "prediction"]]
