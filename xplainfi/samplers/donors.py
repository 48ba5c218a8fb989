"""Copying values from other rows, never from the row itself."""

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.samplers.sampler import Request


def own_positions(request: Request, donor_ids: Array) -> Array:
    """Return where each requested row stands among the donors; -1 if it is not one of them."""
    if request.row_ids is None:
        return np.full(len(request.table), -1)
    return np.asarray(pd.Index(donor_ids).get_indexer(request.row_ids))


def pick_donors(request: Request, starts: Array | int, sizes: Array | int, own: Array) -> Array:
    """Pick a position per repeat and row, evenly from each row's range but for its own position."""
    inside = (own >= starts) & (own < starts + sizes)
    if np.any(sizes - inside < 1):
        raise InputError("A row has no other row to take values from; the sampler needs more rows.")
    uniform = request.rng.random((request.n_repeats, len(own)))
    uniform *= sizes - inside
    picked: Array = uniform.astype(np.intp)
    picked += starts
    if inside.any():
        picked += inside & (picked >= own)
    return picked
