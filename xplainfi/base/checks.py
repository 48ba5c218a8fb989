"""Checks of the arguments that many public functions share."""

from collections import Counter
from collections.abc import Collection, Iterable
from numbers import Real

import numpy as np

from xplainfi.base.errors import InputError, listing, unknown
from xplainfi.base.types import Name, Names


def check_choice(argument: str, value: object, choices: Collection[str]) -> str:
    """Return the choice that `value` names; as in R, a unique prefix is enough."""
    if isinstance(value, str) and value:
        if value in choices:
            return value
        matches = [choice for choice in choices if choice.startswith(value)]
        if len(matches) == 1:
            return matches[0]
    raise unknown(argument, value, choices)


def check_count(argument: str, value: object, least: int = 1) -> int:
    """Return `value` as a whole number of at least `least`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if number.is_integer() and number >= least:
            return int(number)
    raise InputError(f"`{argument}` must be a whole number of at least {least}, got {value!r}.")


def as_names(value: Names) -> list[Name]:
    """Return one label, or a collection of them, as a list."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value]
    return [item.item() if isinstance(item, np.generic) else item for item in value]


def check_names(argument: str, value: Names, known: Iterable[Name], kind: str) -> list[Name]:
    """Return `value` as a list of distinct labels, all of them among the known ones."""
    names, options = as_names(value), dict.fromkeys(known)
    for name in names:
        if isinstance(name, list | dict | set):
            raise InputError(f"`{argument}` must be a flat list of names, but holds {name!r}.")
        if name not in options:
            raise InputError(f"In `{argument}`: {unknown(kind, name, options)}")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"`{argument}` names {listing(repeated)} more than once; list each once.")
    return names
