"""FeatureImportanceMethod: what all methods share, from checked arguments to tables and plots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from xplainfi.base.checks import check_names
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, NotComputedError, listing, warn
from xplainfi.base.options import option
from xplainfi.base.parallel import check_n_jobs, threads_per_worker
from xplainfi.base.params import ParamSet, copy_with_containers
from xplainfi.base.seeds import draw_seed
from xplainfi.base.types import Name, Names, RandomState
from xplainfi.core.as_learner import as_learner
from xplainfi.core.as_measure import as_measures
from xplainfi.core.as_task import copy_of_task
from xplainfi.core.measure import Measure
from xplainfi.core.resample import Iteration, ResampleResult
from xplainfi.core.task import Task
from xplainfi.core.truth import Truth
from xplainfi.engine.fold import Setup
from xplainfi.engine.run import FoldResult
from xplainfi.inference.ci_method import ci_methods_for
from xplainfi.methods.groups import check_groups
from xplainfi.methods.halves import with_halves
from xplainfi.methods.splits import choose_splits, describe_splits
from xplainfi.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: By default, predictions are stored up to this many numbers; they can be stored up to the second.
_STORED_BY_DEFAULT, _MOST_STORED = 2**24, 2**31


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

    #: The kind of method, by which a `CIMethod` says where it is valid.
    family: ClassVar[str] = "other"
    #: Whether the method trains models of its own, and so has no use for a trained one.
    refits: ClassVar[bool] = False
    #: Whether it averages predictions, which for classes must be probabilities.
    averages_predictions: ClassVar[bool] = False
    #: Whether it only replaces values in its model's test rows, which `"oob"` needs.
    takes_out_of_bag: ClassVar[bool] = False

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
        self.resampling = choose_splits(
            self.task, self.learner, resampling, self._seed(), self.takes_out_of_bag
        )
        self._computed: tuple[Result, ResampleResult] | None = None
        #: The method as it was computed, and the arguments of that, if halves may be needed.
        self._rerun: tuple[FeatureImportanceMethod, dict[str, Any]] | None = None

    def _prepare_learner(self) -> Truth:
        """Check the learner against the task, and return the targets as its models see them."""
        truth = self.task.ground_truth(self.task.row_ids)
        if self.learner.is_trained and not self.refits:
            truth = self.learner.model_for(self.task).as_predicted(truth)
        else:
            self.learner.check(self.task)
            if self.learner.is_trained:
                warn(
                    f"{type(self).__name__} trains models of its own, so the fitted "
                    f"{self.learner.id!r} is refitted from its settings."
                )
            self.learner.reset()
        if self.averages_predictions:
            self.learner.predict_type = self.task.model_class.averaged_kind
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
            if each.predict_type not in kinds:
                self.learner.predict_type = each.predict_type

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
    def feature_sets(self) -> dict[Name, list[Name]]:
        """The features or groups that get an importance, each with its columns in task order."""
        if self.groups is None:
            return {name: [name] for name in self.features}
        position = {name: j for j, name in enumerate(self.task.feature_names)}
        return {
            name: sorted(group, key=position.__getitem__) for name, group in self.groups.items()
        }

    def _count_test_rows(self) -> int:
        return sum(len(self.resampling.test_set(i)) for i in range(len(self.resampling)))

    def _stores_rows(self, store_rows: bool | None, per_row: int) -> bool:
        width = self.task.ground_truth(self.task.row_ids[:1]).width
        size = (
            self._count_test_rows() * per_row * (1 + width * (len(self.learner.output_kinds()) - 1))
        )
        if store_rows and size > _MOST_STORED:
            raise InputError(
                f"store_rows=True would keep {size:,} numbers; the limit is {_MOST_STORED:,}. Use "
                "fewer repeats or features, or leave it out."
            )
        return size <= _STORED_BY_DEFAULT if store_rows is None else store_rows

    def _values(self, **overrides: Any) -> dict[str, Any]:
        """Return the parameters in force for one call; None leaves one as it is."""
        given = {name: value for name, value in overrides.items() if value is not None}
        return self.param_set.clone().set_values(**given).in_force()

    def _setup(self, batch_size: int | None, store_models: bool, store_rows: bool) -> Setup:
        """Collect what the engine needs."""
        task, seed = self.task.clone(), self._seed()
        needed = (kind for each in ci_methods_for(self.family).values() for kind in each.recorders)
        return Setup(
            task=task,
            learner=self.learner.with_threads(threads_per_worker(self.n_jobs)),
            measures=[measure.clone() for measure in self.measures],
            resampling=self.resampling.for_task(
                task, seed, not self.learner.is_trained, self.takes_out_of_bag
            ),
            seed=seed,
            n_test_rows=self._count_test_rows(),
            recorders=tuple(dict.fromkeys(needed)),
            batch_size=batch_size,
            store_models=store_models,
            store_rows=store_rows,
            fast_paths=option("fast_paths"),
            debug=option("debug"),
        )

    def _keep(
        self, kind: type[Result], setup: Setup, folds: Sequence[FoldResult[Any]], **own: Any
    ) -> Self:
        """Make the result of finished iterations; `own` are the fields that its class adds."""
        baselines = tuple(fold.baseline for fold in folds)
        result = kind(
            method=type(self).__name__,
            family=self.family,
            features=tuple(self.feature_sets),
            measures=tuple(measure.clone() for measure in setup.measures),
            relation=self._relation(None),
            seed=setup.seed,
            splits=describe_splits(setup, [baseline.row_ids for baseline in baselines]),
            baselines=baselines,
            **own,
        )
        iterations = [Iteration(f.learner or setup.learner, f.baseline.prediction()) for f in folds]
        resampled = ResampleResult(setup.task, setup.learner, setup.resampling, iterations)
        self.reset()
        self._rerun = (self.clone(), {}) if result.needs_halves else None
        self._computed = result, resampled
        return self

    def _was_called_with(self, **arguments: Any) -> Self:
        """Note the arguments of the finished `compute`, which a run on halves has to repeat."""
        if self._rerun is not None:
            self._rerun = self._rerun[0], arguments
        return self

    def _result_for(self, ci_method: str | None) -> Result:
        """Return the result, having made the further fits that a `ci_method` needs."""
        result, resampled = self._finished()
        if ci_method == "auto" and self._rerun is not None and result.needs_halves:
            result = with_halves(*self._rerun, result)
            self._computed, self._rerun = (result, resampled), None
        return result

    def _finished(self) -> tuple[Result, ResampleResult]:
        if self._computed is None:
            raise NotComputedError(
                f"{type(self).__name__} has no result yet. Call compute() first."
            )
        return self._computed

    def compute(self) -> Self:
        """Do the work, and return the method."""
        raise NotImplementedError("Use a method such as PFI, CFI, LOCO or MarginalSAGE.")

    def reset(self) -> Self:
        """Forget the result."""
        self._computed = self._rerun = None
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
    def ci_methods(self) -> tuple[str, ...]:
        """The values of `ci_method` that `importance` takes."""
        return tuple(ci_methods_for(self.family))

    @property
    def result(self) -> Result:
        """The result of the last `compute`, which needs neither the model nor the data."""
        return self._finished()[0]

    @property
    def resample_result(self) -> ResampleResult:
        """The baseline predictions of every iteration, and the models."""
        return self._finished()[1]

    @property
    def evaluator(self) -> str:
        """Which evaluator ran: "linear", "tree ensemble", "black box" or "whole table"."""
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
        return self._result_for(ci_method).importance(
            self._relation(relation), standardize, ci_method, measure=measure, **options
        )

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
            Passed to `importance`. The intervals are those of ``ci_method="auto"`` if it needs no
            further fits. A dot marks an `estimate` that is not the importance.
        """
        arguments["relation"] = self._relation(arguments.get("relation"))
        return self._result_for(arguments.get("ci_method")).plot(
            ax, top=top, spread=spread, **arguments
        )

    def _describe(self) -> tuple[str, dict[str, object]]:
        task, learner, splits = self.task, self.learner, len(self.resampling)
        iterations = "iterations" if splits > 1 else "iteration"
        return f"{type(self).__name__}: {self.label}", {
            "Task": f"{task.id} ({task.nrow} x {task.ncol})",
            "Learner": f"{learner.id} (trained)" if learner.is_trained else learner.id,
            "Measure": ", ".join(measure.id for measure in self.measures),
            "Resampling": f"{self.resampling.id} ({splits} {iterations})",
            "Groups" if self.groups else "Features": listing(self.feature_sets),
            "Sampler": type(self.sampler).__name__ if hasattr(self, "sampler") else None,
            "Parameters": self.param_set,
            "Result": "none yet; call compute()" if self._computed is None else None,
            "Evaluator": None if self._computed is None else self.evaluator,
        }

    def _preview(self) -> pd.DataFrame | None:
        return None if self._computed is None else self.importance()
