"""The forms in which functions and libraries return survival curves."""

from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.survival import Steps
from xplainfi.base.types import Array


def are_curves(output: Any) -> bool:
    """Say whether a function's output is meant as curves rather than as a risk per row."""
    if np.ndim(output) == 2:
        return bool(np.shape(output)[1] > 1)
    return bool(np.ndim(output)) and callable(next(iter(output), None))


def read_curves(output: Any, X: Any) -> Steps:
    """Read the curves for some rows.

    They are scikit-survival's step functions, a frame with a column per time or, as in lifelines,
    a frame with a row per time and the rows' labels as its columns.
    """
    if isinstance(output, pd.DataFrame):
        labels = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
        if output.columns.equals(labels) and not output.index.equals(labels):
            output = output.T
        elif len(output) != len(X) and output.shape[1] == len(X):
            output = output.loc[:, labels].T
        times, values = output.columns.to_numpy(float), output.to_numpy(float)
    elif np.ndim(output) == 1 and hasattr(output[0], "x"):
        times = np.asarray(output[0].x, dtype=float)
        values = np.array([curve(times) for curve in output])
    else:
        raise ValueError("its curves have no times; return a frame with a column per time")
    if (np.diff(times) <= 0).any() or values.min() < 0 or values.max() > 1 + 1e-6:
        raise ValueError("its curves are not probabilities of survival at ascending times")
    return Steps(times, values)


def risk_of(curves: Steps) -> Array:
    """Return the time that is lost on average up to the last one: the area above each curve."""
    widths = np.diff(curves.times)
    return np.asarray((1 - curves.values[:, :-1]) @ widths)
