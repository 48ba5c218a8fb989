"""Coalition: the features that are present, in a game whose players are feature sets."""

from collections.abc import Sequence

import numpy as np
from attrs import field, frozen

from xplainfi.base.types import Array


@frozen
class Coalition:
    """A set of players, given by those that are absent.

    Attributes
    ----------
    absent : frozenset of int
        The absent players.
    row : int or None
        The one test row whose loss is wanted; None for the score of all.
    order : tuple of int
        The absent players in the order in which a sampler should draw them. It lets the coalitions
        of one ordering share fits, and is no part of the coalition's identity.
    """

    absent: frozenset[int]
    row: int | None
    order: tuple[int, ...] = field(eq=False)

    @classmethod
    def without(cls, absent: Array | Sequence[int], row: int | None = None) -> "Coalition":
        """Make the coalition of all players but some."""
        order = tuple(np.asarray(absent).tolist())
        return cls(frozenset(order), row, order)
