"""The results of SAGE and SPVIM."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.checks import check_names
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array, Names
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output
from xplainfi.engine.coalition_value import Value, n_probed
from xplainfi.engine.recording import Record, Store
from xplainfi.inference.evidence import RowGains
from xplainfi.inference.rows import pool_rows
from xplainfi.inference.shapley.estimator import Estimator
from xplainfi.inference.shapley.exact import Exact
from xplainfi.inference.shapley.permutation import Permutation
from xplainfi.inference.shapley.plan import Plan, Solution, directions
from xplainfi.inference.statistics.skewed import Component
from xplainfi.plotting.convergence import plot_paths
from xplainfi.results.result import Result, warn_undefined

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@frozen(eq=False, repr=False, kw_only=True)
class ShapleyResult(Result):
    """Importances that share out the gain of the full coalition over the empty one; see `Result`.

    Examples
    --------
    >>> from xplainfi import SPVIM, tsk
    >>> result = SPVIM(tsk("mtcars"), "regr.lm", features=["hp", "wt"]).compute().result
    >>> list(result.coalition_scores())
    ['iter_rsmp', 'empty', 'full']
    """

    _relations: ClassVar[tuple[str, ...]] = ("difference",)

    #: One per iteration.
    _solutions: tuple[Solution, ...]

    def _relation(self, relation: str | None) -> str:
        if super()._relation(relation) == "ratio":
            raise InputError('Shapley values are differences; leave out relation="ratio".')
        return "difference"

    def _by_iteration(self, relation: str, number: int) -> Array:
        values = np.column_stack([each.history[-1].values[:, number] for each in self._solutions])
        warn_undefined(values, self.measures[number])
        return values

    def _orderings(self, number: int, plan: Plan, shared: bool) -> list[Component]:
        """Return the variance of drawing orderings, which the iterations may have `shared`."""
        if isinstance(plan.estimator, Exact):
            return []
        errors = np.array([each.history[-1].se[:, number] for each in self._solutions])
        variance = errors.mean(axis=0) ** 2 if shared else (errors**2).mean(axis=0) / len(errors)
        n_draws = len(plan.steps) if isinstance(plan.estimator, Permutation) else plan.budget
        return [(variance, (n_draws - 1) * (1 if shared else len(errors)))]

    def _solved_on_sides(
        self, plan: Plan, outputs: Iterable[Output], number: int, sides: Array
    ) -> Array:
        """Return the values by side and feature, from the outputs of a plan's coalitions."""
        (baseline,), measure = self._baselines, self.measures[number]
        marks = sides[:, baseline.row_ids]
        halves = [(rows, baseline.truth.take(rows)) for rows in map(np.flatnonzero, marks)]
        scores = np.hstack(
            [[measure.scores(t, each.part(rows=r)) for r, t in halves] for each in outputs]
        )
        found = plan.solve(scores.T, directions([measure])).history[-1].values.T
        return self._scaled_to_all(found, "difference", number, marks.mean(axis=1, keepdims=True))

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return `iter_rsmp`, `feature` and `importance`; the arguments are as in `importance`."""
        values = self._by_iteration(self._relation(relation), self._measure_number(measure)).T
        iterations = np.repeat(range(len(values)), values.shape[1])
        features = list(self.features) * len(values)
        return pd.DataFrame(
            {"iter_rsmp": iterations, "feature": features, "importance": values.ravel()}
        )

    def coalition_scores(self, *, measure: Measure | str | None = None) -> pd.DataFrame:
        """Return each iteration's score of the `empty` and the `full` coalition."""
        number = self._measure_number(measure)
        empty, full = np.column_stack([each.ends[:, number] for each in self._solutions])
        return pd.DataFrame({"iter_rsmp": range(len(empty)), "empty": empty, "full": full})


@frozen(eq=False, repr=False, kw_only=True)
class SPVIMResult(ShapleyResult):
    """Shapley values of refitted models, which all iterations work out by one plan."""

    _plan: Plan
    #: By iteration and coalition.
    _records: tuple[tuple[Record, ...], ...]

    def _by_row(self, measure: Measure, kind: str) -> RowGains:
        # Shapley values are linear in the game, so each row's influence is that of its own game.
        rows = pool_rows(self._baselines, self._records, self._splits, measure, kind)
        gain = self._plan.solve(rows.gain, directions([measure])).history[-1].values
        subtracted = rows.subtracted if measure.minimize else rows.subtracted - gain
        return evolve(rows, gain=gain, subtracted=subtracted, extra_variance=np.zeros(len(gain)))

    def _monte_carlo(self, number: int) -> list[Component]:
        return self._orderings(number, self._plan, shared=True)

    @property
    def _has_predictions(self) -> bool:
        return self._records[0][0].store is not None

    def _on_test_rows(self, relation: str, number: int, sides: Array) -> Array:
        outputs = (cast(Store, record.store).in_order() for record in self._records[0])
        return self._solved_on_sides(self._plan, outputs, number, sides)


def budget_table(estimator: Estimator, requested: int, *spent: Any) -> pd.DataFrame:
    """Return the one row of `SAGE.budget`; what is not yet `spent` is missing."""
    row = estimator.name, estimator.counts, requested, *(spent or [pd.NA] * 4)
    columns = ["estimator", "unit", "requested", "used", "n_evals", "n_rows", "converged"]
    return pd.DataFrame([row], columns=columns)


@frozen(eq=False, repr=False, kw_only=True)
class SAGEResult(ShapleyResult):
    """The result of SAGE, with the way to it in the first iteration; see `SAGE` for the tables.

    Attributes
    ----------
    converged : bool or None
        Whether early stopping's criterion was met; None for the exact estimator.
    n_samples : int
        The number of reference rows, or of draws per test row.

    Examples
    --------
    >>> from xplainfi import MarginalSAGE, tsk
    >>> result = MarginalSAGE(tsk("mtcars"), "regr.lm").compute().result
    >>> result.budget["used"].item(), list(result.convergence())
    (10, ['feature', 'importance', 'se', 'ratio'])
    """

    converged: bool | None
    n_samples: int
    _estimator: Estimator
    _requested: int
    #: At each checkpoint of the first iteration, the rows that its coalitions stand for.
    _model_rows: tuple[int, ...]
    #: The first iteration's plan. If it is the only one, the values of its coalitions too, and each
    #: test row's batch.
    _plan: Plan
    _values: tuple[Value, ...]
    _batches: Array

    def _solved(self, scores: list[Any], number: int) -> Array:
        """Return values by feature and game, from scores by coalition, measure and game."""
        signs = directions([self.measures[number]])
        return self._plan.solve(np.array(scores)[:, number], signs).history[-1].values

    def _by_row(self, measure: Measure, kind: str) -> RowGains:
        # Shapley values are linear in the game, so each batch of rows has those of its own game.
        if not self._values or not measure.is_mean_loss:
            return super()._by_row(measure, kind)
        parts = self._solved(
            [value.by_batch for value in self._values], self._measure_number(measure)
        )
        shares = np.bincount(self._batches, measure.view(self._baselines[0].truth).weights)
        gain = parts[:, shares > 0] * shares.sum() / shares[shares > 0]
        return RowGains(gain, np.zeros_like(gain), shares[shares > 0], None, np.zeros(len(gain)))

    def _monte_carlo(self, number: int) -> list[Component]:
        found = []
        # The kernel estimator draws single rows, so the batches' spread has its error already.
        if not self._values or isinstance(self._estimator, Permutation):
            found += self._orderings(number, self._plan, shared=False)
        empty, n = self._values[0] if self._values else Value(np.zeros(0)), len(self._batches)
        if empty.by_reference is not None:
            parts = empty.by_reference[number]
            parts = self._scaled_to_all(parts, "difference", number, n_probed(n) / n)
            found.append((np.nan_to_num(parts.var(axis=0, ddof=1)) / len(parts), len(parts) - 1))
        if empty.shifted is not None:
            moved = pd.DataFrame(self._solved([value.shifted for value in self._values], number))
            found.append((moved.var(axis=1).fillna(0).to_numpy(), moved.shape[1] - 1))
        return found

    @property
    def _has_predictions(self) -> bool:
        return bool(self._values) and self._values[0].output is not None

    def _on_test_rows(self, relation: str, number: int, sides: Array) -> Array:
        outputs = (cast(Output, value.output) for value in self._values)
        return self._solved_on_sides(self._plan, outputs, number, sides)

    @property
    def budget(self) -> pd.DataFrame:
        """The first iteration's effort, as one row."""
        first = self._solutions[0]
        spent = first.history[-1].used, first.n_evaluated[-1], self._model_rows[-1]
        converged = pd.NA if self.converged is None else self.converged
        return budget_table(self._estimator, self._requested, *spent, converged)

    @property
    def convergence_history(self) -> pd.DataFrame | None:
        """The first iteration and measure at every checkpoint; None for the exact estimator."""
        if isinstance(self._estimator, Exact):
            return None
        first, p = self._solutions[0], len(self.features)
        return pd.DataFrame(
            {
                "budget": np.repeat([point.used for point in first.history], p),
                "n_evals": np.repeat(first.n_evaluated, p),
                "n_rows": np.repeat(self._model_rows, p),
                "feature": list(self.features) * len(first.history),
                "importance": np.concatenate([point.values[:, 0] for point in first.history]),
                "se": np.concatenate([point.se[:, 0] for point in first.history]),
            }
        )

    def convergence(self) -> pd.DataFrame | None:
        """Return the last checkpoint, with the `ratio` that early stopping looks at."""
        if (history := self.convergence_history) is None:
            return None
        last = history.tail(len(self.features))[["feature", "importance", "se"]]
        return last.assign(ratio=self._solutions[0].history[-1].ratio).reset_index(drop=True)

    def plot_convergence(self, features: Names | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the first iteration's estimates against the budget spent, and return the axes."""
        if (history := self.convergence_history) is None:
            raise InputError("The exact estimator has no convergence to plot; use plot().")
        if features is not None:
            chosen = check_names("features", features, self.features, "feature")
            history = history[history["feature"].isin(chosen)]
        return plot_paths(history, self._estimator.counts, f"{self.method}: {self.scale()}", ax)
