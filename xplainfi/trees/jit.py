"""The one way in which kernels are compiled. Importing this imports numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate arrays, so its caller passes them in. In return
# it does not count references to them, which tripled the time of the inner loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: F) -> F:
    """Compile a function on its first call, without the GIL, and cache the machine code."""
    try:
        return cast(F, njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return cast(F, njit(function, **_OPTIONS))


def inlined(function: F) -> F:
    """Compile a small helper into each kernel that calls it."""
    return cast(F, njit(function, inline="always", **_OPTIONS))
