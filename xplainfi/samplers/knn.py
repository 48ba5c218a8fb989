"""Copying values from the nearest rows."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from attrs import frozen
from scipy import sparse

from xplainfi.base.columns import ENCODABLE
from xplainfi.base.params import Param, integer
from xplainfi.base.standardise import Standardiser
from xplainfi.base.table import Draws, Table
from xplainfi.base.threads import count_threads
from xplainfi.base.types import Array, Name, Names, RandomState
from xplainfi.core.task import Task
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.donors import complete_donors, copied, copy_from_cells, own_positions
from xplainfi.samplers.request import Request

#: With more levels than this, their indicators are a sparse matrix.
_MOST_DENSE_LEVELS = 256


def _search_tree(tree: Any, power: int, X: Array, k: int) -> tuple[Array, Array]:
    """Return the distances to the k nearest points, and these. Near rows go together, for speed."""
    order, ranks = type(tree)(X).indices, range(1, k + 1)
    distances, points = tree.query(X[order], ranks, p=power, workers=count_threads(1e3 * len(X)))
    back = np.argsort(order)
    return distances[back], points[back]


@frozen(eq=False)
class _Points:
    """The distinct points among the donors, the donors at each, and an index to search them."""

    donors: Table
    point_of: Array
    counts: Array
    search: Callable[[Any, int], tuple[Array, Array]]

    def near(self, X: Array, own_point: Array, k: int) -> tuple[Array, Array, Array]:
        """Return the row, the point and its number of other donors, for all within the k-th."""
        found, rows, width = [], np.arange(X.shape[0]), k + 2
        while len(rows):
            distances, points = self.search(X[rows], min(width, len(self.counts)))
            others = self.counts[points] - (points == own_point[rows, None])
            kth = np.minimum((np.cumsum(others, axis=1) < k).sum(axis=1), points.shape[1] - 1)
            within = distances <= distances[np.arange(len(rows)), kth, None] * (1 + 1e-7)
            # If the last point found ties with the k-th, further ties may follow: search again.
            settled = ~within[:, -1] | (width >= len(self.counts))
            row, column = np.nonzero(within & settled[:, None])
            found.append((rows[row], points[row, column], others[row, column]))
            rows, width = rows[~settled], 4 * width
        row, point, count = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((point, row))
        return row[order], point[order], count[order]


class ConditionalKNNSampler(ConditionalSampler):
    """Copies features, jointly, from one of the k rows nearest in the conditioning columns.

    Rows tied with the k-th count too, and a row is never its own neighbour. The distance is
    Euclidean on z-scores or, if a conditioning column has levels, Gower's. A missing value is near
    other missing values. With more than a few conditioning columns no row is near, and importances
    are overstated.

    Parameters
    ----------
    task : Task
        The data.
    conditioning_set, random_state
        See `ConditionalSampler`.
    k : int
        The number of neighbours.

    Examples
    --------
    >>> from xplainfi import ConditionalKNNSampler, tsk
    >>> sampler = ConditionalKNNSampler(tsk("mtcars"), "disp", k=1)
    >>> sampler.sample("cyl", row_ids=[14, 19])["cyl"].tolist()
    [8.0, 4.0]
    """

    label = "Nearest neighbours"
    params: ClassVar[Mapping[str, Param]] = {"k": integer(5)}
    feature_types = ENCODABLE

    def __init__(
        self,
        task: Task,
        conditioning_set: Names | None = None,
        k: int = 5,
        *,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(task, conditioning_set, random_state=random_state, k=k)

    def _uses_gower(self, given: list[Name]) -> bool:
        return any(self.codecs[name].levels is not None for name in given)

    def _embed(self, codes: Array, given: list[Name]) -> Any:
        """Place rows so that the Euclidean, or for Gower's the Manhattan, distance is theirs."""
        gower = self._uses_gower(given)
        blocks: list[Any] = [np.zeros((len(codes), 1))]
        for name, values in zip(given, codes.T[..., None], strict=True):
            codec = self.codecs[name]
            known = self.training.codes(name, codec)
            observed = known[np.isfinite(known)]
            if codec.nominal:
                rows = np.flatnonzero(values >= 0).astype(np.int32)
                cells = np.full(len(rows), 0.5), (rows, values[rows, 0].astype(np.int32))
                blocks.append(sparse.coo_array(cells, (len(codes), codec.n_levels)))
            elif len(observed) and (spread := np.ptp(observed)):
                z = Standardiser.of(observed, ddof=1)
                scaled = Standardiser(z.mean, spread)(values) if gower else z(values)
                blocks.append(np.where(np.isfinite(values), scaled, 0))
            if len(observed) < len(known):
                blocks.append(np.isnan(values) / 2)
        if sum(self.codecs[name].n_levels for name in given) > _MOST_DENSE_LEVELS:
            return sparse.hstack([sparse.coo_array(block) for block in blocks], "csr")
        return np.hstack([block.toarray() if sparse.issparse(block) else block for block in blocks])

    def _index(self, features: list[Name], given: list[Name]) -> _Points:
        from scipy.spatial import KDTree
        from sklearn.neighbors import NearestNeighbors

        donors = complete_donors(self.training, features)
        codes = donors.matrix(given, self.codecs)
        _, first, point_of, counts = np.unique(
            np.nan_to_num(codes, nan=np.inf), True, True, True, 0
        )
        points = self._embed(codes[first], given)
        power, (n, p) = 1 if self._uses_gower(given) else 2, points.shape
        # A search tree gets about twice as slow with each column.
        if not sparse.issparse(points) and (p <= 7 or np.log2(n / 10) > p):
            search = partial(_search_tree, KDTree(points, 32), power)
        else:
            search = NearestNeighbors(p=power, algorithm="brute").fit(points).kneighbors
        return _Points(donors, point_of.ravel(), counts, search)

    def _draw(self, request: Request) -> Draws:
        features, given, n = request.features, request.given, len(request.table)
        if not given or len(self.rows) < 2:
            return copy_from_cells(request, complete_donors(self.training, features))
        index = self.learned((frozenset(features), *given), lambda: self._index(features, given))
        own = own_positions(request.row_ids, index.donors.row_ids, n)
        own_point = np.where(own >= 0, index.point_of[own], -1)
        row, point, count = index.near(
            self._embed(request.table.matrix(given, self.codecs), given),
            own_point,
            self.param_set["k"],
        )
        # A point stands for `count` equal donors. Number all rows' donors end to end, draw a number
        # in each row's range, and look up the point that it falls on.
        totals, ends = np.bincount(row, count, n).astype(np.intp), np.cumsum(count)
        place = (request.rng.random((request.n_repeats, n)) * totals).astype(np.intp)
        place += np.cumsum(totals) - totals
        entry = np.searchsorted(ends, place, side="right")
        by_point = np.argsort(index.point_of, kind="stable")
        place += ((np.cumsum(index.counts) - index.counts)[point] - (ends - count))[entry]
        place += (point[entry] == own_point) & (place >= np.argsort(by_point)[own])
        return copied(index.donors, features, by_point[place])
