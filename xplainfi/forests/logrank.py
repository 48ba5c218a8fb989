"""Growing a survival tree by the log-rank statistic (Ishwaran et al. 2008).

At the m-th time of an event in a node, let Y_m rows be at risk, L_m of them on the left side, and
let d_m have the event. With H the sum of d_m / Y_m up to a row's time, the statistic is U² / V:

    U = Σ over the left rows of (event - H),
    V = Σ_m c_m (L_m / Y_m) (1 - L_m / Y_m),  c_m = d_m (Y_m - d_m) / (Y_m - 1).

If A and B are the running sums of c_m / Y_m and c_m / Y_m², V is the sum of A over the left rows
less the sum, over their pairs, of B at the earlier time. So moving a row to the left takes
O(log n) steps, rather than one for each time.
"""

from typing import NamedTuple

import numpy as np

from xplainfi.base.types import Array
from xplainfi.forests.cart.splits import Limits, midpoint, uniform
from xplainfi.kernels.fenwick import add_at, sum_up_to
from xplainfi.kernels.jit import allocating_kernel

#: A variance below this is 0 but for rounding.
_NO_VARIANCE = 1e-9


class Sample(NamedTuple):
    """The training rows in the order of their times.

    Attributes
    ----------
    columns : ndarray of shape (n_columns, n_rows)
        The features.
    step : ndarray of shape (n_rows,)
        The number of each row's time among the distinct ones.
    event, counts : ndarray of shape (n_rows,)
        Whether it had the event, and how often the tree has drawn it.
    """

    columns: Array
    step: Array
    event: Array
    counts: Array


class Grown(NamedTuple):
    """Room for a tree.

    Attributes
    ----------
    feature, threshold, left : ndarray of shape (n_nodes,)
        The right child follows the left one, which is -1 in a leaf.
    jumps, leaf : ndarray of shape (n_rows,)
        The jump of its leaf's cumulative hazard that each row's time gets, and that leaf.
    """

    feature: Array
    threshold: Array
    left: Array
    jumps: Array
    leaf: Array


@allocating_kernel
def _tabulate(sample: Sample, rows: Array, places: Array, sums: Array, jumps: Array) -> int:
    """Give each row its number of event times so far, and these their H, A and B; count them."""
    at_risk, n_times, start = 0.0, 0, 0
    for row in rows:
        at_risk += sample.counts[row]
    while start < len(rows):
        end, events, leaving = start, 0.0, 0.0
        while end < len(rows) and sample.step[rows[end]] == sample.step[rows[start]]:
            events += sample.counts[rows[end]] * sample.event[rows[end]]
            leaving += sample.counts[rows[end]]
            end += 1
        jumps[rows[start]] = events / at_risk
        if events:
            c = events * (at_risk - events) / max(at_risk - 1, 1) / at_risk
            sums[n_times + 1, 0] = sums[n_times, 0] + events / at_risk
            sums[n_times + 1, 1] = sums[n_times, 1] + c
            sums[n_times + 1, 2] = sums[n_times, 2] + c / at_risk
            n_times += 1
        for i in range(start, end):
            places[i] = n_times
            jumps[rows[i]] *= i == start
        start, at_risk = end, at_risk - leaving
    return n_times


@allocating_kernel
def _best_cut(
    sample: Sample, rows: Array, values: Array, places: Array, sums: Array, least: int, size: float
) -> tuple[float, float]:
    """Return the largest statistic of a column's cuts, or -1, and its threshold."""
    order, weights, earlier = np.argsort(values), np.zeros(len(sums)), np.zeros(len(sums))
    score = variance = n_left = n_at_risk = 0.0
    best, threshold = -1.0, 0.0
    for position in range(len(order) - 1):
        i = order[position]
        count, place = sample.counts[rows[i]], places[i]
        hazard, a, b = sums[place, 0], sums[place, 1], sums[place, 2]
        if place:
            pairs = sum_up_to(earlier, place) + b * (n_at_risk - sum_up_to(weights, place))
            variance += count * (a - 2 * pairs - count * b)
            add_at(weights, place, count)
            add_at(earlier, place, count * b)
            n_at_risk += count
        score, n_left = score + count * (sample.event[rows[i]] - hazard), n_left + count
        low, high = values[i], values[order[position + 1]]
        usable = low < high and least <= n_left <= size - least and variance > _NO_VARIANCE
        if usable and score * score / variance > best:
            best, threshold = score * score / variance, midpoint(low, high)
    return best, threshold


@allocating_kernel
def grow_tree(sample: Sample, rows: Array, limits: Limits, counter: Array, grown: Grown) -> int:
    """Grow a tree on the rows that it has drawn, and return its number of nodes."""
    n, candidates = len(rows), np.arange(len(sample.columns))
    spans = np.zeros((2 * n, 3), np.intp)  # Each node's first row, end of its rows, and depth.
    places, sums, values, right = (
        np.zeros(n, np.intp),
        np.zeros((n + 1, 3)),
        np.zeros(n),
        rows.copy(),
    )
    spans[0, 1], n_nodes, node = n, 1, 0
    while node < n_nodes:
        start, end, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        own, size, best = rows[start:end], 0.0, -1.0
        n_times = _tabulate(sample, own, places, sums, grown.jumps)
        for row in own:
            size, grown.leaf[row] = size + sample.counts[row], node
        splittable = n_times and size >= limits.least_to_split and depth < limits.most_depth
        for c in range(limits.n_candidates if splittable else 0):
            other = c + int(uniform(counter) * (len(candidates) - c))
            candidates[c], candidates[other] = candidates[other], candidates[c]
            for i in range(len(own)):
                values[i] = sample.columns[candidates[c], own[i]]
            statistic, threshold = _best_cut(
                sample,
                own,
                values[: len(own)],
                places,
                sums[: n_times + 1],
                limits.least_in_child,
                size,
            )
            if statistic > best:
                best, grown.feature[node], grown.threshold[node] = (
                    statistic,
                    candidates[c],
                    threshold,
                )
        if best >= 0:
            n_left = n_right = 0
            for row in own:  # Each side stays in the order of the times.
                if sample.columns[grown.feature[node], row] <= grown.threshold[node]:
                    own[n_left], n_left = row, n_left + 1
                else:
                    right[n_right], n_right = row, n_right + 1
            for i in range(n_right):
                own[n_left + i] = right[i]
            for side, first, last in ((0, start, start + n_left), (1, start + n_left, end)):
                child = spans[n_nodes + side]
                child[0], child[1], child[2] = first, last, depth + 1
            grown.left[node], n_nodes = n_nodes, n_nodes + 2
        node += 1
    return n_nodes
