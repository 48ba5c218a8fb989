"""What the linear and the tree evaluator share: from raw outputs to checked predictions."""

from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from xplainfi.adapters.composites import steps
from xplainfi.adapters.functions import PredictionFunction
from xplainfi.base.classes import class_key
from xplainfi.base.errors import ModelError
from xplainfi.base.links import apply_link
from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name
from xplainfi.core.model import check_finite
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.evaluators.design import Design
from xplainfi.engine.evaluators.evaluator import PROBE_ROWS, Evaluator

#: The sizes of the blocks of test rows without and with a link.
_ROWS, _LINKED_ROWS = 2048, 256
_PREDICTING = {"predict", "predict_proba", "decision_function", "transform"}


def last_step(black_box: BlackBox, known: Collection[str]) -> tuple[list[Any], Any]:
    """Return a model's leading steps and its last one, which must have one of some `class_key`."""
    estimator = black_box.model.estimator
    *leading, last = steps(estimator)
    last = last.source if isinstance(last, PredictionFunction) else last
    if class_key(last) not in known:
        raise NotImplementedError(f"it does not know {class_key(last)}")
    if any(_PREDICTING & vars(part).keys() for part in (estimator, *leading, last)):
        raise NotImplementedError("one of the model's methods has been replaced")
    return leading, last


def _unusual(X: Array) -> dict[str, Array]:
    """Mark the rows with values that some models refuse, by kind; most matrices have none."""
    largest, cells = float(np.finfo(np.float32).max), X.ravel(order="K")
    with np.errstate(over="ignore"):
        if float(cells @ cells) <= largest**2:  # One pass, which any unusual value fails.
            return {}
    kinds = {"missing": np.isnan(X), "infinite": np.isinf(X)}
    kinds["huge"] = (np.abs(X) > largest) & ~kinds["infinite"]
    return {kind: np.asarray(found.any(axis=1)) for kind, found in kinds.items() if found.any()}


class FastEvaluator(Evaluator):
    """Computes a model's raw outputs from the design matrix, without calling the model.

    Parameters
    ----------
    black_box : BlackBox
        The model and its rows.
    design : Design
        The rows as the last step sees them.
    link : str
        As in `Ensemble`.
    tolerance : float
        The relative rounding error of the model's own arithmetic, generously.
    """

    #: The most reference rows in one call of `_raw_pairs` or `_raw_totals`.
    max_references: ClassVar[int] = 128

    def __init__(self, black_box: BlackBox, design: Design, link: str, tolerance: float) -> None:
        if not black_box.model.takes_link(link):
            raise NotImplementedError("it is not known how its raw outputs become predictions")
        super().__init__(black_box)
        self.design, self.link, self.tolerance = design, link, tolerance
        #: The kinds of `_unusual` values that the model has been seen to take.
        self._accepted: set[str] = set()

    @property
    def _used(self) -> Array:
        """Marks the columns of the design that the model uses."""
        raise NotImplementedError

    def reads(self, names: Sequence[Name]) -> bool:
        """Say whether the model uses a column that comes from some features."""
        return bool(self._used[self.design.columns(names)].any())

    def _raw(self, X: Array) -> Array:
        """Return the raw outputs for some rows of the design, by output and row."""
        raise NotImplementedError

    def _raw_replaced(
        self, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
    ) -> Sequence[Array]:
        """Return, for each set of replaced columns, the raw outputs by output, repeat and row."""
        raise NotImplementedError

    @cached_property
    def raw_baseline(self) -> Array:
        """The raw outputs of the rows as they are."""
        return self._raw(self.design.X)

    @cached_property
    def baseline(self) -> Output:
        """The predictions for the rows as they are."""
        rows = np.arange(len(self.black_box.table))
        return self._output(self.raw_baseline[:, None], Draws({}, rows[None]))

    def part(self, rows: Array) -> Self:
        """Return the evaluator for some of the rows."""
        twin = copy(self)
        twin.black_box, twin.raw_baseline = self.black_box.part(rows), self.raw_baseline[:, rows]
        twin.table, twin.design = twin.black_box.table, self.design.part(rows, twin.black_box)
        return twin

    def _replace(self, draws: Sequence[Draws]) -> list[Output]:
        try:
            return self._from_design(draws)
        except ModelError:
            # The model has the last word: a value that failed here may never have been drawn.
            return self.black_box.replace(draws)

    def _from_design(self, draws: Sequence[Draws]) -> list[Output]:
        columns = [self.design.columns(list(drawn.pool)) for drawn in draws]
        pools = self.design.pools(draws)
        for pool, drawn in zip(pools, draws, strict=True):
            self._try_unusual(pool.T, drawn)
        raws = self._raw_replaced(columns, pools, [drawn.index for drawn in draws])
        return [self._output(raw, drawn) for raw, drawn in zip(raws, draws, strict=True)]

    def _try_unusual(self, values: Array, draws: Draws) -> None:
        """Let the model predict a draw of each new kind of unusual value, so that it can refuse.

        `values` has a row for each entry of the draws' pool.
        """
        for kind, marked in _unusual(values).items():
            if kind not in self._accepted and (drawn := marked[draws.index]).any():
                repeat, row = np.argwhere(drawn)[:1].T
                self.black_box.predict([(row, draws.pool, draws.index[repeat, row])])
                self._accepted.add(kind)

    def _raw_pairs(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        """Return raw outputs by output, coalition, row and reference row.

        `absent` marks columns of the design. If `paired`, coalition c is only for row c.
        """
        raise NotImplementedError

    def _raw_totals(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        """Return the sums of `_raw_pairs` over the reference rows, without making that array."""
        raise NotImplementedError

    @property
    def _linked(self) -> bool:
        """Whether the mean must be taken over single predictions, as it must after a link."""
        return self.link not in ("identity", "shares")

    def _totals(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        """Return the sums of the predictions over the reference rows."""
        if not self._linked:
            return self._raw_totals(X, reference, absent, paired)
        pairs = apply_link(self._raw_pairs(X, reference, absent, paired), self.link)
        return np.asarray(pairs.sum(axis=-1, dtype=float))

    def marginalise(self, coalitions: Coalitions) -> Array:
        """Return the mean predictions by coalition, test row and output."""
        try:
            return self._marginal_means(coalitions)
        except ModelError:
            return self.black_box.marginalise(coalitions)

    def _marginal_means(self, coalitions: Coalitions) -> Array:
        """Work in blocks that fit in the cache."""
        X, reference = self.design.X, self.design.of(coalitions.reference)
        absent, paired = coalitions.absent[:, self.design.owners], coalitions.rows is not None
        drawn = np.asarray(coalitions.absent.any(axis=0))
        pool = {n: coalitions.reference[n] for n, j in self.black_box.position.items() if drawn[j]}
        self._try_unusual(
            reference[:, absent.any(axis=0)], Draws(pool, np.arange(len(reference))[:, None])
        )
        chunks = np.array_split(reference, -(-len(reference) // self.max_references))
        n_rows = _ROWS
        n_coalitions = 64 if paired or self._linked else len(absent)
        if self._linked:
            n_rows = max(64, _LINKED_ROWS // len(self.raw_baseline) // 64 * 64)
        blocks = []
        for start in range(0, len(absent), n_coalitions):
            some = slice(start, start + n_coalitions)
            rows = X if coalitions.rows is None else X[coalitions.rows[some]]
            totals = [
                sum(self._totals(rows[i : i + n_rows], c, absent[some], paired) for c in chunks)
                for i in range(0, len(rows), n_rows)
            ]
            blocks.append(np.concatenate(totals, axis=2) / len(reference))
        means = np.concatenate(blocks, axis=1)
        check_finite(means)
        return self.black_box.model.averageable_from_link(means)

    def _output(self, raw: Array, draws: Draws) -> Output:
        box = self.black_box

        def ask(cells: tuple[Array, ...]) -> Output:
            return box.predict([(cells[1] % len(box.table), draws.pool, draws.index[cells])])

        return box.model.from_raw(raw, self.link, self.kinds, self.tolerance, ask)

    def verify(self) -> None:
        """Compare with the model's own predictions, on real rows and on rows mixed from several.

        Raises
        ------
        NotImplementedError
            If they differ by more than rounding.
        """
        box, X, rng = self.black_box, self.design.X, np.random.default_rng(0)
        unusual = _unusual(X)
        self._accepted |= unusual.keys()
        samples = [rng.permutation(np.flatnonzero(each))[:PROBE_ROWS] for each in unusual.values()]
        rows = np.concatenate([rng.integers(len(X), size=PROBE_ROWS), *samples])
        # Each feature of a mixed row comes from another row, which checks the blocks of columns.
        donors = rng.choice(rows, (2 * len(rows), len(box.position)))
        donors[: len(rows)] = rows[:, None]
        pool = {name: box.table[name].take(donors[:, j]) for name, j in box.position.items()}
        everyone = np.arange(len(donors))
        expected = box.predict([(donors[:, 0], pool, everyone)])
        mixed = X[donors[:, self.design.owners], np.arange(X.shape[1])]
        found = self._output(self._raw(mixed)[:, None], Draws(pool, everyone[None]))
        self._compare(found, expected)
