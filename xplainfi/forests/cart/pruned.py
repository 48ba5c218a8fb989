"""A single tree with surrogates, pruned by cost and complexity."""

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.forests.cart.grower import Single, grow
from xplainfi.forests.cart.histogram import Columns
from xplainfi.forests.cart.splits import LEFT, RIGHT, RULE, UNDECIDED, Limits
from xplainfi.forests.cart.surrogates import Surrogates
from xplainfi.forests.cart.target import Target
from xplainfi.kernels.nodes import Trees, build_trees


@frozen(eq=False)
class Rule:
    """A split or a surrogate, as prediction needs it.

    Attributes
    ----------
    column : int
        The column.
    threshold, low : float and int
        Values up to the threshold go to the side `low`.
    levels : ndarray or None
        For a nominal column, the side of each level instead.
    worth : float
        A split's gain. A surrogate has the share of it by which it beats the heavier side.
    """

    column: int
    threshold: float
    low: int
    levels: Array | None
    worth: float


@frozen(eq=False)
class Branch:
    """A node of the pruned tree.

    Attributes
    ----------
    size, value : int and ndarray
        The number of its rows, and their mean or class shares.
    rules : list of Rule
        The split, and then its surrogates; a leaf has none.
    children : list of Branch
        By side.
    last_resort : int
        The side of a row that no rule decides.
    """

    size: int
    value: Array
    rules: list[Rule]
    children: list["Branch"]
    last_resort: int

    def walk(self) -> Iterator["Branch"]:
        """Yield this node and all below it."""
        yield self
        for child in self.children:
            yield from child.walk()


def grow_pruned(
    columns: Columns,
    target: Target,
    limits: Limits,
    order: Array,
    cp: float,
    most_surrogates: int,
    use: int,
    among_present: bool,
) -> Branch:
    """Grow a tree, and keep the splits that pay `cp` times the root's risk each.

    `order` is as in `grow`, and the last three arguments are as in `Surrogates`.
    """
    n = len(target.y)
    # At each depth, fewer than 1 / cp nodes have enough risk to be split.
    n_splits = 1 + int(min(n / limits.least_in_child, limits.most_depth / max(cp, 1e-12)))
    surrogates = Surrogates.of(columns, n_splits, most_surrogates, use, among_present)
    sizes, split_of = np.zeros((2, 2 * n_splits), dtype=np.intp)
    rules = np.zeros(n_splits, dtype=RULE)
    single = Single(float(cp), np.zeros(2 * n_splits), sizes, split_of, rules, surrogates)
    grown = grow(columns, target, np.ones((1, n), dtype=np.intp), limits, 0, order, single)
    nodes = grown.trees.nodes
    kept = _prune(nodes, single.risks, cp)

    def rule_of(record: np.void, level_sides: Array, worth: float) -> Rule:
        j = int(record["column"])
        levels = level_sides[record["levels"]].copy() if columns.nominal[j] else None
        return Rule(j, float(record["threshold"]), int(record["low"]), levels, float(worth))

    def branch(at: int) -> Branch:
        size, value, split = int(sizes[at]), grown.trees.values[at].copy(), split_of[at]
        if not kept[at]:
            return Branch(size, value, [], [], UNDECIDED)
        gain = rules[split]["gain"]
        found = [rule_of(rules[split], grown.level_sides, gain)] + [
            rule_of(each, surrogates.level_sides, gain * each["adjusted"])
            for each in surrogates.rules[split, :-2]
            if each["gain"] > 0
        ]
        children = [branch(child) for child in nodes["children"][at]]
        last_resort = int(surrogates.majority[split]) if use == 2 else UNDECIDED
        return Branch(size, value, found, children, last_resort)

    return branch(0)


def _prune(nodes: Array, risks: Array, cp: float) -> Array:
    """Mark the splits that are kept.

    A branch's complexity is the risk that it saves per split, after a child's branch of lower
    complexity is cut off. The branch is kept if that is more than `cp` times the root's risk. Like
    rpart, this looks at children only, so it can prune a little more than the weakest-link rule.
    """
    n = len(nodes)
    saved, n_splits, price = [0.0] * n, [0] * n, cp * risks[0] * (1 + 1e-12)
    for at in np.flatnonzero(nodes["rule"])[::-1]:
        children = nodes["children"][at].tolist()
        saving, count = risks[at] - risks[children[0]] - risks[children[1]], 1
        branches = sorted(
            (c for c in children if n_splits[c]), key=lambda c: saved[c] / n_splits[c]
        )
        saving += sum(saved[child] for child in branches)
        count += sum(n_splits[child] for child in branches)
        for child in branches:
            if saved[child] / n_splits[child] * (1 + 1e-12) < saving / count:
                saving, count = saving - saved[child], count - n_splits[child]
        if saving / count > max(price, 1e-12 * risks[at]):
            saved[at], n_splits[at] = saving, count
    return np.array(n_splits) > 0


def as_trees(root: Branch, use_surrogates: bool) -> Trees:
    """Return the node arrays of a tree.

    A rule has three outcomes, and becomes two nodes: each sends the rows of one side to that child,
    and all others on. So several nodes can lead to the same child.
    """
    records: list[list[float]] = []  # column, threshold, left, right
    values: list[Array] = []
    level_sets: list[tuple[int, Array, bool]] = []

    def add_leaf(value: Array) -> int:
        records.append([0, 0.0, -1, -1])
        values.append(value)
        return len(records) - 1

    def add(branch: Branch) -> int:
        rules = branch.rules if use_surrogates else branch.rules[:1]
        first = len(records)
        for _ in range(2 * len(rules)):
            add_leaf(branch.value)
        targets = [add(child) for child in branch.children]
        stays = branch.last_resort == UNDECIDED
        onward = add_leaf(branch.value) if stays else targets[branch.last_resort]
        for number, rule in reversed(list(enumerate(rules))):
            high = LEFT + RIGHT - rule.low
            for step, side, threshold in ((1, high, np.inf), (0, rule.low, rule.threshold)):
                at = first + 2 * number + step
                records[at], onward = [rule.column, threshold, targets[side], onward], at
                if rule.levels is not None:
                    level_sets.append((at, np.flatnonzero(rule.levels == side), True))
        return first

    add(root)
    column, threshold, left, right = np.array(records, dtype=float).T
    fields = {"feature": column, "left": left, "right": right, "missing_left": 0 * left}
    fields = {name: each.astype(np.intp) for name, each in fields.items()}
    fields["threshold"] = threshold
    base = np.zeros(len(root.value))
    return build_trees([len(records)], fields, np.array(values), base, level_sets=level_sets)
