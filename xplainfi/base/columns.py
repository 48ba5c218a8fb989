"""Column types, and each column's encoding as floating-point numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.errors import InputError
from xplainfi.base.types import Array, Column, Name

NUMBERS = frozenset({"numeric", "integer"})
#: The types whose values are levels rather than quantities.
LEVELLED = frozenset({"logical", "factor", "ordered", "character"})
#: The types that a `Codec` can encode; what remains is "other".
ENCODABLE = NUMBERS | LEVELLED | {"date"}

_TYPE_OF_DTYPE_KIND = {
    "f": "numeric",
    "i": "integer",
    "u": "integer",
    "b": "logical",
    "M": "date",
    "m": "date",
}
_TYPE_OF_CONTENT = {
    "floating": "numeric",
    "mixed-integer-float": "numeric",
    "decimal": "numeric",
    "empty": "numeric",
    "integer": "integer",
    "boolean": "logical",
    "string": "character",
    "mixed-integer": "character",
    "categorical": "character",
    "datetime": "date",
    "date": "date",
}
_DAY, _NO_TIME = (pd.Timedelta(days=days).as_unit("s") for days in (1, 0))
_EPOCH = pd.Timestamp(0).as_unit("s")


def column_values(series: pd.Series) -> Column:
    """Return a column without its index: a numpy array, or else its extension array."""
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def column_type(values: Column) -> str:
    """Name a column's type as mlr3 does; times and durations are "date"."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordered" if dtype.ordered else "factor"
    if dtype.kind in _TYPE_OF_DTYPE_KIND:
        return _TYPE_OF_DTYPE_KIND[dtype.kind]
    if isinstance(dtype, pd.StringDtype):
        return "character"
    content = pd.api.types.infer_dtype(np.asarray(values, dtype=object), skipna=True)
    return _TYPE_OF_CONTENT.get(content, "other")


def observed_levels(values: Column) -> pd.Index:
    """Return the values that occur: in the order of the categories if there are any, or sorted."""
    categorical = pd.Categorical(values)
    return categorical.categories[np.unique(categorical.codes[categorical.codes >= 0])]


def sort_labels(labels: pd.Index) -> pd.Index:
    """Sort class labels as scikit-learn does, and by their text if they are of several kinds."""
    mixed = labels.inferred_type.startswith("mixed")
    return labels.sort_values(key=(lambda each: each.map(str)) if mixed else None)


def level_codes(values: Column, levels: pd.Index) -> Array:
    """Return each value's position among the levels, and NaN if it is missing or not there."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(values)
        codes = np.append(levels.get_indexer(categorical.categories), -1)[categorical.codes]
    else:
        codes = levels.get_indexer(values)
    return np.where(codes < 0, np.nan, codes)


def as_floats(values: Column) -> Array:
    """Return a column of numbers as floats, with NaN for every kind of missing value."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub":
        return np.asarray(values, dtype=float)
    return np.asarray(pd.Series(values, copy=False).to_numpy(dtype=float, na_value=np.nan))


def identity_codes(values: Column) -> Array:
    """Return numbers that are equal exactly where the values are equal, or both missing."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub" and values.itemsize <= 8:
        return values.view(f"u{values.itemsize}")
    try:
        return np.asarray(pd.factorize(values)[0])
    except TypeError:  # Cells such as lists cannot be compared, so each counts as distinct.
        return np.arange(len(values))


def join_columns(parts: Iterable[Column]) -> Column:
    """Put columns of one dtype end to end."""
    arrays = list(parts)
    if len(arrays) == 1:
        return arrays[0]
    if all(isinstance(part, np.ndarray) for part in arrays):
        return np.concatenate(arrays)
    return column_values(pd.concat([pd.Series(a, dtype=a.dtype, copy=False) for a in arrays]))


@frozen(eq=False)
class Codec:
    """Translates one column to floats and back.

    Levels become their positions, times become the number of `step`s since `origin`, and what is
    missing or was not seen becomes NaN. Levels that never occur get no code, so they cannot change
    a result. By default, as in R, times are days since 1970.
    """

    type: str
    dtype: Any
    levels: pd.Index | None = None
    origin: pd.Timedelta = _NO_TIME
    step: pd.Timedelta = _DAY
    #: Into how many parts a step is cut when times are decoded.
    ticks: int = 86_400

    @classmethod
    def learn(cls, name: Name, values: Column) -> "Codec":
        """Make the codec of a column."""
        kind = column_type(values)
        if kind not in ENCODABLE:
            raise InputError(
                f"Column {name!r} (dtype {values.dtype}) holds neither numbers, levels nor dates. "
                "Convert it, or leave it out with task.select(...)."
            )
        return cls(kind, values.dtype, observed_levels(values) if kind in LEVELLED else None)

    @classmethod
    def for_drawing(cls, name: Name, values: Column) -> "Codec":
        """Make a codec under which times are whole numbers at their own resolution."""
        codec = cls.learn(name, values)
        if codec.type != "date" or not len(times := codec._since_1970(values).dropna()):
            return codec
        origin = times.sort_values()[len(times) // 2]
        size = int(np.gcd.reduce((times - origin).to_numpy().view(np.int64))) or 1
        return evolve(
            codec, origin=origin, step=pd.Timedelta(np.timedelta64(size, times.unit)), ticks=1
        )

    @property
    def n_levels(self) -> int:
        """The number of levels; 0 for a quantity."""
        return 0 if self.levels is None else len(self.levels)

    @property
    def nominal(self) -> bool:
        """Whether the codes are labels without an order."""
        return self.levels is not None and self.type != "ordered"

    def encode(self, values: Column) -> Array:
        """Return the values as floats."""
        if self.levels is not None:
            return level_codes(values, self.levels)
        if self.type != "date":
            return as_floats(values)
        return as_floats((self._since_1970(values) - self.origin) / self.step)

    def _since_1970(self, values: Column) -> pd.TimedeltaIndex:
        if self.dtype.kind == "m":
            return pd.TimedeltaIndex(pd.to_timedelta(values))
        return pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None) - _EPOCH

    def decode(self, codes: Array) -> Column:
        """Return floats as a column of the original dtype, rounded where it needs that."""
        if self.levels is not None:
            positions = np.nan_to_num(codes, nan=-1).astype(np.intp)
            typed = column_values(pd.Series(self.levels).astype(self.dtype))
            return pd.api.extensions.take(typed, positions, allow_fill=True)
        if self.type == "date":
            return self._decode_dates(codes)
        if self.type == "integer":
            codes = np.rint(codes)
            if self.dtype.kind in "iu":
                limits = np.iinfo(getattr(self.dtype, "numpy_dtype", self.dtype))
                codes = codes.clip(limits.min, limits.max)
        if isinstance(self.dtype, np.dtype):
            return codes.astype(self.dtype, copy=False)
        return pd.array(codes).astype(self.dtype)

    def _decode_dates(self, codes: Array) -> Column:
        ticks = np.rint(np.nan_to_num(codes) * self.ticks).astype(np.int64)
        times = pd.Series(ticks * (self.step // self.ticks).to_timedelta64()) + self.origin
        times = times.mask(np.isnan(codes))
        if self.dtype.kind != "m":
            times = times + _EPOCH
            if getattr(getattr(self.dtype, "pyarrow_dtype", self.dtype), "tz", None):
                times = times.dt.tz_localize("UTC")
        return column_values(times.astype(self.dtype))
