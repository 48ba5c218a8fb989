"""Trees as flat arrays, the one form in which kernels see every ensemble."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from attrs import field, frozen

from xplainfi.base.types import Array

#: The flags in the low bits of a node's `rule`; the bits above hold its column, plus one.
MISSING_LEFT, ON_LEVELS, COLUMN_SHIFT = 1, 2, 2


def node_type(dtype: Any) -> np.dtype:
    """Return the record of one node, for thresholds of a dtype. It is small, to stay in the cache.

    A leaf has the `rule` 0. At a split, a row goes left if its value is at most `threshold`; with
    `ON_LEVELS`, `threshold` is instead the row of `left_levels` that decides. `children` is
    indexed by whether the row goes left; in a leaf, it is the range of the values that are not 0.
    """
    return np.dtype(
        [("threshold", dtype), ("rule", np.uint32), ("children", np.uint32, 2)], align=True
    )


class Trees(NamedTuple):
    """The arrays of an ensemble. Its raw output is `base` plus each tree's leaf, added in order.

    Attributes
    ----------
    nodes : ndarray
        The nodes of all trees; see `node_type`.
    roots : ndarray of shape (n_trees,)
        Where each tree starts.
    left_levels : ndarray of shape (n_level_splits, n_levels + 1)
        Whether each level goes left; the last column is for any other value.
    values : ndarray of shape (n_nodes, width)
        The leaves' values, in the dtype in which the model adds them.
    outputs : ndarray of shape (n_trees,)
        The first of the `width` outputs that each tree adds to.
    base : ndarray of shape (n_outputs,)
        The raw output before any tree.
    """

    nodes: Array
    roots: Array
    left_levels: Array
    values: Array
    outputs: Array
    base: Array

    @property
    def dtype(self) -> np.dtype:
        """The dtype that the model rounds its input to."""
        return np.dtype(self.nodes["threshold"].dtype)

    @property
    def split_columns(self) -> Array:
        """The column of every split."""
        rules = self.nodes["rule"]
        return np.asarray((rules[rules > 0] >> COLUMN_SHIFT).astype(np.intp) - 1)


@frozen(eq=False)
class InputFormat:
    """How a model reads its input.

    Attributes
    ----------
    missing : float
        A value that it reads as missing, besides NaN. It compares in this value's precision.
    sparse_is_missing : bool
        Whether it reads an entry that a sparse matrix does not store as missing, rather than 0.
    levels : dict of int to Index
        The columns that it matches by label, with the label of each code.
    """

    missing: Any = np.nan
    sparse_is_missing: bool = False
    levels: dict[int, pd.Index] = field(factory=dict)


@frozen(eq=False)
class Ensemble:
    """A fitted tree model: its trees, how it reads rows and how raw outputs become predictions.

    Attributes
    ----------
    trees : Trees
        The arrays.
    link : str
        Turns raw outputs into predictions: "identity", "exp", "square" (keeping the sign),
        "logit" (the logistic function, or softmax for several outputs) or "shares".
    divisor : float
        The raw outputs are divided by this first.
    input_format : InputFormat
        How it reads rows.
    """

    trees: Trees
    link: str
    divisor: float = 1.0
    input_format: InputFormat = field(factory=InputFormat)


def build_trees(
    sizes: Sequence[int],
    fields: dict[str, Array],
    values: Array,
    base: Array,
    outputs: Array | None = None,
    level_sets: Sequence[tuple[int, Array, bool]] = (),
    first_node: int = 0,
) -> Trees:
    """Assemble the arrays from the concatenated nodes of all trees.

    Parameters
    ----------
    sizes : list of int
        The number of nodes in each tree, whose root comes first.
    fields : dict of str to ndarray
        Each node's "feature", "threshold", "missing_left", "left" and "right". Children count
        from their tree's root; a leaf has the left child -1.
    values, base, outputs : ndarray
        As in `Trees`; by default every tree adds to output 0.
    level_sets : list of tuple
        For each split on levels: the node, the levels listed, and whether these go left.
    first_node : int
        The number of the first root, if these nodes are to follow others.
    """
    roots = np.cumsum([first_node, *sizes[:-1]], dtype=np.uint32)
    offsets = np.repeat(roots, sizes)
    nodes = np.zeros(len(offsets), dtype=node_type(fields["threshold"].dtype))
    rules = (fields["feature"] + 1) << COLUMN_SHIFT | (fields["missing_left"] > 0)
    nodes["rule"], nodes["threshold"] = rules * (fields["left"] >= 0), fields["threshold"]
    values = np.ascontiguousarray(values.reshape(len(nodes), -1))
    first: Any = 0
    end: Any = values.shape[1]
    if end > 1:
        nonzero = values != 0
        first, end = nonzero.argmax(axis=1), end - nonzero[:, ::-1].argmax(axis=1)
    for side, (name, span) in enumerate([("right", first), ("left", end)]):
        nodes["children"][:, side] = np.where(fields["left"] >= 0, fields[name] + offsets, span)
    n_levels = max((int(listed.max(initial=0)) + 1 for _, listed, _ in level_sets), default=0)
    left_levels = np.zeros((len(level_sets), n_levels + 1), dtype=bool)
    for row, (node, listed, listed_left) in enumerate(level_sets):
        nodes["rule"][node] |= ON_LEVELS
        nodes["threshold"][node] = row
        left_levels[row] = not listed_left
        left_levels[row, listed] = listed_left
    outputs = np.zeros(len(sizes)) if outputs is None else outputs
    base = np.array(base, dtype=values.dtype).ravel()
    return Trees(nodes, roots, left_levels, values, outputs.astype(np.intp), base)


def join_trees(parts: Sequence[Trees]) -> Trees:
    """Put ensembles end to end. Their arrays are changed on the way."""
    first_node = first_level_split = 0
    for part in parts:
        rules, children = part.nodes["rule"], part.nodes["children"]
        shifts = (rules > 0) * np.uint32(first_node)
        children[:, 0] += shifts
        children[:, 1] += shifts
        part.roots[:] += np.uint32(first_node)
        if len(part.left_levels):
            part.nodes["threshold"][rules & ON_LEVELS > 0] += first_level_split
        first_node += len(part.nodes)
        first_level_split += len(part.left_levels)
    nodes, *others, bases = zip(*parts, strict=True)
    return Trees(join_records(nodes), *map(np.concatenate, others), base=bases[0])  # type: ignore[misc]


def join_records(parts: Sequence[Array]) -> Array:
    """Put arrays of records end to end; as bytes, because numpy copies records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def round_down(thresholds: Array, dtype: Any, strict: bool = False) -> Array:
    """Return the largest numbers of a dtype that are at most, or strictly below, the thresholds."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(dtype)
    too_large = rounded >= thresholds if strict else rounded > thresholds
    # Neighbouring floats have neighbouring bits; this is several times faster than `nextafter`.
    bits = rounded.view(f"i{rounded.itemsize}")
    bits[too_large & (bits == 0)] = np.iinfo(bits.dtype).min
    bits += too_large * np.where(bits < 0, 1, -1).astype(bits.dtype)
    return rounded
