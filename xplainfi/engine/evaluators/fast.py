"""What the linear and the tree evaluator share: from raw outputs to checked predictions."""

from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from xplainfi.adapters.composites import steps
from xplainfi.adapters.functions import PredictionFunction
from xplainfi.base.classes import class_key
from xplainfi.base.errors import ModelError
from xplainfi.base.links import Link, apply_link
from xplainfi.base.table import Draws
from xplainfi.base.threads import count_threads, in_threads, spans
from xplainfi.base.types import Array, Name
from xplainfi.core.model import check_finite
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.evaluators.design import Design
from xplainfi.engine.evaluators.evaluator import PROBE_ROWS, Evaluator

#: The sizes of the blocks of test rows without and with a link.
_ROWS, _LINKED_ROWS = 2048, 256
#: With a link, a block has at most so many (coalition, row, output), each for every reference row.
_LINKED_CELLS = 2**14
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
    n_outputs : int
        The number of raw outputs.
    tolerance : float
        The relative rounding error of the model's own arithmetic, generously.
    """

    #: The most reference rows in one call of `_raw_pairs` or `_raw_totals`.
    max_references: ClassVar[int] = 128

    def __init__(
        self, black_box: BlackBox, design: Design, link: str, n_outputs: int, tolerance: float
    ) -> None:
        if not black_box.model.takes_link(link):
            raise NotImplementedError("it is not known how its raw outputs become predictions")
        super().__init__(black_box)
        self.design, self.tolerance = design, tolerance
        self.link: Link = black_box.model.extended_link(link, n_outputs, self._sample)
        #: The kinds of `_unusual` values that the model has been seen to take.
        self._accepted: set[str] = set()

    def _sample(self) -> Output:
        """Return the model's own predictions for a few rows, with all that can be averaged."""
        box = self.black_box.predicting(self.black_box.model.averaged_kinds)
        return box.part(np.arange(min(len(box.table), PROBE_ROWS))).baseline

    @cached_property
    def _offsets(self) -> Array | None:
        """What each row adds to its raw output, if the model has an offset."""
        model = self.black_box.model
        return None if model.offset is None else model.offsets(self.table.frame)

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
        vars(twin).pop("_offsets", None)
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
    def _steps_per_coalition(self) -> float:
        """About how much work one row of a coalition is, as `count_threads` counts it."""
        raise NotImplementedError

    @property
    def _linked(self) -> bool:
        """Whether the mean must be taken over single predictions, as it must after a link."""
        return self.link not in ("identity", "shares")

    def _totals(
        self, X: Array, reference: Array, absent: Array, paired: bool, offsets: Array | None
    ) -> Array:
        """Return the sums of the predictions over the reference rows.

        Any `offsets` are by coalition and row, with one place on the axis that they do not vary on.
        """
        if not self._linked:
            totals = self._raw_totals(X, reference, absent, paired)
            return totals if offsets is None else totals + len(reference) * offsets
        pairs = self._raw_pairs(X, reference, absent, paired)
        pairs = pairs if offsets is None else pairs + offsets[..., None]
        # One coalition at a time, where the link may make many outputs of one.
        pieces = np.split(pairs, len(absent), axis=1) if callable(self.link) else [pairs]
        sums = [apply_link(piece, self.link).sum(axis=-1, dtype=float) for piece in pieces]
        return np.concatenate(sums, axis=1)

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
        n_rows, n_outputs = _ROWS, len(self.raw_baseline)
        n_threads = count_threads(
            len(absent) * (64 if paired else len(X)) * self._steps_per_coalition
        )
        groups = (
            spans(len(absent), 64)
            if paired or self._linked
            else spans(len(absent), len(absent), n_threads)
        )
        if self._linked:
            n_rows = max(64, _LINKED_ROWS // n_outputs // 64 * 64)
            groups = spans(len(absent), min(64, max(1, _LINKED_CELLS // n_rows // n_outputs)))
        blocks = [slice(i, i + n_rows) for i in range(0, 1 if paired else len(X), n_rows)]

        def totals(where: tuple[slice, slice]) -> Array:
            some, offsets = where[0], self._offsets
            rows = where[1] if coalitions.rows is None else coalitions.rows[some]
            if offsets is not None:
                offsets = offsets[rows, None] if paired else offsets[None, rows]
            return np.asarray(
                sum(self._totals(X[rows], c, absent[some], paired, offsets) for c in chunks)
            )

        found = in_threads(totals, list(product(groups, blocks)), n_threads)
        rows = [
            np.concatenate(found[i : i + len(blocks)], axis=2)
            for i in range(0, len(found), len(blocks))
        ]
        means = np.concatenate(rows, axis=1) / len(reference)
        check_finite(means)
        return self.black_box.model.averageable_from_link(means)

    def _output(self, raw: Array, draws: Draws, rows: Array | None = None) -> Output:
        """Finish the raw outputs of draws for all rows, or for some."""
        box = self.black_box
        if self._offsets is not None:
            raw = raw + (self._offsets if rows is None else self._offsets[rows])

        ask = partial(self._ask, draws, rows)
        return box.model.from_raw(raw, self.link, self.kinds, self.tolerance, ask)

    def _ask(self, draws: Draws, rows: Array | None, cells: tuple[Array, ...]) -> Output:
        """Return the model's own predictions for some pairs of a repeat and a row."""
        own = cells[1] if rows is None else rows[cells[1]]
        return self.black_box.predict([(own, draws.pool, draws.index[cells])])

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
        found = self._output(self._raw(mixed)[:, None], Draws(pool, everyone[None]), donors[:, 0])
        self._compare(found, expected)
