"""Result: how any result is read, computed or saved: its importances, as a table and a plot."""

import warnings
from collections.abc import Container, Mapping
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.checks import check_choice, check_count
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, XplainfiWarning, unknown
from xplainfi.base.types import Name
from xplainfi.core.as_measure import as_measure
from xplainfi.core.measure import Measure, Part
from xplainfi.inference.auto import needs_halves, why_invalid
from xplainfi.inference.evidence import Evidence, Splits
from xplainfi.plotting.importance import plot_bars
from xplainfi.plotting.over_time import plot_lines
from xplainfi.results.table import importance_table, stacked

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RELATIONS = ("difference", "ratio")
_N_PRINTED, _MOST_LINES = 10, 6


@frozen(eq=False, repr=False, kw_only=True)
class Result(Described):
    """What `compute` leaves in a method's `result`. It never changes.

    It has no feature values and no model, so it can be kept, pickled and read without them.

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
    settings, versions : mapping of str to str
        What was computed, and with which libraries.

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
    settings: Mapping[str, str]
    versions: Mapping[str, str]
    _splits: Splits
    #: The positions of the features that a plot shows; the others need no costly interval.
    _shown: Container[int] | None = None

    @property
    def relations(self) -> tuple[str, ...]:
        """The ways in which it can compare scores."""
        return RELATIONS

    @property
    def n_tested_units(self) -> int:
        """The number of test rows, or of their row groups or stretches of time."""
        return self._splits.n_tested_units

    @property
    def needs_halves(self) -> bool:
        """Whether ``ci_method="auto"`` needs further fits, which only the method can make."""
        return (
            not self._has_halves and needs_halves(self._splits) and not self._splits.tests_seen_rows
        )

    @property
    def _has_halves(self) -> bool:
        raise NotImplementedError

    @property
    def evaluator(self) -> str:
        """Which evaluator ran, such as "linear", "tree ensemble" or "black box"."""
        raise NotImplementedError

    def _measure_number(self, measure: Measure | str | None) -> int:
        ids = [each.id for each in self.measures]
        wanted = ids[0] if measure is None else getattr(measure, "id", measure)
        if wanted not in ids and isinstance(measure, str):  # Perhaps by another of its names.
            with suppress(InputError):
                other = as_measure(measure).same_as
                wanted = next((each.id for each in self.measures if each.same_as == other), wanted)
        if wanted not in ids:
            raise InputError(f"{unknown('measure', wanted, ids)} Others need a new method object.")
        return ids.index(wanted)

    def parts(self, measure: Any) -> list[Measure]:
        """Return the measures that `per_target` or `at_times` has made, if these are meant."""
        first = self.measures[0].part
        wanted = (first and first.whole) if measure is None else getattr(measure, "id", measure)
        return [each for each in self.measures if each.part and each.part.whole == wanted]

    def _relation(self, relation: str | None) -> str:
        if (
            chosen := check_choice("relation", relation or self.relation, RELATIONS)
        ) not in self.relations:
            raise InputError('Shapley values are differences; leave out relation="ratio".')
        return chosen

    def scale(self, relation: str | None = None, measure: Measure | str | None = None) -> str:
        """Say what the importances are in, such as "difference in regr.mse"."""
        parts = self.parts(measure)
        name = (
            cast(Part, parts[0].part).whole
            if parts
            else self.measures[self._measure_number(measure)].title
        )
        return f"{self._relation(relation)} in {name}"

    def unit(self, relation: str | None = None, measure: Measure | str | None = None) -> str:
        """Return a text that is equal for results whose importances are in the same `scale`."""
        if self.parts(measure) or self._relation(relation) == "ratio":
            return self.scale(relation, measure)
        return self.measures[self._measure_number(measure)].same_as

    def evidence(self, relation: str | None, measure: Measure | str | None) -> Evidence:
        """Return what a `ci_method` works from."""
        raise NotImplementedError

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
        if options.pop("by", None) is not None:
            raise InputError("`by` needs the task's columns, which a result lacks. Ask the method.")
        if parts := self.parts(measure):
            tables = {
                cast(Part, each.part).value: self.importance(
                    relation, standardize, ci_method, measure=each, **options
                )
                for each in parts
            }
            return stacked(tables, cast(Part, parts[0].part).name)
        evidence = self.evidence(relation, measure)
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
        arguments = self.plot_defaults(arguments)
        relation, measure = arguments.get("relation"), arguments.get("measure")
        if parts := self.parts(measure):
            if spread:
                raise InputError("`spread` needs one target or time; choose it with `measure`.")
            table = self.importance(**arguments)
            label, origin = self.axis_of(table, arguments)
            if (name := cast(Part, parts[0].part).name) != "target":
                return plot_lines(table, name, label, ax, top and min(top, _MOST_LINES), origin)
            tables = dict(list(table.groupby(name, sort=False)))
            return plot_bars(tables, label, ax, top, origin, title=name)
        evidence, plotted = self.evidence(relation, measure), self
        if top is not None and arguments.get("ci_method") == "auto":
            order = np.argsort(-evidence.importance, kind="stable")
            plotted = evolve(self, shown=set(order[: check_count("top", top)].tolist()))
        table, points = plotted.importance(**arguments), evidence.by_iteration if spread else None
        if points is not None and arguments.get("standardize"):
            arguments_unscaled: dict[str, Any] = arguments | {"standardize": False}
            points = points / plotted.importance(**arguments_unscaled)["importance"].abs().max()
        label, origin = self.axis_of(table, arguments)
        return plot_bars({"": table}, label, ax, top, origin, points)

    def plot_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Add ``ci_method="auto"`` to a plot's arguments, if it is valid and needs no more fits."""
        measure = arguments.get("measure")
        evidence = self.evidence(
            arguments.get("relation"), next(iter(self.parts(measure)), measure)
        )
        lacking = self.needs_halves or self._splits.tests_seen_rows or why_invalid(evidence)
        return arguments if lacking else {"ci_method": "auto"} | arguments

    def axis_of(self, table: pd.DataFrame, arguments: dict[str, Any]) -> tuple[str, float]:
        """Return the label and the origin for a table that `importance` has made."""
        relation, standardized = (
            self._relation(arguments.get("relation")),
            arguments.get("standardize"),
        )
        label = f"{self.method}: {self.scale(relation, arguments.get('measure'))}"
        label += ", standardized" if standardized else ""
        if "conf_lower" in table:
            about = f"({arguments['ci_method']})"
            if "interval_for" in table:
                about = f"for {table['interval_for'].dropna().iloc[0]}"
            label += f",\nwith {100 * arguments.get('conf_level', 0.95):g}% intervals {about}"
        return label, float(relation == "ratio" and not standardized)

    def _reference_scores(self) -> pd.DataFrame:
        """Return the columns `baseline` and `featureless`, with a row for each measure."""
        raise NotImplementedError

    def baseline_scores(self) -> pd.DataFrame:
        """Return each `measure`'s `baseline` score, and that of the best constant, `featureless`.

        Both are means over the iterations. The constant is chosen for each set of test rows.
        """
        ids = pd.DataFrame({"measure": [measure.id for measure in self.measures]})
        return ids.join(self._reference_scores())

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the scores behind the importances."""
        raise NotImplementedError

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that its file keeps whole."""
        return {"baseline": self._reference_scores()} | {
            f"scores/{k}/{relation}": self.scores(relation, measure=measure)
            for (k, measure), relation in product(enumerate(self.measures), self.relations)
        }

    def headline(self, relation: str | None = None) -> tuple[dict[str, object], pd.DataFrame]:
        """Return the scores that put the first measure's importances in scale, and the largest."""
        first, p = self.measures[0], len(self.features)
        baseline, featureless = self._reference_scores().iloc[0]
        with warnings.catch_warnings(action="ignore", category=XplainfiWarning):
            table = self.importance(relation, measure=first)
        shown = f"; the {_N_PRINTED} largest of {p}" if p > _N_PRINTED else ""
        return {
            "Score": f"{first.title} {baseline:.4g} (featureless {featureless:.4g})",
            "Importance": self.scale(relation, first) + shown,
        }, table.sort_values("importance", ascending=False, kind="stable")[:_N_PRINTED]

    def _shown_with(self) -> tuple[str, dict[str, object], pd.DataFrame | None]:
        facts, table = self.headline()
        return f"Result of {self.method}", {**self.settings, **facts}, table
