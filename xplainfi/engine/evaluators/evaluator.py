"""Evaluator: a faster way than its `predict` to get one kind of model's perturbed predictions."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name
from xplainfi.core.registry import Registry
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.coalitions import Coalitions

PROBE_ROWS = 32


class Evaluator:
    """The base of the evaluators in the registry `evaluators`.

    The constructor raises NotImplementedError, with the reason, for a model that it is not for.
    A subclass fills the hook ``_replace(draws)``, which gets no more than its limits allow, and no
    column twice. All else goes to the black box, against which the engine also checks it.

    Parameters
    ----------
    black_box : BlackBox
        Has the `model`, whose `estimator` is the fitted one, and the test rows as `table`.
    n_predictions : float, optional
        How many perturbed rows the whole computation predicts, if a small one may do without.

    Examples
    --------
    >>> from xplainfi import Evaluator
    >>> class Plain(Evaluator):
    ...     name, max_draws = "plain", 10
    ...
    ...     def _replace(self, draws):
    ...         return self.black_box.replace(draws)
    """

    name: ClassVar[str]
    #: The most draws per row, and the most sets of draws, in one call of `_replace`.
    max_draws: ClassVar[int | None] = None
    max_sets: ClassVar[int] = 16
    #: The rounding error of the model's own arithmetic, relative to its predictions' range.
    tolerance = 1e-9
    reads_neighbours = False

    def __init__(self, black_box: BlackBox, n_predictions: float | None = None) -> None:
        self.black_box, self.table, self.kinds = black_box, black_box.table, black_box.kinds

    def _replace(self, draws: Sequence[Draws]) -> list[Output]:
        """Return the predictions under each set of draws, with the `kinds` that are wanted."""
        raise NotImplementedError

    @property
    def baseline(self) -> Output:
        """The predictions for the rows as they are."""
        return self.black_box.baseline

    def reads(self, names: Sequence[Name]) -> bool:
        """Say whether some features may affect the predictions."""
        return self.black_box.reads(names)

    def part(self, rows: Array) -> Self:
        """Return the evaluator for some of the rows."""
        return type(self)(self.black_box.part(rows))

    def sets_per_call(self, cells_per_set: int) -> int:
        """Return how many sets of draws, of so many repeats times rows, are best passed at once."""
        return min(self.max_sets, self.black_box.sets_per_call(cells_per_set))

    def replace(self, draws: Sequence[Draws]) -> list[Output]:
        """Return the predictions under each set of draws; all have equally many repeats."""
        n_draws, most = len(draws[0].index), self.max_draws
        if most is not None and n_draws > most:
            parts = [
                self.replace([Draws(d.pool, d.index[start : start + most]) for d in draws])
                for start in range(0, n_draws, most)
            ]
            return [Output.join(outputs) for outputs in zip(*parts, strict=True)]
        return [
            output for some in _disjoint(draws, self.max_sets) for output in self._replace(some)
        ]

    def marginalise(self, coalitions: Coalitions) -> Array:
        """Return the mean predictions by coalition, test row and number."""
        return self.black_box.marginalise(coalitions)

    def verify(self) -> None:
        """Compare with the model's own predictions for some rows, with each feature shuffled.

        Raises
        ------
        NotImplementedError
            If they differ by more than rounding.
        """
        rng = np.random.default_rng(0)
        sample = self.part(rng.integers(len(self.table), size=PROBE_ROWS))
        draws = [
            Draws({name: self.table[name]}, rng.integers(len(self.table), size=(1, PROBE_ROWS)))
            for name in self.black_box.model.features
        ]
        if draws:
            found, expected = (Output.join(e.replace(draws)) for e in (sample, sample.black_box))
            self._compare(found, expected)

    def _compare(self, found: Output, expected: Output) -> None:
        for kind in self.kinds:
            # Rounding counts against the range, since a far-off mean would excuse any error.
            spread = 1.0 if kind in ("prob", "distr") else np.ptp(expected[kind], axis=(0, 1))
            allowed = self.tolerance * spread + 1e-13 * np.abs(expected[kind]).max()
            if not (np.abs(found[kind] - expected[kind]) <= allowed).all():
                raise NotImplementedError("its own predictions differ on probe rows")


def _disjoint(draws: Sequence[Draws], most: int) -> Iterator[list[Draws]]:
    """Yield the sets of draws in order, up to `most` at a time and with no column twice."""
    some: list[Draws] = []
    taken: set[Name] = set()
    for drawn in draws:
        if len(some) == most or not taken.isdisjoint(drawn.pool):
            yield some
            some, taken = [], set()
        some.append(drawn)
        taken.update(drawn.pool)
    yield some


#: The evaluators by name. The first in alphabetical order that takes a model gets it.
evaluators: Registry[Evaluator] = Registry("evaluator", ())
