"""The adversarial random forest of Watson, Blesch, Kapar and Wright (2023), as a density."""

from collections.abc import Callable
from math import isqrt
from sys import maxsize

import numpy as np
import pandas as pd
from attrs import frozen
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from xplainfi.base.seeds import draw_seed
from xplainfi.base.threads import count_threads, in_threads, spans
from xplainfi.base.types import Array
from xplainfi.forests.adversarial_kernels import Densities, choose_leaves
from xplainfi.forests.cart.forest import Sampling, grow_forest
from xplainfi.forests.cart.histogram import Columns
from xplainfi.forests.cart.splits import Limits
from xplainfi.forests.cart.target import Target
from xplainfi.kernels.nodes import COLUMN_SHIFT, Trees
from xplainfi.kernels.routing import find_leaves

_IN_BAG = 0.632


@frozen(eq=False)
class Discriminator:
    """A forest that tells real rows from synthetic ones.

    Attributes
    ----------
    trees : Trees
        They split on `ranked` columns.
    ranks : dict of int to ndarray
        For each nominal column, the rank of each level by its share of real rows.
    accuracy : float
        Of the out-of-bag majority vote.
    leaves : ndarray of shape (n_trees, n_rows)
        The leaves of the real rows.
    """

    trees: Trees
    ranks: dict[int, Array]
    accuracy: float
    leaves: Array

    @classmethod
    def fit(
        cls,
        real: Array,
        synthetic: Array,
        nominal: dict[int, int],
        n_trees: int,
        least: int,
        rng: np.random.Generator,
    ) -> "Discriminator":
        """Grow the forest; `nominal` gives the number of levels of each nominal column."""
        ranks = {}
        for j, n_levels in nominal.items():
            ours, theirs = (
                np.bincount(x[x >= 0].astype(int), minlength=n_levels)
                for x in (real[:, j], synthetic[:, j])
            )
            ranks[j] = np.argsort(np.argsort(ours / np.maximum(ours + theirs, 1), kind="stable"))
        X, n = ranked(np.vstack([real, synthetic]), ranks), len(real)
        # Each child keeps at least `least` real rows, which are the first class.
        limits = Limits(isqrt(X.shape[1]), 2 * least, maxsize, 1, least_of_first=least)
        target, sampling = (
            Target.of(np.arange(2 * n) >= n, 2),
            Sampling(np.arange(2 * n), _IN_BAG, False),
        )
        forest = grow_forest(Columns.of(X, []), target, limits, sampling, n_trees, draw_seed(rng))
        trees, in_bag = forest.trees, np.unpackbits(forest.bags, axis=1, count=2 * n).view(bool)
        leaves = find_leaves(trees, X)
        votes = (np.sign(trees.values[:, 0] - 0.5)[leaves] * ~in_bag).sum(axis=0)
        votes *= np.repeat([1, -1], n)
        accuracy = (1 + np.sign(votes[~in_bag.all(axis=0)]).mean()) / 2
        return cls(trees, ranks, float(accuracy), leaves[:, :n])

    def imitate(self, real: Array, rng: np.random.Generator) -> Array:
        """Return rows whose columns come from separate real rows of one leaf."""
        leaves, (n, d) = self.leaves.ravel(), real.shape
        order, counts = np.argsort(leaves, kind="stable"), np.bincount(leaves)
        chosen = rng.choice(leaves, n)[:, None]
        places = (np.cumsum(counts) - counts)[chosen] + rng.integers(counts[chosen], size=(n, d))
        return np.asarray(real[order[places] % n, np.arange(d)])


def ranked(X: Array, ranks: dict[int, Array]) -> Array:
    """Return rows with the codes of nominal columns replaced by ranks; others stay as they are."""
    X = np.array(X, dtype=float, order="C")
    for j, rank in ranks.items():
        known = X[:, j] >= 0
        X[known, j] = rank[X[known, j].astype(int)]
    return X


@frozen(eq=False)
class AdversarialForest:
    """A mixture over the leaves of a forest, within each of which the columns are independent.

    Attributes
    ----------
    forest : Discriminator
        The last forest whose synthetic rows were better than those before.
    accuracies : list of float
        The out-of-bag accuracy of each round.
    densities : Densities
        The distribution in each leaf.
    """

    forest: Discriminator
    accuracies: list[float]
    densities: Densities

    @classmethod
    def fit(
        cls,
        X: Array,
        n_levels: Array,
        nominal: Array,
        rng: np.random.Generator,
        report: Callable[[str], None],
        *,
        num_trees: int,
        min_node_size: int,
        finite_bounds: str,
        epsilon: float,
        delta: float,
        max_iters: int,
    ) -> "AdversarialForest":
        """Train until the discriminator is at chance or stops getting worse.

        `n_levels` is 0 for a quantity, and `nominal` marks the columns whose levels have no order.
        """
        levels = {int(j): int(n_levels[j]) for j in np.flatnonzero(nominal)}
        synthetic = X[rng.integers(len(X), size=X.shape), np.arange(X.shape[1])]
        accuracies: list[float] = []
        while True:
            latest = Discriminator.fit(X, synthetic, levels, num_trees, min_node_size, rng)
            report(f"Round {len(accuracies)}: accuracy {latest.accuracy:.3f}")
            stalled = bool(accuracies) and latest.accuracy >= accuracies[-1]
            done = stalled or latest.accuracy <= 0.5 + delta or len(accuracies) == max_iters
            if not (done and accuracies):
                forest = latest
            accuracies.append(latest.accuracy)
            if done:
                return cls(
                    forest, accuracies, _densities(forest, X, n_levels, finite_bounds, epsilon)
                )
            synthetic = forest.imitate(X, rng)

    def choose(self, evidence: Array, n_repeats: int, rng: np.random.Generator) -> Array:
        """Draw leaves by repeat and row. NaN is no evidence, and -1 a level that was not seen."""
        trees, n = self.forest.trees, len(evidence)
        uniform, chosen = rng.random((n_repeats, n)), np.full((n_repeats, n), -1)
        X, size = ranked(evidence, self.forest.ranks), len(trees.nodes) + 1
        # Rows that are near each other go together, since they visit the same nodes.
        order = KDTree(np.nan_to_num(X), 64, balanced_tree=False).indices

        def fill(span: slice) -> None:
            scratch = (*np.empty((2, size), dtype=np.intp), np.empty(size))
            choose_leaves(trees, self.densities, X, order[span], uniform, chosen, scratch)

        if not np.isnan(X).all():  # Few rows per call, so that Ctrl-C gets through.
            n_threads = count_threads(n * len(trees.roots) * 100)
            in_threads(fill, spans(n, max(1, 20_000_000 // size), n_threads), n_threads)
        weights = np.cumsum(np.exp(self.densities.log_weight))
        chosen[chosen < 0] = np.searchsorted(weights, uniform[chosen < 0] * weights[-1])
        return chosen

    def draw(self, j: int, leaves: Array, rng: np.random.Generator) -> Array:
        """Draw one column in each of some leaves."""
        found, uniform = self.densities, rng.random(len(leaves))
        if found.levelled[j]:
            first, end = found.starts[j, leaves], found.starts[j, leaves + 1]
            drawn = (
                found.lower[leaves, j] + 1 + uniform * (found.upper - found.lower)[leaves, j]
            ).astype(int)
            # The shares of each leaf add up to 1, so their running sum finds a level in any leaf.
            running, seen = np.append(0, np.cumsum(np.exp(found.log_shares))), first < end
            at = np.searchsorted(running, running[first] + uniform, side="right") - 1
            drawn[seen] = found.levels[at.clip(first, end - 1)[seen]]
            return np.asarray(
                np.argsort(self.forest.ranks[j])[drawn] if j in self.forest.ranks else drawn,
                dtype=float,
            )
        mean, sd = found.mean[:, j], found.sd[:, j]
        low, high = (ndtr((bound[:, j] - mean) / sd) for bound in (found.lower, found.upper))
        z = ndtri(low[leaves] + uniform * (high - low)[leaves])
        return np.asarray(mean[leaves] + sd[leaves] * np.where(np.isfinite(z), z, 0))


def _boxes(trees: Trees, low: Array, high: Array) -> tuple[Array, Array]:
    """Return each node's lower and upper bound in each column, from those of the roots."""
    nodes = trees.nodes
    lower, upper = np.tile(low, (len(nodes), 1)), np.tile(high, (len(nodes), 1))
    level = trees.roots
    while len(level := level[nodes["rule"][level] > 0]):
        columns, children = (nodes["rule"][level] >> COLUMN_SHIFT) - 1, nodes["children"][level]
        lower[children], upper[children] = lower[level, None], upper[level, None]
        lower[children[:, 0], columns] = upper[children[:, 1], columns] = nodes["threshold"][level]
        level = children.ravel()
    return lower, upper


def _densities(
    forest: Discriminator, X: Array, n_levels: Array, finite_bounds: str, epsilon: float
) -> Densities:
    X, trees = ranked(X, forest.ranks), forest.trees
    nodes, leaf, counts = np.unique(forest.leaves.ravel(), return_inverse=True, return_counts=True)
    smallest, largest = (np.nan_to_num(extreme.reduce(X)) for extreme in (np.fmin, np.fmax))
    margin = epsilon / 2 * (largest - smallest) if finite_bounds == "global" else np.inf
    lower, upper = (
        box[nodes]
        for box in _boxes(trees, np.nextafter(smallest - margin, -np.inf), largest + margin)
    )
    mean, sd = np.zeros_like(lower), np.ones_like(lower)
    starts = np.zeros((X.shape[1], len(nodes) + 1), dtype=np.intp)
    levels, shares = [np.zeros(0)], [np.zeros(0)]
    for j, column in enumerate(X.T):
        values = np.tile(column, len(trees.roots))
        if n_levels[j]:
            seen = ~np.isnan(values)
            cells, sizes = np.unique(
                leaf[seen] * n_levels[j] + values[seen].astype(int), return_counts=True
            )
            homes, codes = np.divmod(cells, n_levels[j])
            starts[j] = sum(map(len, levels)) + np.searchsorted(homes, np.arange(len(nodes) + 1))
            levels.append(codes)
            shares.append(sizes / np.bincount(homes, sizes)[homes])
            lower[:, j], upper[:, j] = np.floor([lower[:, j], upper[:, j]]).clip(
                -1, n_levels[j] - 1
            )
            continue
        summary = pd.Series(values).groupby(leaf).agg(["mean", "std", "min", "max"]).to_numpy().T
        empty = np.isnan(summary[0])
        if finite_bounds == "local":
            reach = np.maximum(
                epsilon / 2 * (summary[3] - summary[2]),
                max(epsilon, 1e-12) / 2 * (summary[3] == summary[2]),
            )
            below, above = np.nextafter(summary[2] - reach, -np.inf), summary[3] + reach
            lower[:, j] = np.where(np.isinf(lower[:, j]) & ~empty, below, lower[:, j])
            upper[:, j] = np.where(np.isinf(upper[:, j]) & ~empty, above, upper[:, j])
        low = np.where(np.isinf(lower[:, j]), smallest[j], lower[:, j])
        high = np.where(np.isinf(upper[:, j]), largest[j], upper[:, j])
        lower[empty, j], upper[empty, j] = np.nextafter(low[empty], -np.inf), high[empty]
        prior = np.maximum((high - low) / (2 * 1.959964) * np.sqrt(2 / counts), 1e-100)
        mean[:, j] = np.where(empty, (low + high) / 2, summary[0])
        sd[:, j] = np.where(summary[3] > summary[2], summary[1], prior)
    leaf_of = np.zeros(len(trees.nodes), dtype=np.intp)
    leaf_of[nodes] = np.arange(len(nodes))
    mass = np.maximum(ndtr((upper - mean) / sd) - ndtr((lower - mean) / sd), 1e-300)
    mass[:, n_levels > 0] = np.maximum(upper - lower, 1)[:, n_levels > 0]
    return Densities(
        leaf_of,
        np.log(counts / counts.sum()),
        lower,
        upper,
        mean,
        sd,
        -np.log(sd) - np.log(mass),
        n_levels > 0,
        starts,
        np.concatenate(levels),
        np.log(np.concatenate(shares)),
    )
