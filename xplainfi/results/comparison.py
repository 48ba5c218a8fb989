"""The result of a method that compares a baseline with the score after each intervention."""

import warnings
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.errors import InputError, XplainfiWarning, warn
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output
from xplainfi.engine.recording import Record, Store
from xplainfi.engine.run import Baseline
from xplainfi.inference.evidence import RowGains, mean_of_defined
from xplainfi.inference.rows import pool_rows
from xplainfi.results.computed import ComputedResult, warn_undefined

_MOST_TABLE_ROWS = 2**27
#: Halves of the test rows use enough repeats for so many draws, and at least so many repeats.
_POOLED_CELLS, _FEWEST_POOLED = 2**14, 8


@frozen(eq=False, repr=False, kw_only=True)
class ComparisonResult(ComputedResult):
    """The result of PFI, CFI, RFI, LOCO or WVIM; see `Result` for the other attributes.

    Attributes
    ----------
    adds_features : bool
        Whether the intervention gives the model a feature, rather than takes one away.
    factor : float
        Every change from the baseline is multiplied by this.
    knockoffs : bool
        Whether the draws were knockoffs.

    Examples
    --------
    >>> from xplainfi import LOCO, tsk
    >>> LOCO(tsk("mtcars"), "regr.lm", resampling=2).compute().result.scores().shape
    (20, 6)
    """

    adds_features: bool = False
    factor: float = 1.0
    knockoffs: bool = False
    #: By iteration and feature.
    _records: tuple[tuple[Record, ...], ...]

    def _post_is_larger(self, measure: Measure) -> bool:
        """Say whether an important feature makes the score after the intervention the larger."""
        return bool(measure.minimize) != self.adds_features

    def _compare(self, baseline: Array, post: Array, relation: str, measure: Measure) -> Array:
        if self.factor != 1:
            post = baseline + self.factor * (post - baseline)
        larger, smaller = (post, baseline) if self._post_is_larger(measure) else (baseline, post)
        if relation == "difference":
            return np.asarray(larger - smaller)
        if (smaller == 0).any():
            warn('Some ratios have a denominator of 0 and are NaN. Use relation="difference".')
        return np.asarray(larger / np.where(smaller == 0, np.nan, smaller))

    def _scores(self, relation: str, number: int) -> tuple[Array, Array, Array]:
        """Return the baseline, the scores and the importances by feature, iteration and repeat."""
        measure = self.measures[number]
        post = np.array([[record.scores[number] for record in row] for row in self._records])
        before = np.array([[baseline.scores[number]] for baseline in self._baselines])
        post, before = np.broadcast_arrays(post.swapaxes(0, 1), before)
        warn_undefined(post + before, measure)
        return before, post, self._compare(before, post, relation, measure)

    def _by_iteration(self, relation: str, number: int) -> Array:
        return mean_of_defined(self._scores(relation, number)[2])

    @property
    def _has_orthogonal(self) -> bool:
        return self._records[0][0].n_coefficients is not None

    def _fields_for_rows(self, rows: Mapping[int, Array], numbers: list[int]) -> dict[str, Any]:
        return {"records": self._records_for_rows(self._records, rows, numbers)}

    def _by_row(self, measure: Measure, kind: str) -> RowGains:
        rows = pool_rows(self._baselines, self._records, self._splits, measure, kind)
        if self.factor != 1:
            variance = rows.extra_variance * self.factor**2
            rows = evolve(rows, gain=rows.gain * self.factor, extra_variance=variance)
        if self._post_is_larger(measure):
            return rows
        return evolve(rows, gain=-rows.gain, subtracted=rows.subtracted + rows.gain)

    @property
    def _has_predictions(self) -> bool:
        return self._records[0][0].store is not None

    def _sampler_variance(self, only_knockoffs: bool = False) -> Array:
        counts = self.knockoffs or not only_knockoffs
        return np.array([counts * record.fit_variance for record in self._records[0]])

    def _on_test_rows(self, relation: str, number: int, sides: Array) -> Array:
        """Score, as one sample, the draws whose row and donor are both on a side."""
        (baseline,), (records,), measure = self._baselines, self._records, self.measures[number]
        n = len(baseline.row_ids)
        scores, shares = (
            np.full((2, len(sides), len(records)), np.nan),
            np.ones((len(sides), len(records))),
        )
        some = slice(max(_FEWEST_POOLED, _POOLED_CELLS // n))
        for j, record in enumerate(records):
            if self._shown is not None and j not in self._shown:
                scores[..., j] = 1
                continue
            output = cast(Store, record.store).in_order().part(some)
            donors = record.donors(np.arange(n))
            for i, side in enumerate(sides):
                kept = np.tile(side[baseline.row_ids], (output.n_repeats, 1))
                for ids in donors[-1:, some]:
                    kept &= side[ids] | (ids < 0)
                if len(rows := (cells := np.nonzero(kept))[1]):
                    truth, after = baseline.truth.take(rows), output.at(cells)
                    before = baseline.output.part(rows=rows)
                    scores[:, i, j] = [measure.scores(truth, each)[0] for each in (before, after)]
                    shares[i, j] = len(rows) / n
        with warnings.catch_warnings(action="ignore", category=XplainfiWarning):
            found = self._compare(scores[0], scores[1], relation, measure)
        return self._scaled_to_all(found, relation, number, shares)

    @property
    def _shape(self) -> tuple[int, int, int]:
        """The numbers of features, iterations and repeats."""
        return len(self.features), len(self._records), self._records[0][0].scores.shape[1]

    def _keys(self) -> dict[str, Any]:
        feature, iteration, repeat = np.indices(self._shape).reshape(3, -1)
        names = pd.Series(list(self.features)).array.take(feature)
        return {"feature": names, "iter_rsmp": iteration, "iter_repeat": repeat}

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the scores of every feature, iteration and repeat; see `PFI.scores`."""
        number = self._measure_number(measure)
        id = self.measures[number].id
        names = (f"{id}_baseline", f"{id}_post", "importance")
        arrays = self._scores(self._relation(relation), number)
        columns = {name: array.ravel() for name, array in zip(names, arrays, strict=True)}
        return pd.DataFrame(self._keys() | columns)

    def _stored(self) -> list[tuple[Baseline, Output]]:
        """Return the baseline and the output of every feature and iteration, in that order."""
        stored = []
        for of_feature in zip(*self._records, strict=True):
            for baseline, record in zip(self._baselines, of_feature, strict=True):
                if record.store is None:
                    raise InputError(
                        "The predictions of every repeat were not stored. Call "
                        "compute(store_rows=True)."
                    )
                stored.append((baseline, record.store.in_order()))
        return stored

    def obs_loss(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the loss of every test row before and after; see `PFI.obs_loss`."""
        chosen = self.measures[self._measure_number(measure)]
        chosen = chosen.as_mean() or chosen
        stored, n_repeats = self._stored(), self._shape[2]
        sizes = np.repeat([len(baseline.row_ids) for baseline, _ in stored], n_repeats)
        if sizes.sum() > _MOST_TABLE_ROWS:
            raise InputError(
                f"The table would have {sizes.sum():,} rows; the limit is {_MOST_TABLE_ROWS:,}. "
                "Compute fewer features or repeats."
            )
        row_ids = np.concatenate([np.tile(baseline.row_ids, n_repeats) for baseline, _ in stored])
        before = np.concatenate(
            [np.tile(chosen.losses(b.truth, b.output)[0], n_repeats) for b, _ in stored]
        )
        after = np.concatenate([chosen.losses(b.truth, output).ravel() for b, output in stored])
        columns = {name: key.repeat(sizes) for name, key in self._keys().items()} | {
            "row_ids": row_ids,
            "loss_baseline": before,
            "loss_post": after,
            "obs_importance": self._compare(before, after, self._relation(relation), chosen),
        }
        return pd.DataFrame(columns, copy=False)

    @property
    def predictions(self) -> pd.DataFrame:
        """A `Prediction` for every iteration, feature and repeat, after the intervention."""
        predictions = [
            baseline.prediction(output.part(slice(repeat, repeat + 1)))
            for baseline, output in self._stored()
            for repeat in range(self._shape[2])
        ]
        table = pd.DataFrame(self._keys() | {"prediction": predictions})
        # R's refit methods have these two columns the other way round.
        keys = ["iter_repeat", "feature"] if self.family == "refit" else ["feature", "iter_repeat"]
        table = table.sort_values("iter_rsmp", kind="stable", ignore_index=True)
        return table[["iter_rsmp", *keys, "prediction"]]
