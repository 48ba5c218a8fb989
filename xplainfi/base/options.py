"""Package options, and the messages that `verbose` controls."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from xplainfi.base.errors import unknown
from xplainfi.base.params import Param, ParamSet, flag

_AUTO_OR_SWITCH = Param(bool, "auto", levels=("auto",))
_options = ParamSet(
    {
        "verbose": flag(True),
        "progress": _AUTO_OR_SWITCH,
        "sequential": flag(False),
        "debug": flag(False),
        "fast_paths": _AUTO_OR_SWITCH,
    }
)
_SPELLINGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def quiet() -> Iterator[None]:
    """Switch notices and progress bars off, in this thread."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def option(name: str) -> Any:
    """Return an option: the value set, else that of its environment variable, else the default."""
    if name not in _options.params:
        raise unknown("option", name, _options.params)
    if name in ("verbose", "progress") and _is_quiet.get():
        return False
    variable = f"XPLAIN_{name.upper()}"
    text = os.environ.get(variable, "").strip().lower()
    if name in _options.values or not text:
        return _options[name]
    return _options.params[name].check(variable, _SPELLINGS.get(text, text))


def xplain_opt(*names: str, **values: Any) -> Any:
    """List, read or set package options.

    An option that is set beats the environment variable ``XPLAIN_<NAME>``, which beats the
    default.

    ============  ========  ==================================================================
    Option        Default   Meaning
    ============  ========  ==================================================================
    `verbose`     True      Print notices.
    `progress`    "auto"    A progress bar; "auto": on long work in a terminal or notebook.
    `sequential`  False     Run in this process whatever `n_jobs` says.
    `debug`       False     Print why a model did not reach a fast evaluator.
    `fast_paths`  "auto"    Use the linear and tree evaluators; "auto": unless the job is small.
    ============  ========  ==================================================================

    Parameters
    ----------
    *names : str
        Options to read.
    **values
        Options to set; None unsets one.

    Returns
    -------
    object
        The value, if one name was given; otherwise a dict of the values before the call.

    Examples
    --------
    >>> from xplainfi import xplain_opt
    >>> old = xplain_opt(progress=False)
    >>> xplain_opt("progress")
    False
    >>> _ = xplain_opt(**old)
    """
    before = {name: option(name) for name in (*names, *values) or _options.ids()}
    _options.set_values(**values)
    return before[names[0]] if len(names) == 1 and not values else before


def inform(message: str) -> None:
    """Print a notice, unless `verbose` is off."""
    if option("verbose"):
        print(message, file=sys.stderr)
