"""Ridge regression, with each row's prediction by a fit without its fold."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array

_PENALTIES = np.geomspace(1e-12, 1e3, 31)


@frozen(eq=False)
class Design:
    """Columns to regress on, with their cross-products in all rows and without each fold.

    Attributes
    ----------
    A : ndarray of shape (n_columns + 1, n_rows)
        The centred columns, and one of ones.
    centre : ndarray of shape (n_columns,)
        Their means.
    spans : list of slice
        The rows of each fold.
    grams : ndarray of shape (n_folds + 1, n_columns + 1, n_columns + 1)
        The cross-products; the last is for all rows.
    """

    A: Array
    centre: Array
    spans: Sequence[slice]
    grams: Array

    @classmethod
    def of(cls, B: Array, spans: Sequence[slice]) -> "Design":
        """Take columns by column and row."""
        A, centre = np.ones((len(B) + 1, B.shape[1])), B.mean(axis=1)
        np.subtract(B, centre[:, None], out=A[:-1])
        return cls(A, centre, spans, _without_each(A, A, spans))

    def fit(self, Y: Array, columns: Array | None = None) -> tuple[Array, Array, Array]:
        """See `ridge`; `columns` are those to use, by default all."""
        level = Y.mean(axis=1, keepdims=True)
        A, Y, grams = self.A, Y - level, self.grams
        kept = np.arange(len(A)) if columns is None else np.append(columns, len(A) - 1)
        if len(kept) < len(A):
            grams = grams.take(kept, axis=1).take(kept, axis=2)
        moments = _without_each(A, Y, self.spans)[:, kept]
        penalty = _best_penalty(grams[-1, :-1, :-1], moments[-1, :-1], np.vdot(Y, Y), Y.shape[1])
        solved = np.zeros((len(grams), len(Y), len(A)))
        penalties = np.diag([penalty] * (len(kept) - 1) + [1e-9])
        solved[..., kept] = np.linalg.solve(grams + penalties, moments).swapaxes(1, 2)
        held_out = np.hstack([b @ A[:, span] for b, span in zip(solved, self.spans, strict=False)])
        slopes = solved[-1, :, :-1]
        return level[:, 0] - slopes @ self.centre, slopes[:, kept[:-1]], held_out + level


def _without_each(A: Array, B: Array, spans: Sequence[slice]) -> Array:
    """Return A B' without each span of the rows, and last with all."""
    parts = np.zeros((len(spans) + 1, len(A), len(B)))
    for part, span in zip(parts, spans, strict=False):
        np.matmul(A[:, span], B[:, span].T, out=part)
    return np.asarray(np.subtract(parts.sum(axis=0), parts, out=parts))


def ridge(B: Array, Y: Array, spans: Sequence[slice]) -> tuple[Array, Array, Array]:
    """Return intercepts, slopes by output and column, and held-out predictions.

    `B` is by column and row, `Y` by output and row, and `spans` are the folds. The penalty is the
    one that generalised cross-validation prefers (Golub, Heath and Wahba 1979).
    """
    if len(B) <= B.shape[1]:
        return Design.of(B, spans).fit(Y)
    # The columns span no more directions than there are rows, so these stand in for them.
    centre = B.mean(axis=1)
    B = B - centre[:, None]
    spectrum, vectors = np.linalg.eigh(B.T @ B)
    kept = spectrum > 1e-12 * spectrum[-1]
    roots, vectors = np.sqrt(spectrum[kept]), vectors[:, kept].T
    intercepts, slopes, held_out = Design.of(vectors * roots[:, None], spans).fit(Y)
    slopes = slopes / roots @ vectors @ B.T
    return intercepts - slopes @ centre, slopes, held_out


def _best_penalty(gram: Array, moments: Array, squares: float, n: int) -> float:
    spectrum, vectors = np.linalg.eigh(gram)
    kept = spectrum > 1e-13 * spectrum.max(initial=0)
    explained = ((vectors.T @ moments) ** 2).sum(axis=1)[kept] / spectrum[kept]
    shrink = spectrum[kept] / (spectrum[kept] + n * _PENALTIES[:, None])
    errors = max(squares - explained.sum(), 0) + (1 - shrink) ** 2 @ explained
    # Leaving out a fold must leave more rows than effective parameters.
    freedom = 0.8 * n - 1 - shrink.sum(axis=1)
    criterion = np.where(freedom > 0, errors / (np.abs(freedom) + 0.2 * n) ** 2, np.inf)
    return float(n * _PENALTIES[len(criterion) - 1 - np.argmin(criterion[::-1])])
