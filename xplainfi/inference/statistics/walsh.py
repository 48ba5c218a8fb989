"""Order statistics of the Walsh averages (x_i + x_j) / 2, i <= j, in linear memory."""

import numpy as np

from xplainfi.base.types import Array

_FEWEST_SAMPLED = 2**12


def walsh_average(x: Array, rank: int) -> float:
    """Return the average of a given rank, counted from 0, for sorted `x`.

    For each i, the j that are still candidates form a range. A sample of the candidates gives two
    pivots that almost surely enclose the answer, and binary searches cut every range to them. The
    sample affects only the time.
    """
    n, rng = len(x), np.random.default_rng(0)
    rows, starts, ends = np.arange(n), np.arange(n), np.full(n, n)
    while True:
        alive = np.flatnonzero(ends > starts)
        rows, starts, ends = rows[alive], starts[alive], ends[alive]
        sizes = ends - starts
        total, n_sampled = int(sizes.sum()), max(n // 4, _FEWEST_SAMPLED)
        if total <= 8 * n_sampled:
            sums = _sums(x, rows, starts, sizes, np.arange(total))
            return float(np.partition(sums, rank)[rank] / 2)
        picks = np.sort(rng.integers(total, size=n_sampled))
        sample = np.sort(_sums(x, rows, starts, sizes, picks))
        centre, margin = int(rank / total * n_sampled), int(2 * n_sampled**0.5)
        low, high = sample[[max(centre - margin, 0), min(centre + margin, n_sampled - 1)]]
        own = x[rows]
        for pivot in (low, high):
            below = np.searchsorted(x, pivot - own, side="left").clip(starts, ends)
            if rank < (below - starts).sum():
                ends = below
                break
            through = np.searchsorted(x, pivot - own, side="right").clip(starts, ends)
            passed = int((through - starts).sum())
            if rank < passed:
                return float(pivot / 2)
            starts, rank = through, rank - passed
        if (ends - starts).sum() == total:  # What is left differs only by rounding.
            return float(sample[centre] / 2)


def _sums(x: Array, rows: Array, starts: Array, sizes: Array, picks: Array) -> Array:
    """Return the sums of the candidates with some sorted numbers, counted range after range."""
    bounds = np.cumsum(sizes)
    which = np.searchsorted(bounds, picks, side="right")
    return np.asarray(x[rows[which]] + x[starts[which] + picks - (bounds - sizes)[which]])
