"""Areas under the ROC and precision-recall curves, for many repeats at once."""

import numpy as np

from xplainfi.base.types import Array

# Matrix products round the same row differently in different batches. Probabilities this close,
# relative to their distance from 0 or 1, count as tied, so that an area does not depend on that.
_TIE = 1e-12


def tie_width(scores: Array) -> Array:
    """Return how far another probability may be from each of these and still tie with it."""
    return np.asarray(_TIE * np.maximum(np.minimum(scores, 1 - scores), 0))


def roc_area(scores: Array, positive: Array, weights: Array | None) -> Array:
    """Return the weighted share of pairs in which a positive row outscores a negative one.

    Parameters
    ----------
    scores : ndarray of shape (n_repeats, n_rows)
        Probabilities. A tie counts half.
    positive : ndarray of shape (n_rows,)
        Marks the positive rows.
    weights : ndarray of shape (n_rows,) or None
        The rows' weights.
    """
    high, low = np.compress(positive, scores, axis=1), np.compress(~positive, scores, axis=1)
    width, n_high, n_low = tie_width(high), high.shape[1], low.shape[1]
    wins = np.zeros(len(scores))
    for side, shifted in enumerate((high - width, high + width)):
        # Non-negative floats sort like their bits. The sign bit makes room for the class, which
        # puts the positive rows first among ties in one pass and last in the other.
        keys = np.hstack([shifted, low]).view(np.uint64)
        keys <<= np.uint64(1)
        (keys[:, :n_high] if side else keys[:, n_high:])[...] |= np.uint64(1)
        if weights is None:
            keys.sort(axis=1)
            marked = (keys & np.uint64(1)).view(np.int64) @ np.arange(n_high + n_low)
            positions = marked if side else (n_high + n_low) * (n_high + n_low - 1) // 2 - marked
            wins += positions - n_high * (n_high - 1) // 2
        else:
            order = keys.argsort(axis=1)
            ordered = np.concatenate([weights[positive], weights[~positive]])[order]
            below = np.cumsum(ordered * (order >= n_high), axis=1)
            wins += (below * ordered * (order < n_high)).sum(axis=1)
    pairs = (
        n_high * n_low if weights is None else weights[positive].sum() * weights[~positive].sum()
    )
    return np.asarray(wins / (2 * pairs))


def roc_linearised(scores: Array, positive: Array, weights: Array | None) -> Array:
    """Return, for one repeat, the area plus each row's influence on it (DeLong's placements)."""
    weights = np.ones(len(scores)) if weights is None else weights
    order, width = np.argsort(scores), tie_width(scores)
    first = np.searchsorted(scores[order], scores - width, side="left")
    last = np.searchsorted(scores[order], scores + width, side="right")

    def share_below(members: Array) -> Array:
        running = np.append(0, np.cumsum((weights * members)[order]))
        return np.asarray((running[first] + running[last]) / (2 * running[-1]))

    placements = np.where(positive, share_below(~positive), 1 - share_below(positive))
    share = weights[positive].sum() / weights.sum()
    area = (weights * placements)[positive].sum() / weights[positive].sum()
    return np.asarray(area + (placements - area) / np.where(positive, share, 1 - share))


def precision_recall_area(scores: Array, positive: Array, weights: Array | None) -> float:
    """Return the area for one repeat, interpolating linearly in the counts between thresholds."""
    weights = np.ones(len(scores)) if weights is None else weights
    order = np.argsort(-scores)
    ranked = scores[order]
    ends = np.flatnonzero(np.append(ranked[:-1] - ranked[1:] > tie_width(ranked[1:]), True))
    hits = np.append(0, np.cumsum((weights * positive)[order])[ends])
    called = np.append(0, np.cumsum(weights[order])[ends])
    if not 0 < hits[-1] < called[-1]:
        return np.nan
    step = np.diff(hits) > 0
    gained, hits_before, called_before = np.diff(hits)[step], hits[:-1][step], called[:-1][step]
    # Along a step, the number of rows called positive is slope * hits + offset.
    slope = np.diff(called)[step] / gained
    offset = called_before - slope * hits_before
    growth = np.log(called[1:][step] / np.where(called_before > 0, called_before, 1))
    return float(((gained - offset / slope * growth) / slope).sum() / hits[-1])
