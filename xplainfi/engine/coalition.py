"""Coalition: the features that are present, in a game whose players are feature sets."""

from collections.abc import Sequence

import numpy as np
from attrs import field, frozen

from xplainfi.base.types import Array


@frozen(cache_hash=True)
class Coalition:
    """A set of players, given by those that are absent.

    Attributes
    ----------
    absent : ndarray of int
        The absent players, in the order in which a sampler should draw them. That lets the
        coalitions of one ordering share fits, and is no part of the coalition's identity.
    row : int or None
        The one test row whose loss is wanted; None for the score of all.
    bits : bytes
        A bit for each absent player, which stays small where there are thousands.
    """

    absent: Array = field(eq=False)
    row: int | None
    bits: bytes

    @classmethod
    def without(cls, absent: Array | Sequence[int], row: int | None = None) -> "Coalition":
        """Make the coalition of all players but some."""
        players = np.asarray(absent, dtype=np.intp)
        return cls(players, row, np.packbits(np.bincount(players)).tobytes())

    @classmethod
    def of_rows(cls, absent: Array, rows: Sequence[int]) -> list["Coalition"]:
        """Make a coalition for each of some test rows, from marks of their absent players."""
        players, ends = np.nonzero(absent)[1], absent.sum(axis=1).cumsum().tolist()
        bits = np.packbits(absent, axis=1)
        return [
            cls(players[start:end], row, own.tobytes().rstrip(b"\0"))
            for start, end, row, own in zip([0, *ends], ends, rows, bits, strict=False)
        ]
