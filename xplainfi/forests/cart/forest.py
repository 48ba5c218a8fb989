"""Random forests (Breiman 2001): each tree's sample, and the trees grown in batches."""

import numpy as np
from attrs import frozen

from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.threads import count_threads, in_threads
from xplainfi.base.types import Array
from xplainfi.forests.cart.grower import Grown, grow
from xplainfi.forests.cart.histogram import Columns
from xplainfi.forests.cart.splits import Limits
from xplainfi.forests.cart.target import Target
from xplainfi.kernels.nodes import Trees, join_trees

#: A call of the grower gets about this many (tree, row) pairs, so that Ctrl-C gets through.
_PAIRS_PER_BATCH = 2**16


@frozen(eq=False)
class Sampling:
    """How each tree's sample is drawn.

    Attributes
    ----------
    units : ndarray of shape (n_rows,)
        Numbers from 0; rows with the same one are drawn together.
    fraction : float
        The size of the sample, as a share of the units that can be drawn.
    replace : bool
        Whether a unit can be drawn again.
    weights : ndarray of shape (n_units,) or None
        Proportional to the chances of being drawn.
    """

    units: Array
    fraction: float
    replace: bool
    weights: Array | None = None

    def draw(self, n_trees: int, rng: np.random.Generator) -> Array:
        """Return how often each row is in the sample, by tree and row."""
        n, weights = int(self.units.max()) + 1, self.weights
        available = n if weights is None else np.count_nonzero(weights)
        size = max(1, int(available * self.fraction))
        if self.replace:
            drawn = rng.choice(
                n, (n_trees, size), p=None if weights is None else weights / weights.sum()
            )
        else:  # The first to arrive, if each comes at the rate of its weight.
            with np.errstate(divide="ignore"):
                times = rng.exponential(size=(n_trees, n)) / (1 if weights is None else weights)
            drawn = np.argpartition(times, size - 1, axis=1)[:, :size]
        cells = drawn + n * np.arange(n_trees)[:, None]
        counts = np.bincount(cells.ravel(), minlength=n_trees * n).reshape(n_trees, n)
        return counts.take(self.units, axis=1)


@frozen(eq=False)
class Forest:
    """Grown trees, and the rows that each has seen.

    Attributes
    ----------
    trees : Trees
        Their leaves are to be averaged.
    bags : ndarray
        Whether each tree has each row in its sample, as `np.packbits` along the rows.
    gains : ndarray of shape (n_columns,)
        The gains of each column's splits, on average over the trees.
    """

    trees: Trees
    bags: Array
    gains: Array


def grow_forest(
    columns: Columns,
    target: Target,
    limits: Limits,
    sampling: Sampling,
    n_trees: int,
    seed: int,
    n_threads: int | None = None,
) -> Forest:
    """Grow a forest. It does not depend on the number of threads."""
    step = max(1, _PAIRS_PER_BATCH // len(target.y))

    def batch(first: int) -> tuple[Grown, Array]:
        rng = stream(seed, "trees", first)
        counts = sampling.draw(min(step, n_trees - first), rng)
        bags = np.packbits(counts > 0, axis=1)
        return grow(columns, target, counts, limits, draw_seed(rng)), bags

    n_threads = n_threads or count_threads(30 * n_trees * len(target.y))
    grown, bags = zip(*in_threads(batch, range(0, n_trees, step), n_threads), strict=True)
    gains = np.sum([each.gains for each in grown], axis=0) / n_trees
    return Forest(join_trees([each.trees for each in grown]), np.concatenate(bags), gains)
