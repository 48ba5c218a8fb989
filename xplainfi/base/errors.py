"""The errors and the warning that the package raises."""

import sys
import warnings
from collections.abc import Iterable
from difflib import SequenceMatcher
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent.parent)
_MOST_LISTED = 12


class InputError(ValueError):
    """An argument or the data cannot be used. The message names the cause and a remedy.

    Examples
    --------
    >>> from xplainfi import InputError, msr
    >>> try:
    ...     msr("regr.mes")
    ... except InputError as error:
    ...     print(error)
    Unknown measure 'regr.mes'. Did you mean 'regr.mse'? ...
    """


class ModelError(RuntimeError):
    """A model failed to train or to predict, or its predictions are unusable.

    Examples
    --------
    >>> from xplainfi import ModelError, as_learner, tsk
    >>> try:
    ...     as_learner(lambda X: [1.0]).predict(tsk("mtcars"))
    ... except ModelError as error:
    ...     print(error)
    The model returned shape (1,) for 32 rows; ...
    """


class NotComputedError(RuntimeError):
    """A result was asked for before the call that produces it.

    Examples
    --------
    >>> from xplainfi import PFI, NotComputedError, tsk
    >>> try:
    ...     PFI(tsk("mtcars"), "regr.lm").importance()
    ... except NotComputedError as error:
    ...     print(error)
    PFI has no result yet. Call compute() first.
    """


class XplainfiWarning(UserWarning):
    """A result was returned, but it may not mean what it seems to.

    Examples
    --------
    >>> import warnings
    >>> from xplainfi import XplainfiWarning
    >>> with warnings.catch_warnings(action="ignore", category=XplainfiWarning):
    ...     pass  # calls made here do not warn
    """


def warn(message: str) -> None:
    """Raise an `XplainfiWarning` that points at the caller's own code."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, XplainfiWarning, stacklevel=level)


def listing(values: Iterable[object]) -> str:
    """Quote values for a message, cutting a long list short."""
    items = list(values)
    shown = ", ".join(map(repr, items[:_MOST_LISTED]))
    hidden = len(items) - _MOST_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def unknown(kind: str, value: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that is not among the known ones, suggesting the nearest."""
    options = list(known)
    text = str(value).lower()

    def likeness(option: object) -> float:
        # The second term counts shared letters in any order, which catches swapped ones.
        matcher = SequenceMatcher(None, text, str(option).lower())
        return (matcher.ratio() + matcher.quick_ratio()) / 2

    nearest = max(options, key=likeness, default=None)
    hint = f" Did you mean {nearest!r}?" if options and likeness(nearest) >= 0.5 else ""
    choices = f"Choose from {listing(options)}." if options else "There are none to choose from."
    return InputError(f"Unknown {kind} {value!r}.{hint} {choices}")
