"""Arrays of rows, steps and channels, which a task holds as a column per step and channel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.checks import as_names
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array, Name


@frozen(eq=False)
class Sequences:
    """A three-dimensional array with names for its channels; made by `as_sequences`."""

    values: Array
    channels: list[Name]

    @property
    def columns(self) -> Array:
        """The names of the columns, such as ``speed[3]``, by step and channel."""
        steps = range(self.values.shape[1])
        return np.array([[f"{name}[{step}]" for name in self.channels] for step in steps], object)

    def to_frame(self) -> pd.DataFrame:
        """Return a copy with the steps side by side."""
        flat = self.values.reshape(len(self.values), self.columns.size)
        return pd.DataFrame(flat, columns=self.columns.ravel(), copy=True).infer_objects()


def as_sequences(x: Any, channels: Sequence[Name] | None = None) -> Sequences:
    """Name the channels of an array of sequences, which any task can be made from.

    The model gets arrays of the same three dimensions. Importance is per channel, or per step with
    ``groups=task.steps``. A plain three-dimensional array works too.

    Parameters
    ----------
    x : array-like of shape (n_rows, n_steps, n_channels)
        The sequences.
    channels : list of str, optional
        By default x0, x1, ...

    Examples
    --------
    >>> import numpy as np
    >>> from xplainfi import as_sequences, as_task_regr
    >>> task = as_task_regr(as_sequences(np.zeros((3, 2, 2)), ["speed", "heat"]), [1.0, 2.0, 3.0])
    >>> task.channels
    {'speed': ['speed[0]', 'speed[1]'], 'heat': ['heat[0]', 'heat[1]']}
    """
    values = np.asarray(x)
    if values.ndim != 3 or not values.size:
        raise InputError(f"Sequences need the shape (rows, steps, channels), got {values.shape}.")
    count = values.shape[2]
    names = as_names([f"x{j}" for j in range(count)] if channels is None else channels)
    if len(names) != count or len(set(map(str, names))) != count:
        raise InputError(
            f"`channels` must be {count} distinct names, one for each place on the last axis. If "
            "the steps come last, pass x.transpose(0, 2, 1), and transpose back in the model."
        )
    return Sequences(values, names)
