"""The base of the methods that replace a feature by a sampler's draws."""

from typing import Any, ClassVar, Self

import pandas as pd

from xplainfi.base.checks import check_choice
from xplainfi.base.params import ParamSet, choice, flag, integer
from xplainfi.base.types import Name, Names, RandomState
from xplainfi.core.measure import Measure
from xplainfi.core.task import Task
from xplainfi.engine.replace import Replace
from xplainfi.methods.checkpoint import Folder
from xplainfi.methods.comparison import ComparisonMethod
from xplainfi.results.result import RELATIONS
from xplainfi.samplers.conditional import check_conditioning_set
from xplainfi.samplers.marginal import MarginalSampler
from xplainfi.samplers.permutation import MarginalPermutationSampler, ShuffleOrCopy
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.residual.target import can_be_modelled
from xplainfi.samplers.sampler import FeatureSampler, sampler_of_kind

_PARAMS = {
    "relation": choice(*RELATIONS),
    "n_repeats": integer(30, 1, 100_000),
    "batch_size": integer(None),
    "refit_sampler": flag(True),
}


class PerturbationImportance(ComparisonMethod):
    """How much worse a model scores when a feature is replaced by a sampler's draws.

    The base of `PFI`, `CFI` and `RFI`. On its own it takes any sampler, and conditions as that
    sampler's `conditioning_set` says.

    Parameters
    ----------
    task, learner, measure, resampling, features, groups, n_jobs, random_state
        See `FeatureImportanceMethod`. The columns of a group are drawn jointly. With a forest,
        ``resampling="oob"`` trains on all rows and predicts each by the trees that lack it.
    sampler : FeatureSampler, optional
        The source of the draws; by default permutations.
    relation : {"difference", "ratio"}
        How the two scores are compared.
    n_repeats : int
        The number of draws per row.
    batch_size : int, optional
        The most rows per call of the model.
    refit_sampler : bool
        Refit a copy of the sampler on each training set or, without one, cross-fit it over the
        test rows. A sampler built on other rows is always used as it is.

    Examples
    --------
    >>> from xplainfi import MarginalReferenceSampler, PerturbationImportance, tsk
    >>> task = tsk("mtcars")
    >>> method = PerturbationImportance(task, "regr.lm", sampler=MarginalReferenceSampler(task))
    >>> method.compute().importance().shape
    (10, 2)
    """

    family = "perturbation"
    takes_out_of_bag = True
    _label: ClassVar[str] = "Perturbation importance"
    _sampler_kinds: ClassVar[tuple[type[FeatureSampler], ...]] = (FeatureSampler,)

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        groups: Any = None,
        sampler: FeatureSampler | None = None,
        relation: str = "difference",
        n_repeats: int = 30,
        batch_size: int | None = None,
        *,
        refit_sampler: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        param_set = ParamSet(
            _PARAMS,
            relation=check_choice("relation", relation, RELATIONS),
            n_repeats=n_repeats,
            batch_size=batch_size,
            refit_sampler=None if refit_sampler is True else refit_sampler,
        )
        super().__init__(
            task, learner, measure, resampling, features, groups, param_set, self._label,
            n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip
        sampler = self._default_sampler() if sampler is None else sampler
        self.sampler = sampler_of_kind(sampler, self._sampler_kinds, type(self).__name__)
        self._check_draws(self._given())

    def _default_sampler(self) -> FeatureSampler:
        return MarginalPermutationSampler(self.task)

    def _given(self) -> list[Name] | None:
        """Return what the draws are conditioned on; None for all other features."""
        if (own := getattr(self.sampler, "conditioning_set", None)) is not None:
            return check_conditioning_set(self.task, own)
        return [] if isinstance(self.sampler, MarginalSampler) else None

    def _check_draws(self, given: list[Name] | None) -> None:
        """Raise an error unless the sampler can draw what will be asked of it."""
        needed = (
            self.task.input_names if given is None else list(dict.fromkeys(self.features + given))
        )
        self.sampler.check_columns(self.task, needed)
        if given is None:
            always_drawn = set.intersection(*map(set, self.feature_sets.values()))
            given = [name for name in needed if name not in always_drawn]
        self.sampler.check_given(self.task, given)

    def _sampler_in_use(self) -> FeatureSampler:
        """Return the sampler, with a stand-in for shuffles that could change nothing."""
        if type(self.sampler) is not MarginalPermutationSampler:
            return self.sampler
        tests = [self.resampling.test_set(i) for i in range(len(self.resampling))]
        constant = [
            columns
            for columns in self.feature_sets.values()
            if not any(self.task.varies(columns, rows) for rows in tests)
            and self.task.varies(columns, self.task.row_ids)
        ]
        return ShuffleOrCopy(self.task, constant) if constant else self.sampler

    def compute(
        self,
        n_repeats: int | None = None,
        batch_size: int | None = None,
        store_models: bool = True,
        *,
        store_rows: bool | None = None,
        checkpoint: Folder = None,
    ) -> Self:
        """Do the work, and return the method. If it fails, the earlier result stays.

        Parameters
        ----------
        n_repeats, batch_size : int, optional
            For this call, instead of the constructor's.
        store_models : bool
            Keep the models in `resample_result`.
        store_rows : bool, optional
            Keep every repeat's predictions, as `obs_loss` and `predictions` need. By default they
            are kept up to about 130 MB, with the ids of their donors. All tests work either way.
        checkpoint : path, optional
            A folder that keeps finished work. After an interruption, the same call does only what
            is missing. It holds pickles, so use only your own.
        """
        self._perturb(self._given(), n_repeats, batch_size, store_models, store_rows, checkpoint)
        return self._was_called_with(n_repeats=n_repeats, batch_size=batch_size)

    def _perturb(
        self,
        given: list[Name] | None,
        n_repeats: int | None,
        batch_size: int | None,
        store_models: bool,
        store_rows: bool | None,
        checkpoint: Folder,
    ) -> Self:
        values = self._values(n_repeats=n_repeats, batch_size=batch_size)
        sets, n_repeats = list(self.feature_sets.values()), values["n_repeats"]
        orthogonal = (
            given is None
            and isinstance(self.sampler, ConditionalResidualSampler)
            and can_be_modelled(self.task.ground_truth(self.task.row_ids[:1]))
            and any(measure.as_mean() for measure in self.measures)
        )
        return self.compute_with(
            Replace(
                sets, given, self._sampler_in_use(), values["refit_sampler"], n_repeats, orthogonal
            ),
            n_repeats,
            batch_size=values["batch_size"],
            store_models=store_models,
            store_rows=store_rows,
            checkpoint=checkpoint,
        )

    def importance(  # type: ignore[override]
        self,
        relation: str | None = None,
        standardize: bool = False,
        ci_method: str = "none",
        conf_level: float = 0.95,
        alternative: str = "two.sided",
        test: str | None = None,
        B: int | None = None,
        p_adjust: str = "none",
        *,
        measure: Measure | str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return each feature's importance; see `FeatureImportanceMethod.importance`.

        Parameters
        ----------
        ci_method : {"none", "auto", "raw", "nadeau_bengio", "quantile", "cpi"}
            "cpi" tests the loss differences of the test rows (Watson and Wright 2021), and adds
            the column `estimate`, which the interval is for. With a conditional or knockoff
            sampler it tests whether a feature adds to the others; with `PFI`, only whether this
            model uses it. For `CFI` with the default sampler,
            the tests of means use an orthogonal estimate, and "t" also holds on cross-validation.
        test : {"t", "wilcoxon", "fisher", "binomial"}
            For "cpi". "t" and "fisher" use each row's mean over repeats, and honour weights and
            row groups. The other two use the first repeat, drop zeros, and estimate the
            pseudo-median and the median.
        B : int
            The number of sign flips for "fisher"; 1999 by default.
        """
        options |= {"test": test, "B": B, "measure": measure}
        return super().importance(
            relation, standardize, ci_method, conf_level, alternative, p_adjust, **options
        )
