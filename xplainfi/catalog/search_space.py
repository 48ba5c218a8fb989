"""What to tune, how to search it, and when to stop."""

from collections.abc import Mapping, Sequence
from math import prod
from numbers import Real
from typing import Any

import numpy as np
from attrs import frozen

from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError
from xplainfi.base.params import Param, ParamSet, TuneToken, integer, real
from xplainfi.base.types import Array

_BATCH = {"batch_size": integer(1)}
_TUNERS = {"grid_search": {"resolution": integer(10, 2), **_BATCH}, "random_search": _BATCH}
_TERMINATORS = {"evals": {"n_evals": integer(100)}, "run_time": {"secs": real(30.0)}, "none": {}}


@frozen
class Tuner:
    """A way to search hyperparameters; made by `tnr`."""

    id: str
    param_set: ParamSet


@frozen
class Terminator:
    """A budget for tuning; made by `trm`."""

    id: str
    param_set: ParamSet


def tnr(key: str, /, **values: Any) -> Tuner:
    """Return a tuner.

    Parameters
    ----------
    key : {"grid_search", "random_search"}
        A grid is visited in random order.
    **values
        `resolution`, the number of grid points per range (10); `batch_size`, the number of
        configurations between two looks at the budget (1).

    Examples
    --------
    >>> from xplainfi import tnr
    >>> tnr("grid_search", resolution=5).param_set["resolution"]
    5
    """
    key = check_choice("tuner", key, _TUNERS)
    return Tuner(key, ParamSet(_TUNERS[key], **values))


def trm(key: str, /, **values: Any) -> Terminator:
    """Return a budget for tuning.

    Parameters
    ----------
    key : {"evals", "run_time", "none"}
        A number of configurations, a time, or the whole grid.
    **values
        `n_evals` (100) or `secs` (30).

    Examples
    --------
    >>> from xplainfi import trm
    >>> trm("evals", n_evals=20).param_set["n_evals"]
    20
    """
    key = check_choice("terminator", key, _TERMINATORS)
    return Terminator(key, ParamSet(_TERMINATORS[key], **values))


def to_tune(
    lower: float | Sequence[Any] | None = None, upper: float | None = None, logscale: bool = False
) -> TuneToken:
    """Mark a hyperparameter for `auto_tuner`.

    Parameters
    ----------
    lower, upper : number
        The range. Whether it holds whole numbers follows from the hyperparameter or, for a
        scikit-learn estimator, from these two. Or pass one list of values, or nothing for all
        values of a switch, a choice or a bounded hyperparameter.
    logscale : bool
        Search evenly on the log scale.

    Examples
    --------
    >>> from xplainfi import lrn, to_tune
    >>> learner = lrn("regr.svm", cost=to_tune(0.01, 100, logscale=True), kernel=to_tune())
    """
    if isinstance(lower, list | tuple | range | np.ndarray):
        if upper is not None or logscale or not len(lower):
            raise InputError("to_tune takes either a range or one non-empty list of values.")
        return TuneToken(levels=tuple(lower.tolist() if isinstance(lower, np.ndarray) else lower))
    if lower is None and upper is None:
        return TuneToken(logscale=logscale)
    if not (isinstance(lower, Real) and isinstance(upper, Real) and lower < upper):
        raise InputError(f"to_tune needs lower < upper, or a list; got {lower!r} and {upper!r}.")
    return TuneToken(lower, upper, logscale)


@frozen
class Axis:
    """The values of one hyperparameter."""

    token: TuneToken
    whole: bool = False

    @classmethod
    def of(cls, name: str, token: TuneToken, param: Param) -> "Axis":
        """Complete a token with what the hyperparameter's declaration says."""
        if token.levels is None and token.lower is None:
            if param.kind in (bool, str):
                return cls(TuneToken(levels=param.levels or (True, False)))
            if param.lower is None or param.upper is None:
                raise InputError(f"`{name}` has no natural range; use to_tune(lower, upper).")
            token = TuneToken(param.lower, param.upper, token.logscale)
        if token.logscale and not (token.lower or 0) > 0:
            raise InputError(f"`{name}` needs a lower end above 0 for logscale=True.")
        given_whole = isinstance(token.lower, int) and isinstance(token.upper, int)
        return cls(token, param.kind is int or (param.kind is not float and given_whole))

    def at(self, shares: Array) -> list[Any]:
        """Return the values at some shares of the way along the axis."""
        lower, upper, levels = self.token.lower, self.token.upper, self.token.levels
        if levels is not None or lower is None or upper is None:
            levels = levels or ()
            return [levels[min(int(share * len(levels)), len(levels) - 1)] for share in shares]
        end = upper + self.whole
        if self.token.logscale:
            values = lower * (end / lower) ** shares
        else:
            values = lower + (end - lower) * shares
        values = values.clip(lower, upper)
        return list(np.floor(values + 1e-9).astype(int).tolist() if self.whole else values.tolist())

    def grid(self, resolution: int) -> list[Any]:
        """Return evenly spaced values."""
        if self.token.levels is not None:
            return list(self.token.levels)
        return list(dict.fromkeys(self.at(np.linspace(0, 1, resolution))))


def candidates(
    tuner: Tuner, space: Mapping[str, Axis], count: int | None, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Return up to `count` configurations, in the order in which to try them."""
    from sklearn.model_selection import ParameterGrid

    if tuner.id == "random_search":
        columns = {name: axis.at(rng.uniform(size=count or 1)) for name, axis in space.items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    axes = {name: axis.grid(tuner.param_set["resolution"]) for name, axis in space.items()}
    grid, size = ParameterGrid(axes), prod(map(len, axes.values()))
    return [grid[i] for i in rng.choice(size, min(size, count or size), replace=False)]
