"""How a method is read: its result, as tables, plots and a file."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, NotComputedError
from xplainfi.base.fingerprint import fingerprint
from xplainfi.base.params import ParamSet
from xplainfi.core.measure import Measure
from xplainfi.core.resample import ResampleResult
from xplainfi.methods.halves import with_halves
from xplainfi.methods.segments import segments_of
from xplainfi.results.computed import ComputedResult
from xplainfi.results.segments import Segments

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ResultAccessors(Described):
    """The part of `FeatureImportanceMethod` that holds a result, and adds further fits to it."""

    param_set: ParamSet

    def __init__(self) -> None:
        self._computed: tuple[ComputedResult, ResampleResult] | None = None
        #: The method as it was computed, and the arguments of that, if halves may be needed.
        self._rerun: tuple[Any, dict[str, Any]] | None = None
        #: The results of segments that have had further fits, by a digest of the segments.
        self._segment_halves: dict[str, list[ComputedResult]] = {}

    def _result_for(self, ci_method: str | None) -> ComputedResult:
        """Return the result, having made the further fits that a `ci_method` needs."""
        result, resampled = self._finished()
        if ci_method == "auto" and self._rerun is not None and result.needs_halves:
            (result,) = with_halves(*self._rerun, [result], [None])
            self._computed = result, resampled
        return result

    def _segments(self, by: Any, measure: Any, ci_method: str | None) -> Segments:
        """Divide the result by a column, having made the further fits that a `ci_method` needs."""
        whole, resampled = self._finished()
        name, marks = segments_of(resampled.task, by)
        found = {key: whole.for_rows(own, measure) for key, own in marks.items()}
        results = {key: each for key, each in found.items() if each is not None}
        if ci_method == "auto" and self._rerun is not None:
            views = [(marks[key], measure) for key in results]
            if (digest := fingerprint(views)) not in self._segment_halves:
                whole, *self._segment_halves[digest] = with_halves(
                    *self._rerun, [whole, *results.values()], [None, *views]
                )
                self._computed = whole, resampled
            results = dict(zip(results, self._segment_halves[digest], strict=True))
        return Segments(name, whole, results)

    def _finished(self) -> tuple[ComputedResult, ResampleResult]:
        if self._computed is None:
            raise NotComputedError(
                f"{type(self).__name__} has no result yet. Call compute() first."
            )
        return self._computed

    def reset(self) -> Self:
        """Forget the result."""
        self._computed, self._rerun, self._segment_halves = None, None, {}
        return self

    @property
    def result(self) -> ComputedResult:
        """The result of the last `compute`, which needs neither the model nor the data."""
        return self._finished()[0]

    @property
    def resample_result(self) -> ResampleResult:
        """The baseline predictions of every iteration, and the models."""
        return self._finished()[1]

    @property
    def evaluator(self) -> str:
        """Which evaluator ran, such as "linear", "tree ensemble" or "black box"."""
        return self.result.evaluator

    def _relation(self, relation: str | None) -> str:
        return relation or str(self.param_set.in_force().get("relation", "difference"))

    def scale(self, relation: str | None = None, measure: Measure | str | None = None) -> str:
        """Say what the importances are in, such as "difference in regr.mse"."""
        return self.result.scale(self._relation(relation), measure)

    def importance(
        self,
        relation: str | None = None,
        standardize: bool = False,
        ci_method: str = "none",
        conf_level: float = 0.95,
        alternative: str = "two.sided",
        p_adjust: str = "none",
        *,
        measure: Measure | str | None = None,
        by: Any = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return each feature's importance, averaged over repeats and iterations.

        Parameters
        ----------
        relation : {"difference", "ratio"}, optional
            How scores are compared; by default as the constructor says. Larger is more important
            for any measure. A ratio is tested against 1.
        standardize : bool
            Divide by the largest absolute importance.
        ci_method : {"none", "auto", "raw", "nadeau_bengio", "quantile"}
            "auto" picks a procedure that is valid here. With one split the interval is for the
            fitted model. With several it is for the learner, and the first call runs the method
            again on 20 halves of the data. The others are R's:
            "nadeau_bengio" is a t test over iterations that allows for their shared rows; it is
            made for 10 or more subsampling or bootstrap iterations. "raw" does not allow for them
            and is too narrow. "quantile" describes the spread over iterations.
        conf_level : float
            The level of the interval.
        alternative : {"two.sided", "greater"}
            With "greater" the interval has no upper end.
        p_adjust : {"none", "holm", "hochberg", "hommel", "bonferroni", "BH", "BY", "fdr"}
            Adjusts the p-values for the number of features; "bonferroni" widens the intervals too.
        measure : Measure or str, optional
            Which of the method's measures; by default the first.
        by : column label or array-like, optional
            Score the same predictions within each value of a column of the task, which may be a
            feature, the target or neither; or of one value per row. The table gets that column.
            `standardize` and `p_adjust` apply within each segment.
        **options
            Further options of the `ci_method`.

        Returns
        -------
        DataFrame
            `feature` and `importance`. A `ci_method` adds `conf_lower` and `conf_upper` and, if it
            tests, `se`, `statistic` and `p_value`. What the data cannot determine is NaN. "auto"
            also has the `estimate` that these are for, its `procedure`, and `interval_for`.
        """
        options |= {"conf_level": conf_level, "alternative": alternative, "p_adjust": p_adjust}
        options |= {"relation": self._relation(relation), "standardize": standardize}
        options |= {"ci_method": ci_method, "measure": measure}
        if by is not None:
            return self._segments(by, measure, ci_method).importance(**options)
        return self._result_for(ci_method).importance(**options)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        top: int | None = 30,
        spread: bool = False,
        **arguments: Any,
    ) -> "Axes":
        """Draw the importances as sorted bars, and return the axes.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure.
        top : int or None
            How many features to show; None shows all. Lines over time are at most six, and
            bars by segment about 40.
        spread : bool
            Add a dot for each resampling iteration.
        **arguments
            Passed to `importance`. The intervals are those of ``ci_method="auto"`` if it needs no
            further fits. A dot marks an `estimate` that is not the importance.
        """
        arguments["relation"] = self._relation(arguments.get("relation"))
        if (by := arguments.pop("by", None)) is None:
            return self._result_for(arguments.get("ci_method")).plot(
                ax, top=top, spread=spread, **arguments
            )
        if spread:
            raise InputError("`spread` does not go with `by`; leave one of them out.")
        segments = self._segments(by, arguments.get("measure"), arguments.get("ci_method"))
        return segments.plot(ax, top, **arguments)

    def save(self, path: str | PathLike[str], *, halves: bool = True) -> None:
        """Write the result to one file, which `load` reads in this and every later release.

        It holds the settings, the seed, the versions, the scores, and what intervals need. It holds
        no feature values, row ids, targets, predictions or model.

        Parameters
        ----------
        path : path
            The file, such as "credit.xplainfi". One that exists is replaced once the new is whole.
        halves : bool
            With several iterations, first make the further fits of ``ci_method="auto"``, which
            take ten to twenty times as long as `compute`. Without them the file lacks it.
        """
        from xplainfi.results.saving import save

        if (path := Path(path).expanduser()).is_dir() or not path.parent.is_dir():
            raise InputError(f"Cannot save to {str(path)!r}. Name a file in a folder that exists.")
        save(self._result_for("auto" if halves else None), path)
