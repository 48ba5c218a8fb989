"""FeatureImportanceMethod: what all methods share, from checked arguments to a result."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from xplainfi.base.checks import check_names
from xplainfi.base.display import as_text
from xplainfi.base.errors import InputError, XplainfiWarning, listing, warn
from xplainfi.base.options import option
from xplainfi.base.parallel import check_n_jobs, threads_per_worker
from xplainfi.base.params import ParamSet, copy_with_containers
from xplainfi.base.seeds import draw_seed
from xplainfi.base.types import Name, Names, RandomState
from xplainfi.base.versions import versions_in_use
from xplainfi.core.as_learner import as_learner
from xplainfi.core.as_measure import as_measures
from xplainfi.core.as_resampling import as_resampling
from xplainfi.core.as_task import copy_of_task
from xplainfi.core.measure import Measure
from xplainfi.core.resample import Iteration, ResampleResult
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.core.truth import Truth
from xplainfi.engine.fold import Setup
from xplainfi.engine.run import FoldResult
from xplainfi.inference.ci_method import ci_methods_for
from xplainfi.methods.accessors import ResultAccessors
from xplainfi.methods.checkpoint import Folder, claim, identity_of, read_manifest, sets_of
from xplainfi.methods.groups import check_groups
from xplainfi.methods.splits import choose_splits, describe_splits
from xplainfi.results.computed import ComputedResult

#: By default, predictions are stored up to this many numbers; they can be stored up to the second.
_STORED_BY_DEFAULT, _MOST_STORED = 2**24, 2**31


class FeatureImportanceMethod(ResultAccessors):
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
        probabilities, and else the error rate; for survival, the concordance.
        Several measures share one set of predictions.
    resampling : Resampling, str or splitter, optional
        By default a holdout split with two thirds for training; for a learner that
        `Learner.train` trained on this task, the rows it has not seen. A model fitted elsewhere
        needs one split of rows it has not seen, such as ``"all_test"``.
    features : list of column labels, optional
        The features to assess, or the channels of sequences; by default all.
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
        self.task = self.task.for_measures(self.measures)
        #: The resampling as it was given, and the seed from which its splits were drawn.
        self._split_source = None if resampling is None else as_resampling(resampling), self._seed()
        self.resampling = self._splits(self._split_source[1])
        super().__init__()

    def _prepare_learner(self) -> Truth:
        """Check the learner against the task, and return the targets as its models see them."""
        truth = self.task.ground_truth(self.task.row_ids)
        if self.refits and not self.task.target_names:
            raise InputError(
                f"{type(self).__name__} compares models, and without a target none is better than "
                "another. Use PFI, CFI or SAGE."
            )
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
        known, channels = self.task.feature_names, self.task.channels
        if channels and groups is None:
            chosen = (
                channels
                if features is None
                else check_names("features", features, channels, "channel")
            )
            features, groups = None, {name: name for name in chosen}
        if channels and isinstance(groups, Mapping):
            groups = {name: self.task.with_channels_spelled(own) for name, own in groups.items()}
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

    def _splits(self, seed: int) -> Resampling:
        given = self._split_source[0]
        return choose_splits(self.task, self.learner, given, seed, self.takes_out_of_bag)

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
        if self.task.n_classes:  # The class, and a number per class for each further kind.
            width = 1 + width * (len(self.learner.output_kinds()) - 1)
        size = self._count_test_rows() * per_row * width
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

    def _claim(self, folder: Path, settings: Any) -> int:
        """Check that a checkpoint is this computation's, and return its seed.

        Without a `random_state`, the method takes over the seeds of the process that began it.
        """
        seed, (given, split_seed) = self._seed(), self._split_source
        resampling = self.resampling
        if self.random_state is None and (manifest := read_manifest(folder)):
            with warnings.catch_warnings(action="ignore", category=XplainfiWarning):
                if sets_of(resampling) == sets_of(self._splits(split_seed)):
                    resampling = self._splits(split_seed := manifest["split_seed"])
            seed = manifest["seed"]
        parts = {
            "data": self.task,
            "learner": identity_of(self.learner, self.task),
            "measure": self.measures,
            "splits": sets_of(resampling),
            "settings": (type(self).__name__, list(self.feature_sets.items()), settings),
        }
        claim(folder, seed, split_seed, parts)
        self.resampling, self._split_source = resampling, (given, split_seed)
        return seed

    def _setup(
        self,
        batch_size: int | None,
        store_models: bool,
        store_rows: bool,
        checkpoint: Folder = None,
        settings: Any = None,
    ) -> Setup:
        """Collect what the engine needs; `settings` are all else that the result depends on."""
        folder = None if checkpoint is None else Path(checkpoint).expanduser().absolute()
        seed = self._seed() if folder is None else self._claim(folder, (store_rows, settings))
        measures = [measure.for_importance() for measure in self.measures]
        task = self.task.clone().for_measures(measures)
        needed = (kind for each in ci_methods_for(self.family).values() for kind in each.recorders)
        return Setup(
            task=task,
            learner=self.learner.with_threads(threads_per_worker(self.n_jobs)),
            measures=measures,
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
            checkpoint=folder,
        )

    def _keep(
        self, kind: type[ComputedResult], setup: Setup, folds: Sequence[FoldResult[Any]], **own: Any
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
            settings=as_text(
                self._describe()[1] | dict.fromkeys(["Result", "Evaluator", "Features"])
            ),
            versions=versions_in_use(),
            splits=describe_splits(setup, [baseline.row_ids for baseline in baselines]),
            baselines=baselines,
            **own,
        )
        iterations = [Iteration(f.learner or setup.learner, f.baseline.prediction()) for f in folds]
        resampled = ResampleResult(setup.task, setup.learner, setup.resampling, iterations)
        self.reset()
        arguments = {} if setup.checkpoint is None else {"checkpoint": setup.checkpoint}
        self._rerun = (self.clone(), arguments) if result.needs_halves else None
        self._computed = result, resampled
        return self

    def _was_called_with(self, **arguments: Any) -> Self:
        """Note the arguments of the finished `compute`, which a run on halves has to repeat."""
        if self._rerun is not None:
            self._rerun = self._rerun[0], self._rerun[1] | arguments
        return self

    def _for_half(self) -> Self:
        """Return a copy whose estimate on half of the rows has twice the variance."""
        return self.clone()

    def compute(self) -> Self:
        """Do the work, and return the method."""
        raise NotImplementedError("Use a method such as PFI, CFI, LOCO or MarginalSAGE.")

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

    def _describe(self) -> tuple[str, dict[str, object]]:
        task, learner, splits = self.task, self.learner, len(self.resampling)
        iterations = "iterations" if splits > 1 else "iteration"
        return f"{type(self).__name__}: {self.label}", {
            "Task": f"{task.id} ({task.nrow} x {task.ncol})",
            "Learner": f"{learner.id} (trained)" if learner.is_trained else learner.id,
            "Hyperparameters": learner.settings_text(),
            "Measure": ", ".join(
                dict.fromkeys(m.part.whole if m.part else m.title for m in self.measures)
            ),
            "Resampling": f"{self.resampling.id} ({splits} {iterations})",
            "Groups" if self.groups else "Features": listing(self.feature_sets),
            "Sampler": type(self.sampler).__name__ if hasattr(self, "sampler") else None,
            "Parameters": self.param_set,
            "Result": "none yet; call compute()" if self._computed is None else None,
            "Evaluator": None if self._computed is None else self.evaluator,
        }

    def _shown_with(self) -> tuple[str, dict[str, object], pd.DataFrame | None]:
        title, facts = self._describe()
        if self._computed is None:
            return title, facts, None
        headline, table = self.result.headline(self._relation(None))
        return title, facts | {"Features": None, "Groups": None} | headline, table
