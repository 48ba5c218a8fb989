"""Ridge regression that adds the curves and the products that its residuals call for."""

import numpy as np
from attrs import evolve, frozen
from scipy.special import chdtri

from xplainfi.base.types import Array

_KNOTS = np.array([0.02, 0.08, 0.18, 0.29, 0.4, 0.5, 0.6, 0.71, 0.82, 0.92, 0.98])
_PENALTIES = np.geomspace(1e-10, 1e3, 27)
_ROUNDS, _TERMS_PER_ROUND, _MOST_SCREENED = 6, 4, 100
#: The level of the test for adding a term: the chance per round of adding one that is only noise.
_FALSE_ALARM = 0.01


@frozen(eq=False)
class Smoother:
    """A fitted model that is linear in some columns, in hinges of some and in some products.

    Attributes
    ----------
    columns : ndarray
        The columns that enter as they are: all, or those that stand out, whichever predicts better.
    curves : dict of int to ndarray
        The knots of each column that has a curve.
    products : list of pair of int
        The columns that are multiplied.
    intercepts, slopes : ndarray
        The coefficients, with one column per output.
    held_out : ndarray of shape (n_rows, n_outputs)
        Each training row's prediction by a fit without its fold.
    error : float
        The sum of the squared errors of these.
    weights : ndarray
        How much each column matters, for `leading`.
    """

    columns: Array
    curves: dict[int, Array]
    products: list[tuple[int, int]]
    intercepts: Array
    slopes: Array
    held_out: Array
    error: float
    weights: Array

    @classmethod
    def fit(cls, Z: Array, Y: Array, folds: Array) -> "Smoother":
        """Fit one or several outputs; a round of new terms stays only if it predicts better."""
        everything = np.arange(Z.shape[1])
        dense = cls._of(Z, Y, folds, everything, {}, [])
        sparse = cls._of(Z, Y, folds, everything[:0], {}, [])
        for _ in range(_ROUNDS):
            columns = np.union1d(sparse.columns, _correlated(Z, Y - sparse.held_out))
            if len(columns) == len(sparse.columns):
                break
            sparse = cls._of(Z, Y, folds, columns, {}, [])
        model = min(sparse, dense, key=lambda each: each.error)
        screened = dense.leading(_MOST_SCREENED)
        knots, bins = _bins(Z, screened)
        for _ in range(_ROUNDS):
            residuals = Y - model.held_out
            curves = model.curves | {j: knots[j] for j in _bent(bins, residuals, model.curves)}
            products = model.products + _interacting(Z, screened, residuals, model.products)
            if (len(curves), len(products)) == (len(model.curves), len(model.products)):
                break
            involved = [*curves, *np.ravel(products), *_correlated(Z, residuals)]
            columns = np.union1d(model.columns, involved).astype(np.intp)
            if (richer := cls._of(Z, Y, folds, columns, curves, products)).error >= model.error:
                break
            model = richer
        return evolve(model, weights=np.maximum(model.weights, 1e-6 * dense.weights))

    @classmethod
    def _of(
        cls,
        Z: Array,
        Y: Array,
        folds: Array,
        columns: Array,
        curves: dict[int, Array],
        products: list[tuple[int, int]],
    ) -> "Smoother":
        intercepts, slopes, held_out = _ridge(_basis(Z, columns, curves, products), Y, folds)
        weights = np.zeros(Z.shape[1])
        weights[columns] = np.abs(slopes[: len(columns)]).sum(axis=1)
        weights[[*curves, *(j for pair in products for j in pair)]] = np.inf
        error = ((Y - held_out) ** 2).sum()
        return cls(columns, curves, products, intercepts, slopes, held_out, error, weights)

    def predict(self, Z: Array) -> Array:
        """Return the outputs of some rows."""
        return np.asarray(
            _basis(Z, self.columns, self.curves, self.products) @ self.slopes + self.intercepts
        )

    def leading(self, count: int) -> Array:
        """Return the columns that matter most, those of curves and products first."""
        return np.sort(np.argsort(-self.weights, kind="stable")[:count])


def _basis(
    Z: Array, columns: Array, curves: dict[int, Array], products: list[tuple[int, int]]
) -> Array:
    start = len(columns)
    basis = np.empty((start + sum(map(len, curves.values())) + len(products), len(Z)))
    basis[:start] = Z.T[columns]
    for j, knots in curves.items():
        hinges = np.subtract(Z[:, j], knots[:, None], out=basis[start : start + len(knots)])
        np.maximum(hinges, 0, out=hinges)
        start += len(knots)
    for row, (a, b) in zip(basis[start:], products, strict=True):
        np.multiply(Z[:, a], Z[:, b], out=row)
    return basis.T


def _ridge(B: Array, Y: Array, folds: Array) -> tuple[Array, Array, Array]:
    """Return intercepts, slopes and held-out predictions, with the penalty that GCV prefers."""
    n, centre, level = len(B), B.mean(axis=0), Y.mean(axis=0)
    B, Y, wide = B - centre, Y - level, B.shape[1] > n
    spectrum, vectors = np.linalg.eigh(B @ B.T if wide else B.T @ B)
    kept = spectrum > 1e-12 * spectrum.max(initial=0)
    spectrum, vectors = spectrum[kept], vectors[:, kept]
    directions = B.T @ vectors / np.sqrt(spectrum) if wide else vectors
    P = np.column_stack([B @ directions, np.ones(n)])
    moments = P.T @ Y
    explained = (moments[:-1] ** 2).sum(axis=1) / spectrum
    shrink = spectrum / (spectrum + n * _PENALTIES[:, None])
    errors = max((Y**2).sum() - explained.sum(), 0) + (1 - shrink) ** 2 @ explained
    # Leaving out a fold must leave more rows than effective parameters.
    freedom = 0.8 * n - 1 - shrink.sum(axis=1)
    criterion = np.where(freedom > 0, errors / (freedom + 0.2 * n) ** 2, np.inf)
    penalty = n * _PENALTIES[len(criterion) - 1 - np.argmin(criterion[::-1])]
    diagonal, held_out = np.append(spectrum + penalty, n + 1e-9), np.empty_like(Y)
    for fold in range(folds.max() + 1):
        rows = np.flatnonzero(folds == fold)
        own = P[rows]
        held_out[rows] = own @ np.linalg.solve(
            np.diag(diagonal) - own.T @ own, moments - own.T @ Y[rows]
        )
    slopes = directions @ (moments / diagonal[:, None])[:-1]
    return level - centre @ slopes, slopes, held_out + level


def _bins(Z: Array, screened: Array) -> tuple[dict[int, Array], dict[int, Array]]:
    """Return the knots of the columns that have more than two values, and each row's interval."""
    knots, bins = {}, {}
    shares = _KNOTS if len(Z) >= 500 else _KNOTS[1::2]
    for j in map(int, screened):
        ordered = np.sort(Z[:, j])
        inner = np.unique(ordered[(shares * len(Z)).astype(int)])
        if len(inner := inner[(inner > ordered[0]) & (inner < ordered[-1])]):
            knots[j], bins[j] = inner, (Z[:, j] > inner[:, None]).sum(axis=0)
    return knots, bins


def _strongest(statistics: Array, degrees: Array | int) -> Array:
    """Return the few candidates whose chi-square statistics are beyond chance, adjusted for all."""
    excess = statistics / chdtri(degrees, _FALSE_ALARM / max(1, len(statistics)))
    best = np.argsort(-excess)[:_TERMS_PER_ROUND]
    return np.asarray(best[excess[best] > 1])


def _correlated(Z: Array, residuals: Array) -> Array:
    """Return the columns that follow the residuals."""
    centred = Z - Z.mean(axis=0)
    statistics = (centred.T @ residuals) ** 2 / (centred.T**2 @ residuals**2 + 1e-300)
    return _strongest(statistics.sum(axis=1), residuals.shape[1])


def _bent(bins: dict[int, Array], residuals: Array, taken: dict[int, Array]) -> list[int]:
    """Return the columns over whose intervals the residuals' means differ from 0."""
    columns, statistics, degrees = [j for j in bins if j not in taken], [], []
    for j in columns:
        sums, squares = (
            np.array([np.bincount(bins[j], output) for output in residuals.T**power])
            for power in (1, 2)
        )
        statistics.append((sums**2 / (squares + 1e-300)).sum())
        degrees.append(sums.size)
    return [columns[i] for i in _strongest(np.array(statistics), np.array(degrees))]


def _interacting(
    Z: Array, screened: Array, residuals: Array, taken: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Return the pairs of columns, squares included, whose products follow the residuals."""
    centred = Z[:, screened] - Z[:, screened].mean(axis=0)
    statistics = np.zeros((len(screened), len(screened)))
    for output in residuals.T:
        weighted = centred * output[:, None]
        statistics += (weighted.T @ centred) ** 2 / ((weighted**2).T @ centred**2 + 1e-300)
    first, second = np.triu_indices(len(screened))
    best = _strongest(statistics[first, second], residuals.shape[1])
    pairs = zip(screened[first[best]].tolist(), screened[second[best]].tolist(), strict=True)
    return [pair for pair in pairs if pair not in taken]
