"""FeatureImportanceMethod: what all methods share, from checked arguments to tables and plots."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from attrs import evolve

from xplainfi.base.checks import check_choice, check_names
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, NotComputedError, listing, unknown, warn
from xplainfi.base.options import option
from xplainfi.base.parallel import check_n_jobs, threads_per_worker
from xplainfi.base.params import ParamSet, copy_with_containers
from xplainfi.base.seeds import draw_seed
from xplainfi.base.types import Array, Name, Names, RandomState
from xplainfi.core.as_learner import as_learner
from xplainfi.core.as_measure import as_measures
from xplainfi.core.measure import Measure
from xplainfi.core.resample import ResampleResult
from xplainfi.core.task import Task
from xplainfi.core.task_types import copy_of_task
from xplainfi.core.truth import Truth
from xplainfi.engine.fold import Setup
from xplainfi.engine.run import Run
from xplainfi.inference.estimates import Estimates
from xplainfi.methods.groups import check_groups
from xplainfi.methods.splits import choose_splits, refuse_seen_rows
from xplainfi.methods.summary import Asked, over_iterations, summary_table
from xplainfi.plotting.importance import plot_bars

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


class FeatureImportanceMethod(Described):
    """The base of all methods: construct, call `compute`, then read `importance` or `plot`.

    The arguments are copied and checked at once, and the resampling is instantiated.

    Parameters
    ----------
    task : Task
        The data.
    learner : Learner, str, estimator or callable
        An untrained learner is trained in every iteration, which gives the importance for the
        *learner*. A trained one is used as it is, which gives the importance for that *model*.
    measure : Measure, str, scorer or list of them, optional
        By default the mean squared error; for classes, the Brier score if the learner predicts
        probabilities, and else the error rate. Several measures share one set of predictions.
    resampling : Resampling, str or splitter, optional
        By default a holdout split with two thirds for training; for a learner that
        `Learner.train` trained on this task, the rows it has not seen. A model fitted elsewhere
        needs one split of rows it has not seen, such as ``"all_test"``.
    features : list of column labels, optional
        The features to assess; by default all.
    groups : dict of name to list of features, optional
        Groups to assess instead.
    param_set : ParamSet, optional
        The method's own parameters.
    label : str, optional
        A readable name.
    n_jobs : int, optional
        The number of workers, as in scikit-learn; ``joblib.parallel_config`` applies.
    random_state : int, optional
        Seeds everything that has no seed of its own. The result does not depend on `n_jobs`,
        `batch_size` or the evaluator.

    Examples
    --------
    >>> from xplainfi import PFI, FeatureImportanceMethod, tsk
    >>> method = PFI(tsk("mtcars"), "regr.lm", features=["hp", "wt"]).compute()
    >>> isinstance(method, FeatureImportanceMethod), method.importance()["feature"].tolist()
    (True, ['hp', 'wt'])
    """

    #: The values of `ci_method` that `importance` takes.
    ci_methods: ClassVar[tuple[str, ...]] = ("none", "raw", "nadeau_bengio", "quantile")
    #: Whether the method trains models of its own, and so has no use for a trained one.
    refits: ClassVar[bool] = False
    #: Whether it averages predictions, which for classes must be probabilities.
    averages_predictions: ClassVar[bool] = False

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        groups: Any = None,
        param_set: ParamSet | None = None,
        label: str = "Feature importance",
        *,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.label, self.param_set = label, param_set or ParamSet()
        self.n_jobs = check_n_jobs(n_jobs)
        self.random_state = None if random_state is None else draw_seed(random_state)
        self.task, self.learner = copy_of_task(task), as_learner(learner)
        self._choose_features(features, groups)
        self._choose_measures(measure, self._prepare_learner())
        self.resampling = choose_splits(self.task, self.learner, resampling, self._seed())
        self._run: Run[Any] | None = None

    def _prepare_learner(self) -> Truth:
        """Check the learner against the task, and return the outcomes with all known classes."""
        truth = self.task.outcomes(self.task.row_ids)
        if self.learner.is_trained and not self.refits:
            truth = evolve(truth, classes=self.learner.model_for(self.task).classes)
        else:
            self.learner.check(self.task)
            if self.learner.is_trained:
                warn(
                    f"{type(self).__name__} trains models of its own, so the fitted "
                    f"{self.learner.id!r} is refitted from its settings."
                )
            self.learner.reset()
        if self.averages_predictions and truth.n_classes:
            self.learner.predict_type = "prob"
        return truth

    def _choose_measures(self, measure: Any, truth: Truth) -> None:
        kinds = self.learner.output_kinds()
        if self.averages_predictions:
            kinds.discard("decision")
        self.measures = as_measures(measure, truth, kinds, self.learner.predict_types)
        for each in self.measures:
            if each.predict_type == "decision" and "decision" not in kinds:
                raise each.no_decisions_error()
            if each.minimize is None:
                raise InputError(
                    f"`measure` {each.id!r} is neither minimised nor maximised, so it cannot say "
                    "that a model got worse. Use one such as 'regr.mse'."
                )
            if each.predict_type == "prob":
                self.learner.predict_type = "prob"

    def _choose_features(self, features: Names | None, groups: Any) -> None:
        known = self.task.feature_names
        self.groups = None if groups is None else check_groups(groups, known)
        if self.groups is not None:
            if features is not None:
                warn("`features` is not used, because `groups` is given.")
            features = dict.fromkeys(name for group in self.groups.values() for name in group)
        self.features = (
            known if features is None else check_names("features", features, known, "feature")
        )
        if not self.features:
            raise InputError("There are no features to assess; `features` or the task is empty.")

    def _seed(self) -> int:
        return draw_seed(self.random_state)

    @property
    def _units(self) -> dict[Name, list[Name]]:
        """What gets an importance, each with its columns in the order of the task."""
        if self.groups is None:
            return {name: [name] for name in self.features}
        position = {name: j for j, name in enumerate(self.task.feature_names)}
        return {
            name: sorted(group, key=position.__getitem__) for name, group in self.groups.items()
        }

    def _count_test_rows(self) -> int:
        return sum(len(self.resampling.test_set(i)) for i in range(len(self.resampling)))

    def _values(self, **overrides: Any) -> dict[str, Any]:
        """Return the parameters in force for one call; None leaves one as it is."""
        given = {name: value for name, value in overrides.items() if value is not None}
        return self.param_set.clone().set_values(**given).in_force()

    def _setup(self, **fields: Any) -> Setup:
        """Collect what the engine needs; `fields` are those of `Setup` that a method chooses."""
        task, seed = self.task.clone(), self._seed()
        defaults: dict[str, Any] = {"features": task.feature_names, "columns": task.feature_names}
        return Setup(
            task=task,
            learner=self.learner.with_threads(threads_per_worker(self.n_jobs)),
            measures=[measure.clone() for measure in self.measures],
            resampling=self.resampling.for_task(task, seed, not self.learner.is_trained),
            seed=seed,
            refits=self.refits,
            averages=self.averages_predictions,
            fast_paths=option("fast_paths"),
            debug=option("debug"),
            **defaults | fields,
        )

    def _keep(self, run: Run[Any]) -> Self:
        """Make a finished run the result."""
        self._run, self._assessed = run, list(self._units)
        return self

    def _result(self) -> Run[Any]:
        if self._run is None:
            raise NotComputedError(
                f"{type(self).__name__} has no result yet. Call compute() first."
            )
        return self._run

    def compute(self) -> Self:
        """Do the work, and return the method."""
        raise NotImplementedError("Use a method such as PFI, CFI, LOCO or MarginalSAGE.")

    def reset(self) -> Self:
        """Forget the result."""
        self._run = None
        return self

    def clone(self, deep: bool = True) -> Self:
        """Return a method that can be changed or computed without affecting this one."""
        twin = copy_with_containers(self)
        for name, value in vars(self).items():
            if hasattr(value, "clone"):
                setattr(twin, name, value.clone())
        twin.measures = [measure.clone() for measure in self.measures]
        return twin

    @property
    def measure(self) -> Measure:
        """The first of `measures`."""
        return self.measures[0]

    @property
    def resample_result(self) -> ResampleResult:
        """The baseline predictions of every iteration, and the models."""
        return self._result().resample_result

    @property
    def evaluator(self) -> str:
        """Which evaluator ran: "linear", "tree ensemble", "black box" or "whole table"."""
        return " and ".join(sorted(self._result().evaluators))

    def _measure_number(self, measure: Measure | str | None) -> int:
        ids = [each.id for each in self._result().setup.measures]
        wanted = ids[0] if measure is None else getattr(measure, "id", measure)
        if wanted not in ids:
            raise InputError(f"{unknown('measure', wanted, ids)} Others need a new method object.")
        return ids.index(wanted)

    def _relation(self, relation: str | None) -> str:
        stored = self.param_set.in_force().get("relation", "difference")
        return check_choice("relation", relation or stored, RELATIONS)

    def scale(self, relation: str | None = None, measure: Measure | str | None = None) -> str:
        """Say what the importances are in, such as "difference in regr.mse"."""
        id = self._result().setup.measures[self._measure_number(measure)].id
        return f"{self._relation(relation)} in {id}"

    def _by_iteration(self, relation: str, measure: int) -> Array:
        """Return the importances by feature and iteration."""
        raise NotImplementedError

    def _by_rows(self, asked: Asked, relation: str, measure: int) -> tuple[Array, Estimates]:
        """Return the importances and the tests of a `ci_method` that works on rows."""
        raise NotImplementedError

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
    ) -> pd.DataFrame:
        """Return each feature's importance, averaged over repeats and iterations.

        Parameters
        ----------
        relation : {"difference", "ratio"}, optional
            How scores are compared; by default as the constructor says. Larger is more important
            for any measure. A ratio is tested against 1.
        standardize : bool
            Divide by the largest absolute importance.
        ci_method : {"none", "raw", "nadeau_bengio", "quantile"}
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

        Returns
        -------
        DataFrame
            `feature` and `importance`. A `ci_method` adds `conf_lower` and `conf_upper` and, if it
            tests, `se`, `statistic` and `p_value`. What the data cannot determine is NaN.
        """
        asked = Asked.checked(self.ci_methods, ci_method, conf_level, alternative, p_adjust)
        return self._importance(relation, standardize, asked, measure)

    def _importance(
        self, relation: str | None, standardize: bool, asked: Asked, measure: Measure | str | None
    ) -> pd.DataFrame:
        number, relation = self._measure_number(measure), self._relation(relation)
        asked = asked.for_features(len(self._assessed))
        if asked.ci_method not in ("none", "quantile"):
            refuse_seen_rows(self._result().setup, asked.ci_method)
        if asked.by_rows:
            values, estimates = self._by_rows(asked, relation, number)
            return summary_table(self._assessed, values, estimates, asked, standardize)
        by_iteration = self._by_iteration(relation, number)
        resampling = self.resample_result.resampling
        found = over_iterations(by_iteration, float(relation == "ratio"), asked, resampling)
        return summary_table(self._assessed, *found, asked, standardize)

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
            How many features to show; None shows all.
        spread : bool
            Add a dot for each resampling iteration.
        **arguments
            Passed to `importance`. A `ci_method` adds its intervals, with a dot for an `estimate`
            that is not the importance.
        """
        table = self.importance(**arguments)
        relation = self._relation(arguments.get("relation"))
        number, points = self._measure_number(arguments.get("measure")), None
        standardized = arguments.get("standardize", False)
        if spread:
            points = self._by_iteration(relation, number)
            if standardized:
                arguments["standardize"] = False
                points = points / self.importance(**arguments)["importance"].abs().max()
        label = f"{type(self).__name__}: {self.scale(relation, arguments.get('measure'))}"
        label += ", standardized" * standardized
        if "conf_lower" in table:
            level = arguments.get("conf_level", 0.95)
            label += f", with {100 * level:g}% intervals ({arguments['ci_method']})"
        origin = float(relation == "ratio" and not standardized)
        return plot_bars({"": table}, label, ax, top, origin, points)

    def _describe(self) -> tuple[str, dict[str, object]]:
        task, splits = self.task, len(self.resampling)
        return f"{type(self).__name__}: {self.label}", {
            "Task": f"{task.id} ({task.nrow} x {task.ncol})",
            "Learner": self.learner.id + " (trained)" * self.learner.is_trained,
            "Measure": ", ".join(measure.id for measure in self.measures),
            "Resampling": f"{self.resampling.id} ({splits} iteration{'s' * (splits > 1)})",
            "Groups" if self.groups else "Features": listing(self._units),
            "Sampler": type(self.sampler).__name__ if hasattr(self, "sampler") else None,
            "Parameters": self.param_set,
            "Result": "none yet; call compute()" if self._run is None else None,
            "Evaluator": None if self._run is None else self.evaluator,
        }

    def _preview(self) -> pd.DataFrame | None:
        return None if self._run is None else self.importance()
