"""What a sampler is asked to draw, and the random numbers that it gets for that."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any, TypeVar

import numpy as np
from attrs import frozen

from xplainfi.base.seeds import stream
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name

T = TypeVar("T")


class SharedDraws:
    """Holds random things, such as a knockoff matrix, that several requests share."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._made: dict[Any, Any] = {}

    def get(self, key: Any, make: Callable[[np.random.Generator], T]) -> T:
        """Return what `make` returns; it is called once per key, with that key's own stream."""
        if key not in self._made:
            self._made[key] = make(stream(self.seed, key))
        value: T = self._made[key]
        return value


@frozen(eq=False)
class Request:
    """What a sampler is asked to draw.

    Attributes
    ----------
    features : list of column labels
        The columns to draw, jointly.
    given : list of column labels
        The columns to condition on; none of them is in `features`.
    table : Table
        The rows to draw for.
    row_ids : ndarray or None
        Their ids, if they belong to the sampler's task. A row must not be its own donor.
    n_repeats : int
        The number of draws per row.
    rng : Generator
        The source of random numbers for these draws.
    shared : SharedDraws
        Random things that the requests for all features share in these repeats.
    common_numbers : bool
        Whether a feature should get the same random numbers in every request (common random
        numbers). `stream` and `normals` see to that.
    """

    features: list[Name]
    given: list[Name]
    table: Table
    row_ids: Array | None
    n_repeats: int
    rng: np.random.Generator
    shared: SharedDraws
    common_numbers: bool = False

    def stream(self, name: Name) -> np.random.Generator:
        """Return the random numbers for one of the features."""
        return stream(self.shared.seed, "feature", name) if self.common_numbers else self.rng

    def normals(self) -> Array:
        """Return standard normal numbers, with a row per feature and a column per draw."""
        size = self.n_repeats * len(self.table)
        if not self.common_numbers:
            return self.rng.standard_normal((len(self.features), size))
        make = methodcaller("standard_normal", size)
        return np.array([self.shared.get(("normals", name), make) for name in self.features])
