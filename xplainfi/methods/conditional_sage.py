"""SAGE with absent features drawn given the present ones."""

from typing import Any

from xplainfi.base.errors import warn
from xplainfi.core.task import Task
from xplainfi.engine.fold import Setup
from xplainfi.engine.marginalise import Game
from xplainfi.methods.sage import SAGE
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.sampler import sampler_of_kind


class ConditionalSAGE(SAGE):
    """SAGE in which absent features are drawn from their distribution given the present ones.

    It shares out the *information* in the features: one that the model does not use still gets
    credit for what it says about those that it does use.

    Parameters
    ----------
    task, learner, *arguments, **settings
        See `SAGE`. Features outside `features` stay observed, and are conditioned on.
    sampler : ConditionalSampler, optional
        By default `ConditionalResidualSampler`.
    refit_sampler : bool
        See `PerturbationImportance`.

    Examples
    --------
    >>> from xplainfi import ConditionalSAGE, sim_dgp_correlated
    >>> task = sim_dgp_correlated(3000, r=0.7, random_state=1)
    >>> sage = ConditionalSAGE(task, "regr.lm", estimator="exact", random_state=1).compute()
    >>> sage.importance().round(0).query("importance > 0")
      feature  importance
    0      x1         3.0
    1      x2         1.0
    2      x3         1.0
    """

    _label = "Conditional SAGE"
    _estimators = ("permutation", "exact")

    def __init__(
        self,
        task: Task,
        learner: Any,
        *arguments: Any,
        sampler: ConditionalSampler | None = None,
        refit_sampler: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(task, learner, *arguments, **settings)
        chosen = ConditionalResidualSampler(self.task) if sampler is None else sampler
        self.sampler = sampler_of_kind(chosen, (ConditionalSampler,), type(self).__name__)
        self.sampler.check_columns(self.task, self.task.feature_names)
        self.refit_sampler = refit_sampler
        if chosen.conditioning_set is not None:
            warn("SAGE conditions on each coalition, not on the sampler's `conditioning_set`.")

    def _game(self, setup: Setup, n_samples: int, n_coalitions: float) -> Game:
        return Game(self._players(), n_samples, self.sampler, n_coalitions, self.refit_sampler)
