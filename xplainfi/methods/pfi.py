"""Permutation feature importance."""

from typing import Any

from xplainfi.base.types import Names, RandomState
from xplainfi.core.task import Task
from xplainfi.methods.perturbation import PerturbationImportance
from xplainfi.samplers.marginal import MarginalSampler


class PFI(PerturbationImportance):
    """Permutation feature importance: how much worse a model scores when a feature is shuffled.

    It measures how much the model relies on a feature (Breiman 2001). Shuffling also breaks the
    feature's ties to the others, so with correlated features the model is scored on rows unlike
    any that it has seen; `CFI` avoids that.

    Parameters
    ----------
    task, learner, measure, resampling, features, groups, n_jobs, random_state
        See `FeatureImportanceMethod`.
    relation, n_repeats, batch_size, refit_sampler
        See `PerturbationImportance`.
    sampler : MarginalSampler, optional
        By default features are shuffled within each test set; one that is constant in every test
        set is drawn from the task's rows. For very small test sets, pass a
        `MarginalReferenceSampler`.

    Examples
    --------
    >>> from xplainfi import PFI, sim_dgp_correlated
    >>> task = sim_dgp_correlated(5000, random_state=1)
    >>> pfi = PFI(task, "regr.lm", random_state=1).compute()
    >>> pfi.importance().round(0).query("importance > 0")
      feature  importance
    0      x1         8.0
    2      x3         2.0
    """

    _label = "Permutation feature importance"
    _sampler_kinds = (MarginalSampler,)

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        groups: Any = None,
        relation: str = "difference",
        n_repeats: int = 30,
        batch_size: int | None = None,
        *,
        sampler: MarginalSampler | None = None,
        refit_sampler: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            task, learner, measure, resampling, features, groups, sampler, relation, n_repeats,
            batch_size, refit_sampler=refit_sampler, n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip
