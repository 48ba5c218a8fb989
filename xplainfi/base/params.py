"""Parameter sets: each parameter's type, range and default, declared once."""

from collections.abc import Iterator, Mapping, MutableMapping
from copy import copy
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.errors import InputError, listing, unknown

T = TypeVar("T")


@frozen
class TuneToken:
    """The values over which a parameter is to be tuned; made by `to_tune`."""

    lower: float | None = None
    upper: float | None = None
    logscale: bool = False
    levels: tuple[Any, ...] | None = None


@frozen
class Param:
    """The declaration of one parameter. A default of None means that it may be left unset."""

    kind: Any
    default: Any = None
    lower: float | None = None
    upper: float | None = None
    levels: tuple[Any, ...] = ()

    def check(self, name: str, value: Any) -> Any:
        """Return `value` in the parameter's type, or raise an error that states what fits."""
        from pydantic import ValidationError

        if isinstance(value, TuneToken):
            for end in value.levels or (value.lower, value.upper):
                if end is not None:
                    self.check(name, end)
            return value
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if self.kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        try:
            return _adapter(self).validate_python(value, strict=True)
        except ValidationError:
            raise InputError(f"`{name}` must be {self.describe()}, got {value!r}.") from None

    def describe(self) -> str:
        """Say in words which values are allowed."""
        if self.kind is str:
            return f"one of {listing(self.levels)}"
        noun = {int: "a whole number", float: "a number", bool: "True or False"}.get(
            self.kind, f"of type {self.kind}"
        )
        if self.lower is not None:
            bounded = self.upper is not None
            noun += f" from {self.lower} to {self.upper}" if bounded else f" >= {self.lower}"
        return f"{noun} or one of {listing(self.levels)}" if self.levels else noun


@cache
def _adapter(param: Param) -> Any:
    from pydantic import Field, TypeAdapter

    kind: Any = Annotated[param.kind, Field(ge=param.lower, le=param.upper)]
    if param.levels:
        levels: Any = Literal[param.levels]
        kind = levels if param.kind is str else kind | levels
    return TypeAdapter(kind)


def integer(default: int | None, lower: int = 1, upper: int | None = None) -> Param:
    """Declare a whole number."""
    return Param(int, default, lower, upper)


def real(default: float | None, lower: float | None = 0, upper: float | None = None) -> Param:
    """Declare a real number."""
    return Param(float, default, lower, upper)


def flag(default: bool) -> Param:
    """Declare a switch."""
    return Param(bool, default)


def choice(*levels: str) -> Param:
    """Declare one of several strings, the first being the default."""
    return Param(str, levels[0], levels=levels)


class _Values(MutableMapping[str, Any]):
    """The values that are set: a dict that checks what is put into it."""

    def __init__(self, params: Mapping[str, Param]) -> None:
        self._params = params
        self._values: dict[str, Any] = {}

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._params:
            raise unknown("parameter", name, self._params)
        if value is None:
            self._values.pop(name, None)
        else:
            self._values[name] = self._params[name].check(name, value)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __delitem__(self, name: str) -> None:
        del self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


class ParamSet:
    """Named parameters with checked values; the `param_set` of learners, methods and others.

    ``param_set[name]`` gives the value in force, which is the default unless one is set.

    Parameters
    ----------
    params : mapping of str to Param
        The declarations.
    **values
        Initial values.

    Examples
    --------
    >>> from xplainfi import lrn
    >>> param_set = lrn("regr.ranger", num_trees=50).param_set
    >>> param_set.values["mtry"] = 2
    >>> param_set.values
    {'num_trees': 50, 'mtry': 2}
    >>> param_set["replace"]
    True
    """

    def __init__(self, params: Mapping[str, Param] | None = None, /, **values: Any) -> None:
        self.params = dict(params or {})
        self._values = _Values(self.params)
        self._values.update(values)

    @property
    def values(self) -> MutableMapping[str, Any]:
        """The values that are set. Assigning to it, or into it, checks the new values."""
        return self._values

    @values.setter
    def values(self, values: Mapping[str, Any]) -> None:
        checked = _Values(self.params)
        checked.update(values)
        self._values = checked

    def ids(self) -> list[str]:
        """Return the names of all parameters."""
        return list(self.params)

    def set_values(self, **values: Any) -> Self:
        """Set some values and keep the others; None returns a parameter to its default."""
        self.values = {**self._values, **values}
        return self

    def clone(self) -> "ParamSet":
        """Return an independent copy."""
        twin = ParamSet(self.params)
        twin._values._values.update(self._values)
        return twin

    def in_force(self) -> dict[str, Any]:
        """Return every parameter's value, set or default."""
        return {name: self[name] for name in self.params}

    def _settings(self) -> Any:
        return self.in_force()

    def __getitem__(self, name: str) -> Any:
        if name not in self.params:
            raise unknown("parameter", name, self.params)
        return self._values.get(name, self.params[name].default)

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self._values.items())

    def __repr__(self) -> str:
        rows = [
            (name, param.describe(), param.default, self._values.get(name, ""))
            for name, param in self.params.items()
        ]
        table = pd.DataFrame(rows, columns=["id", "allowed", "default", "value"], dtype=object)
        return f"<ParamSet>\n{table.to_string(index=False)}" if rows else "<ParamSet: empty>"


def copy_with_containers(original: T) -> T:
    """Return a shallow copy of an object that has its own lists and dicts, also nested ones."""

    def own(value: Any) -> Any:
        if type(value) is dict:
            return {key: own(item) for key, item in value.items()}
        return list(value) if type(value) is list else value

    twin = copy(original)
    vars(twin).update(own(vars(original)))
    return twin


class Parameterised:
    """An object whose only part that changes in place is its `param_set`."""

    param_set: ParamSet

    def clone(self, deep: bool = True) -> Self:
        """Return a copy that can be changed without affecting this one, whatever `deep` is."""
        twin = copy_with_containers(self)
        twin.param_set = self.param_set.clone()
        return twin
