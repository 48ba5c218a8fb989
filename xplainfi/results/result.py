"""Result: what every method's result has, from importances to their plot."""

from collections.abc import Container, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.checks import check_choice, check_count
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, unknown, warn
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array, Name
from xplainfi.core.measure import Measure
from xplainfi.engine.run import Baseline
from xplainfi.inference.auto import needs_halves, point_estimate, why_invalid
from xplainfi.inference.evidence import Evidence, RowGains, Splits
from xplainfi.inference.halves import divisions_with_donors, is_a_sum, variance_of_halves
from xplainfi.inference.statistics.skewed import Component
from xplainfi.plotting.importance import plot_bars
from xplainfi.results.table import importance_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RELATIONS = ("difference", "ratio")


def warn_undefined(scores: Array, measure: Measure) -> None:
    """Warn if some scores are NaN."""
    if np.isnan(scores).any():
        warn(
            f"{measure.id!r} is undefined for some test sets, for example where a class is "
            "missing; means leave these out. Stratify the task, or use larger test sets."
        )


@frozen(eq=False, repr=False, kw_only=True)
class Result(Described):
    """What `compute` leaves in a method's `result`. It never changes.

    It has the test rows' targets and predictions, but no feature values and no model, so it can be
    kept, pickled and read without them.

    Attributes
    ----------
    method : str
        The name of the method's class.
    family : str
        Decides which values of `ci_method` are valid.
    features : tuple
        The features or groups that have an importance.
    measures : tuple of Measure
        The measures.
    relation : {"difference", "ratio"}
        The default way to compare scores.
    seed : int
        The seed that was used.

    Examples
    --------
    >>> from xplainfi import PFI, tsk
    >>> result = PFI(tsk("mtcars"), "regr.lm", features=["hp", "wt"]).compute().result
    >>> result.features, result.importance(ci_method="cpi").shape
    (('hp', 'wt'), (2, 8))
    """

    _relations: ClassVar[tuple[str, ...]] = RELATIONS

    method: str
    family: str
    features: tuple[Name, ...]
    measures: tuple[Measure, ...]
    relation: str
    seed: int
    _splits: Splits
    _baselines: tuple[Baseline, ...]
    #: By relation and measure, the estimates of halves of the data, by division, half and feature.
    _halves: Mapping[tuple[str, int], Array] | None = None
    #: The positions of the features that a plot shows; the others need no costly interval.
    _shown: Container[int] | None = None

    def _by_iteration(self, relation: str, number: int) -> Array:
        """Return the importances by feature and iteration, for the measure with a number."""
        raise NotImplementedError

    def _by_row(self, measure: Measure, kind: str) -> RowGains:
        """Return each test row's share of the importances."""
        raise InputError(f"{self.method} has no values for single rows; use another `ci_method`.")

    @property
    def _has_orthogonal(self) -> bool:
        return False

    @property
    def _has_predictions(self) -> bool:
        return False

    def _on_test_rows(self, relation: str, number: int, sides: Array) -> Array:
        """Return the importances by side and feature, where `sides` marks row ids by side."""
        raise NotImplementedError

    def _monte_carlo(self, number: int) -> list[Component]:
        """Return the variance that each random choice of the method adds."""
        return []

    def _sampler_variance(self, only_knockoffs: bool = False) -> Array:
        return np.zeros(len(self.features))

    def units_of(self, rows: Array) -> Array:
        """Return a number for the independent unit of each of some row ids."""
        return rows if self._splits.units is None else np.asarray(self._splits.units[rows])

    def _scaled_to_all(
        self, estimates: Array, relation: str, number: int, share: Array | float
    ) -> Array:
        """Scale up differences in a count or a sum, which come from a share of the rows."""
        first = self._baselines[0]
        summed = relation == "difference" and is_a_sum(
            self.measures[number], first.truth, first.output
        )
        return estimates / share if summed else estimates

    def _halves_of_test_rows(self, relation: str, number: int) -> Component:
        (baseline,), units = self._baselines, self.units_of(np.arange(self._splits.n_ids))
        rng = stream(self.seed, "halves")
        sides = divisions_with_donors(units, baseline.row_ids, baseline.truth.strata, rng)
        with np.errstate(all="ignore"):
            found = [self._on_test_rows(relation, number, each) for each in (sides, ~sides)]
        return variance_of_halves(np.stack(found, axis=1), self._splits.n_tested_units)

    @property
    def needs_halves(self) -> bool:
        """Whether ``ci_method="auto"`` needs further fits, which only the method can make."""
        return (
            self._halves is None and needs_halves(self._splits) and not self._splits.tests_seen_rows
        )

    def estimates(self) -> dict[tuple[str, int], Array]:
        """Return what ``ci_method="auto"`` estimates, by relation and number of the measure."""
        keys = product(self._relations, range(len(self.measures)))
        return {(r, k): point_estimate(self._evidence(r, self.measures[k])) for r, k in keys}

    def with_halves(self, halves: Sequence[Mapping[tuple[str, int], Array]]) -> Self:
        """Return the result with the `estimates` of halves, which come in pairs and may be {}."""
        by_key, lacking = {}, np.full(len(self.features), np.nan)
        for key in product(self._relations, range(len(self.measures))):
            found = np.reshape([half.get(key, lacking) for half in halves], (-1, 2, len(lacking)))
            by_key[key] = self._scaled_to_all(found, *key, 0.5)
        return evolve(self, halves=by_key)

    def _halves_of_data(self, relation: str, number: int) -> Component:
        if self._halves is None:
            raise InputError(
                'With several iterations, ci_method="auto" needs further fits, and a result has no '
                'learner. Call importance(ci_method="auto") on the method, then take its result.'
            )
        return variance_of_halves(self._halves[relation, number], self._splits.n_units)

    @property
    def evaluator(self) -> str:
        """Which evaluator ran: "linear", "tree ensemble", "black box" or "whole table"."""
        return " and ".join(sorted({baseline.evaluator for baseline in self._baselines}))

    def _measure_number(self, measure: Measure | str | None) -> int:
        ids = [each.id for each in self.measures]
        wanted = ids[0] if measure is None else getattr(measure, "id", measure)
        if wanted not in ids:
            raise InputError(f"{unknown('measure', wanted, ids)} Others need a new method object.")
        return ids.index(wanted)

    def _relation(self, relation: str | None) -> str:
        return check_choice("relation", relation or self.relation, RELATIONS)

    def scale(self, relation: str | None = None, measure: Measure | str | None = None) -> str:
        """Say what the importances are in, such as "difference in regr.mse"."""
        return f"{self._relation(relation)} in {self.measures[self._measure_number(measure)].id}"

    def _evidence(self, relation: str | None, measure: Measure | str | None) -> Evidence:
        number, relation = self._measure_number(measure), self._relation(relation)
        return Evidence(
            self.measures[number],
            relation,
            self._splits,
            self.seed,
            self._baselines[0].truth.usual_loss,
            any(baseline.reads_neighbours for baseline in self._baselines),
            self._has_orthogonal,
            self._has_predictions,
            self.family,
            partial(self._halves_of_test_rows, relation, number),
            partial(self._halves_of_data, relation, number),
            partial(self._monte_carlo, number),
            self._sampler_variance,
            partial(self._by_iteration, relation, number),
            self._by_row,
        )

    def importance(
        self,
        relation: str | None = None,
        standardize: bool = False,
        ci_method: str = "none",
        *,
        measure: Measure | str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return each feature's importance; see `FeatureImportanceMethod.importance`."""
        evidence = self._evidence(relation, measure)
        return importance_table(
            self.features, evidence, self.family, ci_method, options, standardize
        )

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        top: int | None = 30,
        spread: bool = False,
        **arguments: Any,
    ) -> "Axes":
        """Draw the importances as sorted bars; see `FeatureImportanceMethod.plot`."""
        relation, measure = arguments.get("relation"), arguments.get("measure")
        evidence, standardized = self._evidence(relation, measure), arguments.get("standardize")
        if not (self.needs_halves or self._splits.tests_seen_rows or why_invalid(evidence)):
            arguments.setdefault("ci_method", "auto")
        plotted = self
        if top is not None and arguments.get("ci_method") == "auto":
            order = np.argsort(-evidence.importance, kind="stable")
            plotted = evolve(self, shown=set(order[: check_count("top", top)].tolist()))
        table, points = plotted.importance(**arguments), None
        if spread:
            points = evidence.by_iteration
            if standardized:
                arguments["standardize"] = False
                unscaled = plotted.importance(**arguments)
                points = points / unscaled["importance"].abs().max()
        label = f"{self.method}: {self.scale(relation, measure)}"
        if standardized:
            label += ", standardized"
        if "conf_lower" in table:
            level = arguments.get("conf_level", 0.95)
            about = (
                f"for {table['interval_for'][0]}"
                if "interval_for" in table
                else f"({arguments['ci_method']})"
            )
            label += f",\nwith {100 * level:g}% intervals {about}"
        return plot_bars(
            {"": table}, label, ax, top, 0.0 if standardized else evidence.null, points
        )

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"Result of {self.method}", {
            "Measure": ", ".join(measure.id for measure in self.measures),
            "Iterations": len(self._baselines),
        }

    def _preview(self) -> pd.DataFrame:
        return self.importance()
