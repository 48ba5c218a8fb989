"""Result: what every method's result has, from importances to their plot."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.checks import check_choice
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, unknown, warn
from xplainfi.base.types import Array, Name
from xplainfi.core.measure import Measure
from xplainfi.engine.run import Baseline
from xplainfi.inference.evidence import Evidence, RowGains, Splits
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

    method: str
    family: str
    features: tuple[Name, ...]
    measures: tuple[Measure, ...]
    relation: str
    seed: int
    _splits: Splits
    _baselines: tuple[Baseline, ...]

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
        table, points = self.importance(**arguments), None
        relation, measure = arguments.get("relation"), arguments.get("measure")
        evidence, standardized = self._evidence(relation, measure), arguments.get("standardize")
        if spread:
            points = evidence.by_iteration
            if standardized:
                arguments["standardize"] = False
                unscaled = self.importance(**arguments)
                points = points / unscaled["importance"].abs().max()
        label = f"{self.method}: {self.scale(relation, measure)}"
        if standardized:
            label += ", standardized"
        if "conf_lower" in table:
            level = arguments.get("conf_level", 0.95)
            label += f", with {100 * level:g}% intervals ({arguments['ci_method']})"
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
