"""Copying values from other rows, never from the row itself."""

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Array, Name
from xplainfi.samplers.request import Request


def own_positions(row_ids: Array | None, donor_ids: Array, n_rows: int) -> Array:
    """Return where each row stands among the donors; -1 if it is not one of them."""
    if row_ids is None:
        return np.full(n_rows, -1)
    return np.asarray(pd.Index(donor_ids).get_indexer(row_ids))


def pick_donors(uniform: Array, cells: Array, donor_cells: Array, own: Array) -> Array:
    """Pick donors evenly from each row's cell or, if that has no other donor, from all.

    Parameters
    ----------
    uniform : ndarray of shape (n_repeats, n_rows)
        Random numbers from 0 to 1.
    cells : ndarray of shape (n_rows,) or (n_repeats, n_rows)
        The cell of each row.
    donor_cells : ndarray of shape (n_donors,)
        The cell of each donor.
    own : ndarray of shape (n_rows,)
        From `own_positions`.
    """
    order = np.argsort(donor_cells, kind="stable")
    counts = np.bincount(donor_cells, minlength=cells.max() + 1)
    starts, sizes = (np.cumsum(counts) - counts)[cells], counts[cells]
    among_donors = own >= 0
    if among_donors.any():
        if len(order) < 2:
            raise InputError("A row has no other row to take values from; the sampler needs more.")
        own = np.where(among_donors, np.argsort(order)[own], len(order))
        sizes = sizes - ((own >= starts) & (own < starts + sizes))
    if (alone := sizes < 1).any():
        starts, sizes = starts * ~alone, np.where(alone, len(order) - among_donors, sizes)
    picked = (uniform * sizes).astype(np.intp)
    picked += starts
    if among_donors.any():
        picked += (own >= starts) & (picked >= own)
    return np.asarray(order.take(picked))


def copied(donors: Table, features: list[Name], index: Array) -> Draws:
    """Return the draws that copy some features, jointly, from the donors at `index`."""
    return Draws({name: donors[name] for name in features}, index, (donors.row_ids.take(index),))


def copy_from_cells(
    request: Request, donors: Table, cells: Array | None = None, donor_cells: Array | None = None
) -> Draws:
    """Copy the requested features from a donor in each row's cell; by default all share one."""
    n = len(request.table)
    if cells is None or donor_cells is None:
        cells, donor_cells = np.zeros(n, dtype=np.intp), np.zeros(len(donors), dtype=np.intp)
    own = own_positions(request.row_ids, donors.row_ids, n)
    index = pick_donors(request.rng.random((request.n_repeats, n)), cells, donor_cells, own)
    return copied(donors, request.features, index)


def complete_donors(donors: Table, features: list[Name]) -> Table:
    """Return the donors in which some features are observed, or all if hardly any is."""
    missing = np.any([pd.isna(donors[name]) for name in features], axis=0)
    return donors.take(np.flatnonzero(~missing)) if 0 < missing.sum() < len(donors) - 1 else donors
