"""rpart's tree."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.columns import Codec
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.catalog.estimators.tree_model import TreeModel
from xplainfi.forests.cart.histogram import Columns
from xplainfi.forests.cart.pruned import Branch, Rule, as_trees, grow_pruned
from xplainfi.forests.cart.splits import LEFT, RIGHT, Limits
from xplainfi.forests.cart.target import Target


def rpart(
    fit: Fit,
    cp: float,
    minsplit: int | None,
    minbucket: int | None,
    maxdepth: int,
    maxsurrogate: int,
    usesurrogate: int,
    surrogatestyle: int,
    xval: int,
) -> TreeModel:
    """Grow and prune a tree. Rows of weight 0 take no part; without weights, empty rows."""
    minsplit = minsplit or (3 * minbucket if minbucket else 20)
    limits = Limits(0, minsplit, maxdepth, minbucket or max(1, round(minsplit / 3)))
    empty = np.isnan(fit.X).all(axis=1)
    weights = fit.data.weights
    used = np.asarray(~empty | empty.all() if weights is None else weights > 0)
    if not used.any():
        raise InputError("No training row has a weight above 0.")
    classes, y = fit.in_task_order()
    target = Target.of(y[used], 0 if classes is None else len(classes), fit.weights(used))
    codecs, names = fit.encoder.codecs_, [str(name) for name in fit.data.features]
    nominal = [j for j in fit.encoder.nominal_ if codecs[j].type != "logical"]
    # mlr3 sorts the features by name, and of equally good splits the first wins.
    order = np.argsort(names)
    columns = Columns.of(fit.X[used], nominal)
    root = grow_pruned(
        columns, target, limits, order, cp, maxsurrogate, usesurrogate, surrogatestyle == 1
    )
    gains, importance = np.zeros((2, len(names)))
    for branch in root.walk():
        for number, rule in enumerate(branch.rules):
            if codecs[rule.column].type != "ordered":  # A number on the threshold counts as high.
                branch.rules[number] = evolve(rule, threshold=np.nextafter(rule.threshold, -np.inf))
            importance[rule.column] += rule.worth
            gains[rule.column] += rule.worth * (number == 0)
    return TreeModel.of(
        as_trees(root, use_surrogates=usesurrogate > 0),
        classes,
        gains_=gains,
        importance_=importance,
        description_=_Listing(root, names, codecs, classes),
    )


@frozen(eq=False)
class _Listing:
    """Prints a tree with a line per node: its condition, its rows and its prediction."""

    root: Branch
    names: list[str]
    codecs: list[Codec]
    classes: Array | None

    def __str__(self) -> str:
        return "\n".join(self._lines(self.root, "root", 0))

    def _lines(self, branch: Branch, condition: str, depth: int) -> Iterator[str]:
        value = f"{branch.value[0]:.6g}"
        if self.classes is not None:
            value = f"{self.classes[branch.value.argmax()]} ({branch.value.max():.0%})"
        yield f"{'  ' * depth}{condition}: n={branch.size}, {value}"
        for side in (LEFT, RIGHT) if branch.rules else ():
            condition = self._condition(branch.rules[0], side)
            yield from self._lines(branch.children[side], condition, depth + 1)

    def _condition(self, rule: Rule, side: int) -> str:
        name, codec = self.names[rule.column], self.codecs[rule.column]
        if codec.levels is None:
            cut = f"{rule.threshold:.6g}"
            if codec.type == "date":
                cut = str(pd.Series(codec.decode(np.array([rule.threshold]))).iloc[0])
            return f"{name} {'<' if side == LEFT else '>='} {cut}"
        codes = np.arange(codec.n_levels)
        sides = (
            np.where(codes <= rule.threshold, LEFT, RIGHT) if rule.levels is None else rule.levels
        )
        return f"{name} in {', '.join(map(str, codec.levels[sides[codes] == side]))}"
