"""Finding groups of associated features."""

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from xplainfi.base.columns import ENCODABLE
from xplainfi.base.params import real
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array, Name
from xplainfi.core.as_task import copy_of_task
from xplainfi.core.task import Task
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.residual.inputs import Column, Rows

_MOST_ROWS, _ROWS_PER_INTERVAL, _MOST_INTERVALS = 20_000, 20, 20


def correlated_groups(task: Task, threshold: float = 0.7) -> dict[Name, list[Name]]:
    """Return groups of associated features, and the others as groups of one, for ``groups=``.

    Features that stand in for each other have little importance one by one, and get it as a group.

    The association of two features is the square root of the larger share of variance that one
    explains in the other, corrected for chance: that of a quantity's normal scores, or of a
    factor's indicators. For jointly normal features this is their absolute correlation, but it
    also finds curves. Groups are clusters with average linkage. A set of dummies, and the columns
    of an exact equation such as a total and its parts, always go together.

    Parameters
    ----------
    task : Task
        Its features may be of any type, with missing values. The target is not used, and of a
        large task only 20,000 rows are.
    threshold : float
        The least mean association at which two groups merge, from 0 to 1.

    Returns
    -------
    dict of name to list of features
        In the order of the task. A group is named after its features.

    Examples
    --------
    >>> from xplainfi import correlated_groups, sim_dgp_correlated
    >>> correlated_groups(sim_dgp_correlated(1000, r=0.9, random_state=1))
    {'x1+x2': ['x1', 'x2'], 'x3': ['x3'], 'x4': ['x4']}
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    threshold, task = real(None, 0, 1).check("threshold", threshold), copy_of_task(task)
    features = task.feature_names
    usable = [name for name in features if task.backend.type_of(name) in ENCODABLE]
    labels: dict[Name, object] = {name: (name,) for name in features}
    if len(usable) > 1:
        rows = np.sort(stream(0, "groups").permutation(task.row_ids)[:_MOST_ROWS])
        task.select(usable)
        problem, relations = (
            ConditionalResidualSampler(task).refitted(task, rows, 0).training_data()
        )
        distances = squareform(1 - associations(problem.rows), checks=False)
        clusters = fcluster(linkage(distances, "average"), 1 - threshold, "distance")
        linked = clusters[:, None] == clusters
        for names in relations.exact_sets():
            marks = problem.rows.inputs.mask(names)
            linked[marks.argmax()] |= marks
        labels |= zip(usable, connected_components(linked, directed=False)[1], strict=True)
    groups: dict[object, list[Name]] = {}
    for name, label in labels.items():
        groups.setdefault(label, []).append(name)
    return {_name(members): members for members in groups.values()}


def _name(members: list[Name]) -> Name:
    if len(members) > 4:
        return f"{members[0]}+{members[1]}+{len(members) - 2} more"
    return "+".join(map(str, members)) if len(members) > 1 else members[0]


def _partition(column: Column, codes: Array) -> csr_array:
    """Return indicators, by part and row, of a column's levels or intervals, and of missing."""
    parts, n = column.levels(codes), len(codes)
    n_intervals = min(max(2, n // _ROWS_PER_INTERVAL), _MOST_INTERVALS)
    if column.is_quantity and len(column.distinct) > n_intervals:
        middles = (np.cumsum(column.counts) - column.counts / 2) / column.counts.sum()
        parts = np.append((middles * n_intervals).astype(int), n_intervals)[parts]
    return csr_array((np.ones(n), (np.unique(parts, return_inverse=True)[1], np.arange(n))))


def associations(rows: Rows) -> Array:
    """Return the association of each pair of columns, from 0 to 1."""
    inputs, n = rows.inputs, len(rows)
    columns = list(inputs.columns.values())
    partitions = [
        _partition(column, codes) for column, codes in zip(columns, rows.real, strict=True)
    ]
    is_quantity = np.array([column.is_quantity for column in columns])
    scores = rows.matrix("ranks")[inputs.starts[:-1][is_quantity]]
    scores = (scores - scores.mean(axis=1, keepdims=True)) / scores.std(axis=1, keepdims=True)
    factors = np.flatnonzero(~is_quantity)
    indicators = vstack([csr_array((0, n)), *(partitions[j] for j in factors)]).T.tocsr()
    owners = np.repeat(np.arange(len(factors)), [partitions[j].shape[0] for j in factors])
    # The sums of squares that a constant explains, and that there are.
    constant = np.bincount(owners, indicators.sum(axis=0) ** 2 / n)
    shares, by_row = np.zeros((len(columns), len(columns))), np.ascontiguousarray(scores.T)
    for own, parts in zip(shares, partitions, strict=True):
        weights, spare = 1 / parts.sum(axis=1), n - parts.shape[0]
        own[is_quantity] = weights @ (parts @ by_row) ** 2 / n
        explained = np.bincount(owners, weights @ (parts @ indicators).power(2), len(factors))
        own[factors] = (explained - constant) / np.maximum(n - constant, 1e-9)
        # As for an adjusted R². Levels that hardly ever repeat explain nothing.
        own[:] = 1 - (1 - own) * (n - 1) / spare if spare >= 0.1 * n else 0
    both = np.ix_(is_quantity, is_quantity)
    shares[both] = np.maximum(shares[both], (scores @ by_row / n) ** 2)
    return np.asarray(np.sqrt(np.maximum(shares, shares.T).clip(0, 1)))
