"""The one way in which kernels are compiled. Importing this imports numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}


def _compile(function: F, **options: Any) -> F:
    try:
        return cast(F, njit(function, cache=True, **_OPTIONS, **options))
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return cast(F, njit(function, **_OPTIONS, **options))


def kernel(function: F) -> F:
    """Compile a function on its first call, without the GIL, and cache the machine code.

    It cannot allocate arrays, so its caller passes them in. In return numba does not count
    references to them, which would double the time of the inner loops.
    """
    return _compile(function, _nrt=False)


def regrouping_kernel(sums: bool) -> Callable[[F], F]:
    """Compile like `kernel`, but fuse products with sums and, if `sums`, add in any order."""
    allowed = {"contract", "reassoc"} if sums else {"contract"}
    return lambda function: _compile(function, _nrt=False, fastmath=allowed)


def allocating_kernel(function: F) -> F:
    """Compile a function like `kernel`, but let it make arrays.

    It must not return them to Python: numba would turn a pending Ctrl-C into a SystemError.
    """
    return _compile(function, _nrt=True)


def inlined(function: F) -> F:
    """Compile a small helper into each kernel that calls it."""
    return cast(F, njit(function, inline="always", **_OPTIONS))


def merged(function: F) -> F:
    """Compile a larger helper once, and have LLVM merge it into each kernel that calls it.

    That saves passing its arrays, like `inlined`, but takes far less time to compile.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, njit(function, forceinline=True, **options, **_OPTIONS))
