"""The results of SAGE and SPVIM."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.errors import InputError, warn
from xplainfi.base.types import Array, Names
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output
from xplainfi.engine.coalition_value import Value, scores_of, sums_by_batch
from xplainfi.engine.recording import Record, Store
from xplainfi.engine.variants import ByReference
from xplainfi.inference.evidence import RowGains
from xplainfi.inference.rows import not_stored_error, pool_rows
from xplainfi.inference.shapley.estimator import Estimator
from xplainfi.inference.shapley.exact import Exact
from xplainfi.inference.shapley.kernel import Kernel
from xplainfi.inference.shapley.permutation import Permutation
from xplainfi.inference.shapley.plan import Plan, Solution, directions
from xplainfi.inference.statistics.skewed import Component
from xplainfi.results.computed import ComputedResult, warn_undefined
from xplainfi.results.convergence import last_checkpoint, plot_history

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@frozen(eq=False, repr=False, kw_only=True)
class ShapleyResult(ComputedResult):
    """Importances that share out the gain of the full coalition over the empty one; see `Result`.

    Examples
    --------
    >>> from xplainfi import SPVIM, tsk
    >>> result = SPVIM(tsk("mtcars"), "regr.lm", features=["hp", "wt"]).compute().result
    >>> list(result.coalition_scores())
    ['iter_rsmp', 'empty', 'full']
    """

    #: One per iteration.
    _solutions: tuple[Solution, ...]

    @property
    def relations(self) -> tuple[str, ...]:
        """Shapley values are differences."""
        return ("difference",)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that its file keeps whole."""
        ends = {
            f"coalition_scores/{k}": self.coalition_scores(measure=m)
            for k, m in enumerate(self.measures)
        }
        return super().tables() | ends

    def _by_iteration(self, relation: str, number: int) -> Array:
        values = np.column_stack([each.history[-1].values[:, number] for each in self._solutions])
        empty, full = np.isnan([each.ends[:, number] for each in self._solutions]).T
        if empty.all() and not full.any():
            warn(
                f"{self.measures[number].id!r} is undefined for the empty coalition's constant "
                "prediction, and so are the Shapley values. Use a measure such as "
                f"{self._baselines[0].truth.usual_loss!r}."
            )
        else:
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

    def _fields_for_rows(self, rows: Mapping[int, Array], numbers: list[int]) -> dict[str, Any]:
        records, signs = (
            self._records_for_rows(self._records, rows, numbers),
            directions(self.measures)[numbers],
        )
        scores = (np.array([record.scores[:, 0] for record in own]) for own in records)
        return {
            "records": records,
            "solutions": tuple(self._plan.solve(each, signs) for each in scores),
        }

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
    _is_marginal: bool
    #: At each checkpoint of the first iteration, the rows that its coalitions stand for.
    _model_rows: tuple[int, ...]
    #: Each iteration's plan, and the values of its coalitions.
    _plans: tuple[Plan, ...]
    _by_coalition: tuple[Sequence[Value], ...]
    #: The batch of each of the first iteration's test rows.
    _batches: Array

    @property
    def _plan(self) -> Plan:
        return self._plans[0]

    @property
    def _values(self) -> Sequence[Value]:
        """Those of the only iteration; with several, none."""
        return self._by_coalition[0] if len(self._splits) == 1 else ()

    def _fields_for_rows(self, rows: Mapping[int, Array], numbers: list[int]) -> dict[str, Any]:
        if isinstance(self._estimator, Kernel):
            raise InputError(
                '`by` needs every coalition on every row. Use estimator="permutation".'
            )
        plans, batch = [self._plans[i] for i in rows], self._batches
        if self._values:
            batch = pd.factorize(batch[rows[0]])[0]
        values = [self._values_for_rows(i, own, numbers, batch) for i, own in rows.items()]
        signs = directions(self.measures)[numbers]
        solutions = tuple(
            p.solve(scores_of(own), signs) for p, own in zip(plans, values, strict=True)
        )
        return {
            "plans": tuple(plans),
            "by_coalition": tuple(values),
            "solutions": solutions,
            "batches": batch,
        }

    def _values_for_rows(
        self, iteration: int, rows: Array, numbers: list[int], batch: Array
    ) -> list[Value]:
        """Return the values of an iteration's coalitions on some rows, for some measures."""
        all_truth, measures = self._baselines[iteration].truth, [self.measures[k] for k in numbers]
        truth, found = all_truth.take(rows), []
        for value in self._by_coalition[iteration]:
            if value.losses is None:
                raise not_stored_error()
            losses = value.losses[numbers][:, rows]
            output = value.output and value.output.part(rows=rows)
            scores = [
                m.view(truth).mean(own)
                if m.is_mean_loss
                else m.scores(truth, cast(Output, output))[0]
                for m, own in zip(measures, losses, strict=True)
            ]
            by_batch = (
                sums_by_batch(losses[None], measures, truth, batch)[0] if self._values else None
            )
            segment = rows, all_truth, self.measures, numbers
            shifted = value.shifted and value.shifted.for_rows(*segment)
            by_reference = value.by_reference and value.by_reference.for_rows(*segment)
            found.append(Value(np.array(scores), by_batch, shifted, by_reference, output))
        return found

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that its file keeps whole."""
        history = self.convergence_history
        return super().tables() | ({} if history is None else {"convergence_history": history})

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
        if self._values and (probe := self._values[0].by_reference):
            found.append(self._of_reference_rows(probe, number))
        if shifted := [value.shifted for value in self._values if value.shifted]:
            moved = self._solved([each.scores for each in shifted], number)
            moved = self._scaled_to_all(moved, "difference", number, shifted[0].share)
            found.append((pd.DataFrame(moved).var(axis=1).fillna(0).to_numpy(), moved.shape[1] - 1))
        return found

    def _jumps(self, number: int) -> bool:
        """Say whether a measure's variance from the reference rows does not fall with their number.

        That holds for a measure of predicted classes that is no mean, such as the F-score. It jumps
        when a nearly constant prediction crosses the threshold, however narrowly.
        """
        measure, truth = self.measures[number], self._baselines[0].truth
        of_classes = measure.predict_type == "response" and truth.n_classes > 0
        return self._is_marginal and of_classes and not measure.is_mean_loss

    def _of_reference_rows(self, probe: ByReference, number: int) -> Component:
        """Return the variance from the choice of the reference rows."""
        parts = self._scaled_to_all(probe.shapley_values(number), "difference", number, probe.share)
        variance = np.nan_to_num(parts.var(axis=0, ddof=1))
        return variance if self._jumps(number) else variance / len(parts), len(parts) - 1

    def _halves_of_data(self, relation: str, number: int) -> Array:
        # A half is taken to have twice the variance of the whole, which a jump does not give it.
        return super()._halves_of_data(relation, number) * (2**0.5 if self._jumps(number) else 1)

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
        return last_checkpoint(self.convergence_history)

    def plot_convergence(self, features: Names | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the first iteration's estimates against the budget spent, and return the axes."""
        return plot_history(self, self.convergence_history, self._estimator.counts, features, ax)
