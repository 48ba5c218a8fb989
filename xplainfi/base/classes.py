"""Recognising other libraries' objects without importing those libraries."""

import sys
from typing import Any


def is_instance(x: Any, *paths: str) -> bool:
    """Say whether an object is an instance of a class such as "sklearn.pipeline.Pipeline".

    Subclasses count. A module that nobody has imported has no instances.
    """
    for path in paths:
        module, _, name = path.rpartition(".")
        if isinstance(x, getattr(sys.modules.get(module), name, ())):
            return True
    return False


def class_key(x: Any) -> str:
    """Name an object's exact class with its package, such as "sklearn.Ridge".

    A subclass has another key, since it may behave in any way.
    """
    return f"{package_of(x)}.{type(x).__name__}"


def package_of(x: Any) -> str:
    """Name the package that defines an object's exact class."""
    return type(x).__module__.partition(".")[0]
