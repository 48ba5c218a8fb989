"""The conditional inference tree of Hothorn, Hornik and Zeileis (2006), as partykit grows it."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import define
from scipy.special import chdtrc

from xplainfi.base.checks import check_names
from xplainfi.base.columns import Codec
from xplainfi.base.errors import InputError, NotComputedError
from xplainfi.base.frames import read_column, read_frame
from xplainfi.base.params import ParamSet, integer, real
from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.table import Table, refuse_infinite
from xplainfi.base.types import Array, Name, RandomState
from xplainfi.kernels.nodes import Trees, build_trees

CTREE_PARAMS = {
    "mincriterion": real(0.95, 0, 1),
    "minsplit": integer(20),
    "minbucket": integer(7),
    "maxdepth": integer(None, 0),
}
_LEAST_CHILD_SHARE = 0.01
_INPUTS_TRIED = 2


@define
class Node:
    """One node of a `CTree`.

    Attributes
    ----------
    depth : int
        0 for the root.
    n : float
        The weight of its rows.
    mean : ndarray
        The mean of each response score: a value, or a level's share.
    statistics, p_values : ndarray or None
        Each input's test, adjusted for their number; NaN if it cannot be tested.
    input : int
        The position of the input that it splits on; -1 for a leaf.
    left_values, seen_values : ndarray or None
        The codes or values that go left, and all that the node saw. For an input with an order,
        only the largest that goes left.
    left_share : float
        The share of the observed rows that went left.
    left, right : int
        Its children.
    """

    depth: int
    n: float
    mean: Array
    statistics: Array | None = None
    p_values: Array | None = None
    input: int = -1
    left_values: Any = None
    seen_values: Any = None
    left_share: float = 0.0
    left: int = -1
    right: int = -1


def response_scores(codes: Sequence[Array], codecs: Sequence[Codec]) -> Array:
    """Return a row per quantity and per level of a nominal response; a missing value is NaN."""
    return np.vstack(
        [
            (values == np.arange(codec.n_levels)[:, None]) + 0 * values if codec.nominal else values
            for values, codec in zip(codes, codecs, strict=True)
        ]
    )


class CTree:
    """A conditional inference tree: it splits only where a test finds an association.

    Each node tests every input against the responses, adjusts for their number, and splits the
    most significant. Inputs with many values are therefore not favoured, and there is no pruning.
    A nominal input with more than 20 levels in a node is split along its levels' main direction
    rather than by trying every grouping.

    Parameters
    ----------
    mincriterion : float
        One minus the adjusted p-value must exceed this for a split.
    minsplit : int
        The fewest rows in a node that is tested.
    minbucket : int
        The fewest rows in a child; also, each gets at least 1% of its parent's.
    maxdepth : int, optional
        The largest depth.
    random_state : int, optional
        A row with a missing value, or a level that the node has not seen, goes to a random child
        in proportion to the children's sizes.

    Attributes
    ----------
    nodes_ : list of Node
        The nodes in preorder, with their tests and splits.

    Examples
    --------
    >>> from xplainfi import CTree, tsk
    >>> iris = tsk("iris").data()
    >>> tree = CTree().fit(iris.drop(columns="Species"), iris["Species"])
    >>> print(tree)
    [0] root: n = 150, split on Petal.Length (p = 1.39e-30)
    |   [1] Petal.Length <= 1.9: n = 50, Species = setosa
    |   [2] Petal.Length > 1.9: n = 100, split on Petal.Width (p = 6.9e-16)
    |   |   [3] Petal.Width <= 1.7: n = 54, split on Petal.Length (p = 0.000785)
    |   |   |   [4] Petal.Length <= 4.8: n = 46, Species = versicolor
    |   |   |   [5] Petal.Length > 4.8: n = 8, Species = versicolor
    |   |   [6] Petal.Width > 1.7: n = 46, Species = virginica
    >>> tree.apply(iris.iloc[[0, 50, 100]])
    array([1, 4, 6])
    """

    def __init__(
        self,
        mincriterion: float = 0.95,
        minsplit: int = 20,
        minbucket: int = 7,
        maxdepth: int | None = None,
        *,
        random_state: RandomState = None,
    ) -> None:
        self.param_set = ParamSet(
            CTREE_PARAMS,
            mincriterion=mincriterion,
            minsplit=minsplit,
            minbucket=minbucket,
            maxdepth=maxdepth,
        )
        self.random_state = random_state
        self.nodes_: list[Node] = []

    def fit(self, X: Any, Y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : DataFrame or ndarray
            The inputs: numbers, dates, and ordered or nominal levels. Values may be missing.
        Y : Series, DataFrame or ndarray
            One or several responses of any of these types, none missing.
        sample_weight : array-like, optional
            How many times each row counts.
        """
        inputs = Table(read_frame(X, "X")[0])
        single = np.ndim(Y) == 1
        responses = Table(
            read_column(Y).to_frame(getattr(Y, "name", None) or "y")
            if single
            else read_frame(Y, "Y")[0]
        )
        weights = (
            np.ones(len(inputs)) if sample_weight is None else np.asarray(sample_weight, float)
        )
        if not 0 < len(inputs) == len(responses) == len(weights):
            raise InputError("`X`, `Y` and `sample_weight` need the same number of rows, above 0.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
            raise InputError("`sample_weight` must be finite, not negative and not all 0.")
        in_codecs, out_codecs = (
            {name: Codec.learn(name, table[name]) for name in table.position}
            for table in (inputs, responses)
        )
        codes = responses.matrix(list(out_codecs), out_codecs)
        if not np.isfinite(codes).all():
            raise InputError("`Y` has missing or infinite values. Drop those rows.")
        return self.grow(
            inputs.matrix(list(in_codecs), in_codecs), codes, weights, in_codecs, out_codecs
        )

    def grow(
        self,
        X: Array,
        Y: Array,
        weights: Array,
        inputs: Mapping[Name, Codec],
        responses: Mapping[Name, Codec],
    ) -> Self:
        """Grow the tree on encoded columns. Rows with a missing response are not used."""
        refuse_infinite(X, inputs)
        self.inputs_, self.responses_ = dict(inputs), dict(responses)
        self._seed = draw_seed(self.random_state)
        X, H = np.array(X.T, order="C"), response_scores(list(Y.T), list(responses.values()))
        H, weights = np.array(H, order="C"), np.array(weights, dtype=float)
        self._n_levels = np.array(
            [codec.n_levels * codec.nominal for codec in inputs.values()], dtype=np.intp
        )
        nodes, rng = list[Node](), stream(self._seed, "grow")
        stack = [(np.flatnonzero((weights > 0) & np.isfinite(H).all(axis=0)), 0, -1)]
        while stack:
            rows, depth, parent = stack.pop()
            if parent >= 0:
                nodes[parent].right = len(nodes)
            own = weights[rows]
            node = Node(depth, own.sum(), H[:, rows] @ own / own.sum())
            nodes.append(node)
            if (left := self._split(node, X, H, weights, rows, rng)) is not None:
                node.left = len(nodes)
                stack += [(rows[~left], depth + 1, len(nodes) - 1), (rows[left], depth + 1, -1)]
        self.nodes_ = nodes
        self.trees_, self._seen_levels = self._as_arrays()
        return self

    def _split(
        self, node: Node, X: Array, H: Array, weights: Array, rows: Array, rng: np.random.Generator
    ) -> Array | None:
        """Test a node and, if it splits, record how and return which rows go left."""
        from xplainfi.forests.ctree_tests import best_split, node_tests

        settings = self.param_set
        if node.n < settings["minsplit"] or node.depth == settings["maxdepth"]:
            return None
        statistics, df = node_tests(X, self._n_levels, H, weights, rows)
        if not df.any():
            return None
        node.statistics = np.where(df > 0, statistics, np.nan)
        with np.errstate(divide="ignore"):
            criterion = np.count_nonzero(df) * np.log1p(-chdtrc(df, node.statistics))
        node.p_values = -np.expm1(criterion)
        least = max(settings["minbucket"], ceil(_LEAST_CHILD_SHARE * node.n))
        for j in np.lexsort((-node.statistics, -criterion))[:_INPUTS_TRIED]:
            if not np.exp(criterion[j]) > settings["mincriterion"]:
                break
            x, nominal = X[j, rows], self._n_levels[j] > 0
            observed = ~np.isnan(x)
            values = best_split(X[j], nominal, H, weights, rows[observed], least)
            if values is not None:
                node.input, node.left_values = int(j), values if nominal else values[-1:].copy()
                node.seen_values = np.unique(x[observed]) if nominal else None
                left = np.isin(x, values) if nominal else x <= values[-1]
                node.left_share = weights[rows[left]].sum() / weights[rows[observed]].sum()
                left[~observed] = rng.random(len(x) - observed.sum()) < node.left_share
                return np.asarray(left)
        return None

    def _as_arrays(self) -> tuple[Trees, Array]:
        """Return the node arrays, in which the unknown goes with the majority, and seen levels."""
        nodes = self.nodes_
        fields = {
            "feature": np.array([node.input for node in nodes]),
            "left": np.array([node.left for node in nodes]),
            "right": np.array([node.right for node in nodes]),
            "threshold": np.array(
                [node.left_values[-1] if node.input >= 0 else 0.0 for node in nodes]
            ),
            "missing_left": np.array([node.left_share >= 0.5 for node in nodes]),
        }
        nominal = [(i, node) for i, node in enumerate(nodes) if node.seen_values is not None]
        minorities = [
            (i, np.setdiff1d(n.seen_values, n.left_values).astype(int), False)
            if n.left_share >= 0.5
            else (i, n.left_values.astype(int), True)
            for i, n in nominal
        ]
        means = np.array([node.mean for node in nodes])
        trees = build_trees([len(nodes)], fields, means, np.zeros(means.shape[1]), None, minorities)
        seen = np.zeros((len(nominal), self._n_levels.max(initial=0) + 1), dtype=bool)
        for row, (_, node) in zip(seen, nominal, strict=True):
            row[node.seen_values.astype(int)] = True
        return trees, seen

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf; `X` needs the columns of the fit."""
        if not self.nodes_:
            raise NotComputedError("The tree has not been grown. Call fit(X, Y) first.")
        table = Table(read_frame(X, "X")[0])
        names = check_names("X", self.inputs_, table.position, "column")
        return self.leaves(table.matrix(names, self.inputs_), stream(self._seed, "apply"))

    def leaves(self, X: Array, rng: np.random.Generator) -> Array:
        """Return the leaf of each encoded row."""
        from xplainfi.kernels.routing import find_leaves

        shares = np.array([node.left_share for node in self.nodes_])
        return np.asarray(find_leaves(self.trees_, X, (shares, self._seen_levels, rng))[0])

    def __repr__(self) -> str:
        if not self.nodes_:
            return f"CTree({self.param_set})"
        names, lines, reached = list(self.inputs_), [], {0: "root"}
        for i, node in enumerate(self.nodes_):
            if node.input < 0 or node.p_values is None:
                summary = self._summary(node)
            else:
                summary = f"split on {names[node.input]} (p = {node.p_values[node.input]:.3g})"
                reached[node.left], reached[node.right] = self._conditions(node, names[node.input])
            lines.append(f"{'|   ' * node.depth}[{i}] {reached[i]}: n = {node.n:g}, {summary}")
        return "\n".join(lines)

    def _conditions(self, node: Node, name: Name) -> tuple[str, str]:
        codec = self.inputs_[name]
        if codec.nominal:
            sides = node.left_values, np.setdiff1d(node.seen_values, node.left_values)
            left, right = (", ".join(_shown(codec, code) for code in side) for side in sides)
            return f"{name} in {{{left}}}", f"{name} in {{{right}}}"
        threshold = _shown(codec, node.left_values[-1])
        return f"{name} <= {threshold}", f"{name} > {threshold}"

    def _summary(self, node: Node) -> str:
        parts, start = [], 0
        for name, codec in self.responses_.items():
            scores = node.mean[start : start + (codec.n_levels if codec.nominal else 1)]
            start += len(scores)
            parts.append(
                f"{name} = {_shown(codec, scores.argmax() if codec.nominal else scores[0])}"
            )
        return ", ".join(parts)


def _shown(codec: Codec, code: Any) -> str:
    if codec.levels is not None:
        return str(codec.levels[round(code)])
    return (
        str(pd.Series(codec.decode(np.array([code])))[0]) if codec.type == "date" else f"{code:.6g}"
    )
