"""The first step of every built-in learner: a frame of mixed types becomes a matrix."""

from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve
from sklearn.base import BaseEstimator

from xplainfi.base.columns import NUMBERS, Codec
from xplainfi.base.standardise import Standardiser
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Column

_FLOAT = Codec("numeric", np.dtype(float))
_ONE_COLUMN = ("codes", "positions")


class FrameEncoder(BaseEstimator):  # type: ignore[misc]
    """Encodes each column by itself, so that a feature maps to a block of the output.

    It is no `TransformerMixin`, so scikit-learn's `transform_output` cannot make that a frame.

    Parameters
    ----------
    factors : {"codes", "positions", "dummies", "indicators", "steps"}
        Levels become their code, an indicator for each but the first, or one for each. A level
        that training did not see is missing as a code, and has no indicator set. "positions" and
        "steps" are "codes" and "indicators" that know the place of every level of an ordered
        factor; "steps" gives it a column for each step up.
    scale : bool
        Turn quantities into z-scores, with the standard deviation over n - 1.

    Attributes
    ----------
    sources_ : ndarray
        The input column behind each output column.
    heights_ : ndarray
        The value of each input column's indicators where they are set; 1 unless a learner sets it.
    """

    def __init__(self, factors: str = "codes", scale: bool = False) -> None:
        self.factors = factors
        self.scale = scale

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn the levels and the scales."""
        table = Table(X)
        self.columns_ = X.columns
        self.codecs_ = [
            _FLOAT if table.all_float else Codec.learn(name, table[name]) for name in X.columns
        ]
        for j, codec in enumerate(self.codecs_):
            if codec.type == "ordered" and self.factors in ("positions", "steps"):
                self.codecs_[j] = evolve(codec, levels=codec.dtype.categories)
        self.moments_: dict[int, Standardiser] = {}
        for j, (name, codec) in enumerate(zip(X.columns, self.codecs_, strict=True)):
            # Days since 1970 lose their seconds in single precision, and saturate a network.
            is_time = codec.type == "date" and self.factors not in _ONE_COLUMN
            if is_time or (self.scale and codec.levels is None):
                known = table.codes(name, codec)[~np.isnan(table.codes(name, codec))]
                self.moments_[j] = Standardiser.of(known if len(known) else np.zeros(1), ddof=1)
        widths = [max(1, len(self._indicated(codec))) for codec in self.codecs_]
        self.heights_ = np.ones(len(widths))
        self.sources_ = np.repeat(np.arange(len(widths)), widths)
        return self

    def _indicated(self, codec: Codec) -> range:
        """Return the codes that get an indicator."""
        if self.factors in _ONE_COLUMN:
            return range(0)
        skips_first = self.factors == "dummies" or codec.type == "logical" or self._steps(codec)
        return range(int(skips_first), codec.n_levels)

    def _steps(self, codec: Codec) -> bool:
        return self.factors == "steps" and codec.type == "ordered"

    def reorder(self, j: int, scores: Array, codes: Array) -> Array:
        """Sort the levels of column `j` by their scores, and return what some codes become."""
        codec, order = self.codecs_[j], np.argsort(scores, kind="stable")
        self.codecs_[j] = evolve(codec, levels=pd.Index(codec.levels)[order])
        new = np.append(np.argsort(order), np.nan)
        return np.asarray(new[np.nan_to_num(codes, nan=-1).astype(np.intp)])

    def transform(self, X: pd.DataFrame) -> Array:
        """Return the matrix."""
        table = Table(X if X.columns.equals(self.columns_) else X.loc[:, self.columns_])
        if table.all_float and not self.scale and all(c.type in NUMBERS for c in self.codecs_):
            return np.asarray(table.frame.to_numpy())
        blocks = [self.transform_column(j, table[name]) for j, name in enumerate(self.columns_)]
        return np.vstack(blocks).T

    def transform_column(self, j: int, values: Column) -> Array:
        """Return the block of input column `j`, with a row per output column."""
        codec = self.codecs_[j]
        codes = codec.encode(values)
        if j in self.moments_:
            # As in R, a column that was constant in training is centred but not scaled.
            return np.asarray((codes - self.moments_[j].mean) / self.moments_[j].scale)[None]
        if self.factors in _ONE_COLUMN or codec.levels is None:
            return codes[None]
        if not (indicated := self._indicated(codec)):
            return np.zeros((1, len(codes)))
        compare = np.greater_equal if self._steps(codec) else np.equal
        block: Array = compare(codes, np.array(indicated)[:, None]) * self.heights_[j]
        block[:, np.asarray(pd.isna(values))] = np.nan
        return block

    @property
    def nominal_(self) -> list[int]:
        """The input columns whose levels have no order."""
        return [j for j, codec in enumerate(self.codecs_) if codec.nominal]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the output columns; an indicator is called ``<column>=<level>``."""
        names = []
        for name, codec in zip(self.columns_, self.codecs_, strict=True):
            levels = [] if codec.levels is None else codec.levels[list(self._indicated(codec))]
            names += [f"{name}={level}" for level in levels] or [str(name)]
        return np.array(names, dtype=object)
