"""The matrix that a pipeline's last step sees, in which each feature has a block of columns."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from xplainfi.base.classes import class_key
from xplainfi.base.columns import as_floats, column_values, level_codes
from xplainfi.base.frames import read_frame
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.model import Model, prediction_failure
from xplainfi.core.resampling import members
from xplainfi.engine.evaluators.black_box import BlackBox, Piece
from xplainfi.engine.evaluators.columnwise import sources
from xplainfi.kernels.nodes import InputFormat

#: A pipeline whose output has more cells than this, beyond those of its input, is not made dense.
_MOST_ADDED_CELLS = 2**25


def transform(model: Model, steps: list[Any], frame: pd.DataFrame) -> Any:
    """Return what a model's last step gets for some rows, after its leading steps."""
    X = model.prepare(frame)
    try:
        for step in steps:
            X = step.transform(X)
    except Exception as error:
        raise prediction_failure(error) from error
    return X


def _floats(values: Column) -> Array:
    """Read a column or a matrix as numbers, as the last step would, or fail as it would."""
    try:
        return as_floats(values) if values.ndim == 1 else np.asarray(values.astype(float))
    except (TypeError, ValueError) as error:
        raise prediction_failure(error) from error


class Design:
    """Runs the leading steps of a pipeline once, rather than once per draw.

    Parameters
    ----------
    black_box : BlackBox
        The model and its rows.
    steps : list
        The leading steps; they must work column by column.
    input_format : InputFormat
        How the last step reads what they give it.
    """

    def __init__(self, black_box: BlackBox, steps: list[Any], input_format: InputFormat) -> None:
        self._black_box, self._steps, self._input_format = black_box, steps, input_format
        self._other: tuple[Table | None, Array] = None, np.zeros(0)
        n_features = len(black_box.position)
        self.owners = sources(steps, n_features)
        if (len(self.owners) - n_features) * len(black_box.table) > _MOST_ADDED_CELLS:
            raise NotImplementedError("its encoded rows are too large to hold as a dense matrix")
        found = members(np.append(self.owners, n_features))
        self.blocks = dict(zip(black_box.position, found, strict=False))

    def _numbers(self, frame: pd.DataFrame) -> Array:
        X = transform(self._black_box.model, self._steps, frame)
        if issparse(X):
            stored = X.tocoo()
            X = np.full(X.shape, np.nan if self._input_format.sparse_is_missing else 0.0)
            X[stored.coords] = stored.data
        elif not isinstance(X, np.ndarray) or self._input_format.levels:
            frame = X if isinstance(X, pd.DataFrame) else read_frame(X, "X")[0]
            plain = all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in frame.dtypes)
            if plain and not self._input_format.levels:
                X = frame.to_numpy()
            else:
                columns = (column_values(series) for _, series in frame.items())
                X = np.array([self._column(j, values) for j, values in enumerate(columns)]).T
        if X.shape[1] != len(self.owners):
            raise NotImplementedError("its steps give other columns than expected")
        return self._mark_missing(X if X.dtype.kind == "f" else _floats(X))

    def _column(self, j: int, values: Column) -> Array:
        if j not in self._input_format.levels:
            return _floats(values)
        return level_codes(values, self._input_format.levels[j])

    def _mark_missing(self, X: Array) -> Array:
        missing = self._input_format.missing
        if np.isnan(missing):
            return X
        with np.errstate(over="ignore"):
            return np.where(X.astype(missing.dtype) == missing, np.nan, X)

    def encode(self, pieces: Sequence[Piece], columns: Array | slice = slice(None)) -> Array:
        """Return some columns of the matrix for the pieces' rows."""
        frames = self._black_box.frames(pieces)
        return np.concatenate([self._numbers(frame)[:, columns] for frame in frames])

    @cached_property
    def X(self) -> Array:
        """The matrix of the rows as they are."""
        table = self._black_box.table
        if self._direct:
            return self._numbers(table.frame)
        rows = np.arange(len(table))
        return self.encode([(rows, {}, rows)])

    def part(self, rows: Array, black_box: BlackBox) -> "Design":
        """Return the design of some of the rows, which `black_box` holds."""
        twin = copy(self)
        twin._black_box = black_box
        if self._direct:
            vars(twin).pop("X", None)
        else:
            twin.X = self.X[rows]
        return twin

    def of(self, table: Table) -> Array:
        """Return the matrix of other rows, such as reference rows."""
        if table is not self._other[0]:
            pool, rows = {name: table[name] for name in self.blocks}, np.arange(len(table))
            self._other = table, self.encode([(np.zeros_like(rows), pool, rows)])
        return self._other[1]

    @cached_property
    def _direct(self) -> bool:
        """Whether one column can be encoded without the others, and the input is left intact."""
        return [class_key(step) for step in self._steps] in ([], ["xplainfi.FrameEncoder"])

    def columns(self, names: Sequence[Name]) -> Array:
        """Return the columns of the matrix that come from some features."""
        blocks = [self.blocks[name] for name in names if name in self.blocks]
        return np.concatenate(blocks) if blocks else np.zeros(0, dtype=np.intp)

    def pools(self, draws: Sequence[Draws]) -> list[Array]:
        """Return each pool with a row per column of `columns`; no feature is in two of them."""
        table = self._black_box.table
        pools: dict[int, Array] = {}
        for i, drawn in enumerate(draws):
            names = [name for name in drawn.pool if name in self.blocks]
            if not len(self.columns(names)) or drawn.reuses(table):
                pools[i] = self.X[:, self.columns(names)].T
            elif self._direct:
                pools[i] = np.concatenate([self._block(name, drawn.pool[name]) for name in names])
        if rest := [i for i in range(len(draws)) if i not in pools]:
            # The steps treat columns separately, so one pass encodes all the remaining pools.
            positions = np.arange(max(draws[i].pool_size for i in rest))
            merged = {
                name: values.take(positions % len(values))
                for i in rest
                for name, values in draws[i].pool.items()
            }
            wanted = [self.columns(list(draws[i].pool)) for i in rest]
            encoded = self.encode([(positions % len(table), merged, positions)], np.hstack(wanted))
            parts = np.split(encoded.T, np.cumsum([len(columns) for columns in wanted]))
            pools |= dict(zip(rest, parts, strict=False))
        return [pools[i] for i in range(len(draws))]

    def _block(self, name: Name, values: Column) -> Array:
        j = self._black_box.position[name]
        if self._steps:
            return self._mark_missing(self._steps[0].transform_column(j, values))
        return self._mark_missing(self._column(j, values)[None])
