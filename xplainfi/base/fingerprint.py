"""A digest of settings that is the same in every process, as that of a pickle is not."""

from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from hashlib import blake2b
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_PLAIN = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    Enum,
    np.generic,
    np.dtype,
)


def fingerprint(value: Any) -> str:
    """Return a digest of data, functions, estimators, and objects that are made of these.

    An object can name the only attributes that count, in a method ``_settings()``.
    """
    digest = blake2b(digest_size=16)
    for piece in _pieces(value, ()):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()


def _pieces(value: Any, within: tuple[int, ...]) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    if isinstance(value, _PLAIN):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield repr((value.dtype, value.shape)).encode() + value.tobytes()
    elif id(value) not in within:
        for part in _parts(value):
            yield from _pieces(part, (*within, id(value)))
        yield b"end"


def _parts(value: Any) -> list[Any]:
    """List what an object is made of."""
    if isinstance(value, type | ModuleType | BuiltinFunctionType | np.ufunc):
        return [getattr(value, "__module__", None), value.__name__]
    if isinstance(value, Mapping):
        return sorted(value.items(), key=lambda pair: fingerprint(pair[0]))
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, list | tuple | np.ndarray | pd.Index | pd.Series):
        return list(value)
    if isinstance(value, pd.DataFrame):
        return [value.columns, pd.util.hash_pandas_object(value).to_numpy()]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return _parts_of_function(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if hasattr(value, "_settings"):
        return [type(value), value._settings()]
    if hasattr(value, "get_params"):
        return [type(value), value.get_params(deep=False)]
    return [type(value), *(_reduced(value))]


def _reduced(value: Any) -> list[Any]:
    """Return what pickle would keep of an object: its arguments and its state."""
    try:
        found = value.__reduce_ex__(4)
    except (TypeError, NotImplementedError):  # Such as a lock or an open file, which is no setting.
        return []
    return [found] if isinstance(found, str) else list(found[1:3])


def _parts_of_function(function: FunctionType) -> list[Any]:
    """Return its code, and the values that it closes over or, in a script, reads as globals."""
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    scope = function.__globals__ if function.__module__ == "__main__" else {}
    read = {name: scope[name] for name in function.__code__.co_names if name in scope}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, read]
