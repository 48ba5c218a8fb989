"""What the linear and the tree evaluator share: from raw outputs to checked predictions."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from xplainfi.base.errors import ModelError
from xplainfi.base.links import apply_link
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Array
from xplainfi.core.model import check_finite
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.evaluators.design import Design

_PROBE_ROWS = 32
#: The sizes of the blocks of test rows without and with a link, and of reference rows.
_ROWS, _LINKED_ROWS, _REFERENCES = 2048, 256, 128


def _unusual(X: Array) -> dict[str, Array]:
    """Mark the rows with values that some models refuse, by kind; most matrices have none."""
    largest = np.finfo(np.float32).max
    if not X.size or -largest <= X.min() <= X.max() <= largest:
        return {}
    kinds = {"missing": np.isnan(X), "infinite": np.isinf(X)}
    kinds["huge"] = (np.abs(X) > largest) & ~kinds["infinite"]
    return {kind: np.asarray(cells.any(axis=1)) for kind, cells in kinds.items() if cells.any()}


class FastEvaluator:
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

    name: str
    reads_neighbours = False

    def __init__(self, black_box: BlackBox, design: Design, link: str, tolerance: float) -> None:
        if black_box.model.classes is not None and link not in ("logit", "shares"):
            raise NotImplementedError("it is not known how its outputs become classes")
        self.black_box, self.design = black_box, design
        self.link, self.tolerance, self.kinds = link, tolerance, black_box.kinds
        #: The kinds of `_unusual` values that the model has been seen to take.
        self._accepted: set[str] = set()

    def _raw(self, X: Array) -> Array:
        """Return the raw outputs for some rows of the design, by output and row."""
        raise NotImplementedError

    def _raw_replaced(
        self, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
    ) -> Sequence[Array]:
        """Return, for each set of replaced columns, the raw outputs by output, repeat and row."""
        raise NotImplementedError

    def units_per_call(self, cells_per_unit: int) -> int:
        """Return how many sets of draws, of so many repeats times rows, `replace` should get."""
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

    @property
    def table(self) -> Table:
        """The rows."""
        return self.black_box.table

    def part(self, rows: Array) -> Self:
        """Return the evaluator for some of the rows; it serves `replace` only."""
        twin = copy(self)
        twin.black_box, twin.raw_baseline = self.black_box.part(rows), self.raw_baseline[:, rows]
        twin.design = self.design.part(rows, twin.black_box)
        return twin

    def replace(self, draws: Sequence[Draws]) -> list[Output]:
        """Return the predictions under each set of draws; no feature is in two of them."""
        try:
            return self._replace(draws)
        except ModelError:
            # The model has the last word: a value that failed here may never have been drawn.
            return self.black_box.replace(draws)

    def _replace(self, draws: Sequence[Draws]) -> list[Output]:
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
        chunks = np.array_split(reference, -(-len(reference) // _REFERENCES))
        n_rows, n_coalitions = _ROWS, 64 if paired or self._linked else len(absent)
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
        means, model = np.concatenate(blocks, axis=1), self.black_box.model
        check_finite(means)
        return means[-1, ..., None] if model.classes is None else model.arrange(means)

    def _output(self, raw: Array, draws: Draws) -> Output:
        model, kinds = self.black_box.model, self.black_box.kinds
        if model.classes is None:
            response = apply_link(raw, self.link)[-1].astype(float, copy=False)
            check_finite(response)
            return Output(response)
        check_finite(raw)
        found = {"response": self._classes(raw, draws)} if "response" in kinds else {}
        if "prob" in kinds:
            found["prob"] = model.arrange(apply_link(raw, self.link).astype(float, copy=False))
        if "decision" in kinds:
            found["decision"] = model.arrange_decisions(raw.astype(float, copy=False))
        return Output(**found)

    def _classes(self, raw: Array, draws: Draws) -> Array:
        """Return the first class with the largest output; the model itself settles close calls."""
        best = raw[0] if len(raw) > 1 else np.zeros_like(raw[0])
        winner, runner_up = np.zeros(best.shape, dtype=np.intp), np.full_like(best, -np.inf)
        for k, other in enumerate(raw[1:] if len(raw) > 1 else raw, start=1):
            winner = np.maximum(winner, k * (other > best))
            runner_up = np.maximum(runner_up, np.minimum(best, other))
            best = np.maximum(best, other)
        response: Array = self.black_box.model.class_positions[winner]
        # Shares are summed exactly as the model sums them, so their ties are the model's own.
        if self.link != "shares":
            close = np.nonzero(best - runner_up < self.tolerance * (1 + np.abs(best)))
            if len(close[0]):
                piece = close[1] % len(self.black_box.table), draws.pool, draws.index[close]
                response[close] = self.black_box.predict([piece])["response"][0]
        return response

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
        samples = [rng.permutation(np.flatnonzero(each))[:_PROBE_ROWS] for each in unusual.values()]
        rows = np.concatenate([rng.integers(len(X), size=_PROBE_ROWS), *samples])
        # Each feature of a mixed row comes from another row, which checks the blocks of columns.
        donors = rng.choice(rows, (2 * len(rows), len(box.position)))
        donors[: len(rows)] = rows[:, None]
        pool = {name: box.table[name].take(donors[:, j]) for name, j in box.position.items()}
        everyone = np.arange(len(donors))
        expected = box.predict([(donors[:, 0], pool, everyone)])
        mixed = X[donors[:, self.design.owners], np.arange(X.shape[1])]
        found = self._output(self._raw(mixed)[:, None], Draws(pool, everyone[None]))
        for kind in box.kinds:
            # Rounding counts against the spread, since a far-off mean would excuse any error.
            spread = 1.0 if kind == "prob" else np.ptp(expected[kind])
            allowed = self.tolerance * spread + 1e-13 * np.abs(expected[kind]).max()
            if not (np.abs(found[kind] - expected[kind]) <= allowed).all():
                raise NotImplementedError("its own predictions differ on probe rows")
