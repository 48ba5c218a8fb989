"""Gradient boosting (Friedman 2001) for the default sampler, which makes hundreds of small fits.

The trees are symmetric (Prokhorenkova et al. 2018) and split on columns of up to 255 bins. With
several classes, splits are searched for one random projection of the gradients, and the leaves
have a value for each class (Iosipoi and Vakhrushev 2022).
"""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.links import apply_link
from xplainfi.base.types import Array

#: The largest byte, which as a cut does not split.
NO_CUT = 255
_RATE, _MOST_TREES, _PATIENCE = 0.25, 300, 8
#: A tree counts as progress if it lowers the held-out loss by this share.
_PROGRESS = 1e-3
#: A tree's splits are searched on a share of the rows, up to a number that the sums can hold.
_SEARCHED_SHARE, _MOST_SEARCHED = 0.8, 8192
#: After the first tree, each tries the columns that have done best so far, and a few others.
_PROVEN, _EXPLORED = 7, 4


@frozen(eq=False)
class Booster:
    """Trees whose values add up.

    Attributes
    ----------
    trees : ndarray of shape (n_trees, depth, 2)
        The column and the cut of each level.
    values : ndarray of shape (n_trees, n_outputs, 2**depth)
        The leaves' values.
    """

    trees: Array
    values: Array

    @classmethod
    def mean(cls, boosters: Sequence["Booster"]) -> "Booster":
        """Return the booster that predicts the mean of some."""
        values = np.concatenate([each.values for each in boosters]) / np.float32(len(boosters))
        return cls(np.concatenate([each.trees for each in boosters]), values)

    def predict(self, bins: Array) -> Array:
        """Return scores by output and row, for bins by column and row."""
        from xplainfi.forests.boosting_kernels import add_trees

        scores = np.zeros((self.values.shape[1], bins.shape[1]), dtype=np.float32)
        add_trees(bins, self.trees, self.values, scores, np.empty(1024, dtype=np.uint8))
        return scores


class SquaredError:
    """The loss for numbers, by output and row."""

    penalty = 5.0

    def __init__(self, y: Array, n_train: int) -> None:
        self._train, self._held_out = np.hsplit(y.astype(np.float32), [n_train])
        self._ones = np.ones(self._train.shape, dtype=np.float32)

    def at(self, scores: Array) -> tuple[Array, Array, float]:
        """Return the training rows' negative gradient and hessian, and the held-out loss."""
        n = self._train.shape[1]
        errors = (self._held_out - scores[:, n:]).ravel()
        return self._train - scores[:, :n], self._ones, float(errors @ errors)


class LogLoss:
    """The loss for indicators of classes, by class and row. Two classes have one score."""

    penalty = 1.0

    def __init__(self, y: Array, n_train: int) -> None:
        self._train, self._held_out = np.hsplit(y.astype(np.float32), [n_train])

    def at(self, scores: Array) -> tuple[Array, Array, float]:
        """Return the training rows' negative gradient and hessian, and the held-out loss."""
        (k, n), prob = (len(scores), self._train.shape[1]), apply_link(scores, "logit")
        own = np.einsum("ki,ki->i", prob[:, n:], self._held_out)
        # A tenth of a percent per row is good enough, so the loss is kept above that.
        loss = float(-np.log(own + 1e-4).sum()) + 1e-2 * len(own)
        prob = prob[-k:, :n]
        return self._train[-k:] - prob, prob * (1 - prob), loss


def boost(
    bins: Array,
    n_bins: Array,
    loss: SquaredError | LogLoss,
    scores: Array,
    merits: Array,
    rng: np.random.Generator,
    planned: Array | None = None,
) -> tuple[Booster, Array]:
    """Add trees for as long as that helps the last rows, which `loss` holds out.

    Parameters
    ----------
    bins, n_bins : ndarray
        The inputs by column and row, as bytes, and each column's number of bins.
    loss : SquaredError or LogLoss
        Has the targets.
    scores : ndarray of shape (n_outputs, n_rows)
        Where to start.
    merits : ndarray of shape (n_columns,)
        How useful each column has been, which is updated: infinite if it has not been tried, and
        minus that if it must not be.
    rng : Generator
        Chooses rows and columns.
    planned : ndarray, optional
        Trees whose splits are taken first, without a search.

    Returns
    -------
    The booster, and the scores of the held-out rows.
    """
    from xplainfi.forests.boosting_kernels import search, step

    scores = np.array(scores, dtype=np.float32, order="C")
    gradient, hessian, lowest = loss.at(scores)
    (k, n), depth = gradient.shape, _depth(scores.shape[1])
    n_searched = min(int(_SEARCHED_SHARE * n) + 1, n, _MOST_SEARCHED)
    trees = np.full((_MOST_TREES, depth, 2), (0, NO_CUT), dtype=np.intp)
    values = np.empty((_MOST_TREES, k, 2**depth), dtype=np.float32)
    n_planned = 0 if planned is None else len(planned)
    trees[:n_planned] = planned if planned is not None else 0
    leaves, sums = np.empty(scores.shape[1], dtype=np.uint8), np.empty((2**depth, 2))
    room = np.empty(n_searched, dtype=np.int64), np.empty(256 << depth, dtype=np.int64)
    starts = rng.integers(n - n_searched + 1, size=_MOST_TREES).tolist()
    n_kept, kept, deadline = 0, scores[:, n:].copy(), n_planned + _PATIENCE
    for t, start in enumerate(starts):
        if t >= n_planned:
            candidates, rows = _candidates(merits, rng), slice(start, start + n_searched)
            found = np.zeros(len(candidates))
            g, h = _projected(gradient[:, rows], hessian[:, rows], rng)
            search(
                bins, n_bins, candidates, start, g, h, loss.penalty, trees[t], found, leaves, *room
            )
            merits[candidates] = 0.7 * np.fmin(merits[candidates], 2 * found + 10) + 0.3 * found
        step(
            bins, trees[t], gradient, hessian, loss.penalty, _RATE, values[t], scores, leaves, sums
        )
        gradient, hessian, held_out = loss.at(scores)
        if held_out < (1 - _PROGRESS) * lowest:
            n_kept, kept, lowest = t + 1, scores[:, n:].copy(), held_out
            deadline = max(deadline, n_kept + _PATIENCE)
        if t + 1 >= deadline:
            break
    return Booster(trees[:n_kept].copy(), values[:n_kept].copy()), kept


def _depth(n_rows: int) -> int:
    return 4 if n_rows < 500 else 5 if n_rows < 4000 else 6


def _candidates(merits: Array, rng: np.random.Generator) -> Array:
    """Return the columns that a tree may split on."""
    order = np.argsort(-merits, kind="stable")[: np.count_nonzero(merits > -np.inf)]
    if len(order) <= _PROVEN + _EXPLORED or merits[order[-1]] == np.inf:
        return order
    others = _PROVEN + (rng.random(_EXPLORED) * (len(order) - _PROVEN)).astype(np.intp)
    return np.concatenate([order[:_PROVEN], order[others]])


def _projected(gradient: Array, hessian: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return one gradient and hessian for several outputs, whose signs are drawn."""
    if len(gradient) == 1:
        return gradient[0], hessian[0]
    signs = np.where(rng.random(len(gradient)) < 0.5, np.float32(-1), np.float32(1))
    signs[0] = -signs[1] if abs(signs.sum()) == len(signs) else signs[0]
    return signs @ gradient, hessian.sum(axis=0)
