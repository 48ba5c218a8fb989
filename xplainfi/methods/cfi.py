"""Conditional and relative feature importance."""

from typing import Any, Self

from xplainfi.base.errors import warn
from xplainfi.base.types import Name, Names, RandomState
from xplainfi.core.task import Task
from xplainfi.methods.checkpoint import Folder
from xplainfi.methods.diagnostics import HasDiagnostics
from xplainfi.methods.perturbation import PerturbationImportance
from xplainfi.samplers.conditional import ConditionalSampler, check_conditioning_set
from xplainfi.samplers.knockoff import KnockoffSampler
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.sampler import FeatureSampler


class _Conditional(PerturbationImportance, HasDiagnostics):
    """What `CFI` and `RFI` share."""

    def _default_sampler(self) -> FeatureSampler:
        return ConditionalResidualSampler(self.task)

    def _conditioning(self) -> tuple[list[Name] | None, bool]:
        return self._given(), self.param_set["refit_sampler"]


class CFI(_Conditional):
    """Conditional feature importance: what a feature adds to a model beyond all the others.

    The feature is replaced by draws from its distribution given the other features (Strobl et
    al. 2008), so the model sees realistic rows. A feature that the others predict well gets little
    importance, however much the model uses it.

    Parameters
    ----------
    task, learner, measure, resampling, features, groups, n_jobs, random_state
        See `FeatureImportanceMethod`.
    relation, n_repeats, batch_size, refit_sampler
        See `PerturbationImportance`.
    sampler : ConditionalSampler or KnockoffSampler, optional
        By default `ConditionalResidualSampler`. R's default is `ConditionalARFSampler`.

    Examples
    --------
    >>> from xplainfi import CFI, sim_dgp_correlated
    >>> task = sim_dgp_correlated(5000, r=0.8, random_state=1)
    >>> cfi = CFI(task, "regr.lm", random_state=1).compute()
    >>> cfi.importance().round(0).query("importance > 0")
      feature  importance
    0      x1         3.0
    2      x3         2.0
    """

    _label = "Conditional feature importance"
    _sampler_kinds = (ConditionalSampler, KnockoffSampler)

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
        sampler: ConditionalSampler | KnockoffSampler | None = None,
        *,
        refit_sampler: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            task, learner, measure, resampling, features, groups, sampler, relation, n_repeats,
            batch_size, refit_sampler=refit_sampler, n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip
        if getattr(sampler, "conditioning_set", None) is not None:
            warn(
                "CFI conditions on all other features, not on the sampler's `conditioning_set`. "
                "Use RFI for that."
            )

    def _given(self) -> None:
        return None


class RFI(_Conditional):
    """Relative feature importance: what a feature adds to a model beyond some chosen columns.

    Conditioning on nothing gives `PFI`, and on all other features `CFI` (König et al. 2021).

    Parameters
    ----------
    task, learner, measure, resampling, features, groups, n_jobs, random_state
        See `FeatureImportanceMethod`.
    conditioning_set : list of column labels
        Features, or other columns of the task. A feature in the set has importance 0. By default
        the sampler's own set or, with a warning, the empty one.
    relation, n_repeats, batch_size, refit_sampler
        See `PerturbationImportance`.
    sampler : ConditionalSampler, optional
        By default `ConditionalResidualSampler`.

    Examples
    --------
    >>> from xplainfi import RFI, sim_dgp_correlated
    >>> task = sim_dgp_correlated(5000, r=0.8, random_state=1)
    >>> rfi = RFI(task, "regr.lm", features=["x1", "x2"], conditioning_set="x2", random_state=1)
    >>> rfi.compute().importance().round(0)
      feature  importance
    0      x1         3.0
    1      x2         0.0
    """

    _label = "Relative feature importance"
    _sampler_kinds = (ConditionalSampler,)

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        groups: Any = None,
        conditioning_set: Names | None = None,
        relation: str = "difference",
        n_repeats: int = 30,
        batch_size: int | None = None,
        sampler: ConditionalSampler | None = None,
        *,
        refit_sampler: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        chosen = (
            getattr(sampler, "conditioning_set", None)
            if conditioning_set is None
            else conditioning_set
        )
        self.conditioning_set = [] if chosen is None else chosen
        super().__init__(
            task, learner, measure, resampling, features, groups, sampler, relation, n_repeats,
            batch_size, refit_sampler=refit_sampler, n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip
        self.conditioning_set = self._given()
        if chosen is None:
            warn("RFI has no `conditioning_set`, so it conditions on nothing, like PFI.")

    def _given(self) -> list[Name]:
        return check_conditioning_set(self.task, self.conditioning_set)

    def compute(  # type: ignore[override]
        self,
        conditioning_set: Names | None = None,
        n_repeats: int | None = None,
        batch_size: int | None = None,
        store_models: bool = True,
        *,
        store_rows: bool | None = None,
        checkpoint: Folder = None,
    ) -> Self:
        """Do the work, and return the method; see `PerturbationImportance.compute`.

        Parameters
        ----------
        conditioning_set : list of column labels, optional
            For this call, instead of the constructor's.
        """
        chosen = self.conditioning_set if conditioning_set is None else conditioning_set
        given = check_conditioning_set(self.task, chosen)
        self._check_draws(given)
        self._perturb(given, n_repeats, batch_size, store_models, store_rows, checkpoint)
        return self._was_called_with(
            conditioning_set=given, n_repeats=n_repeats, batch_size=batch_size
        )

    def _describe(self) -> tuple[str, dict[str, object]]:
        title, facts = super()._describe()
        return title, facts | {"Conditioning set": self.conditioning_set}
