"""SAGE with absent features drawn given the present ones."""

from typing import Any

import numpy as np
from attrs import evolve

from xplainfi.base.errors import warn
from xplainfi.core.measure import Measure
from xplainfi.core.task import Task
from xplainfi.core.truth import Output, Truth
from xplainfi.engine.fold import Setup
from xplainfi.engine.marginalise import Game
from xplainfi.methods.diagnostics import HasDiagnostics
from xplainfi.methods.sage import SAGE
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.sampler import sampler_of_kind

#: The noise of the draws averages out over the test rows, so these share a number of draws.
_DRAWS_IN_ALL = 50_000
#: The fewest draws per row, and the fewest if the jackknife removes all of their bias.
_FEWEST_DRAWS, _FEWEST_IF_EXACT = 50, 8


class ConditionalSAGE(SAGE, HasDiagnostics):
    """SAGE in which absent features are drawn from their distribution given the present ones.

    It shares out the *information* in the features: one that the model does not use still gets
    credit for what it says about those that it does use.

    A mean of few draws is noisy, which makes a loss too large. With the default sampler and no
    `n_samples`, the jackknife removes that bias, and more than 500 test rows get fewer than 100
    draws each: at least 8 under squared error and the Brier score, and 50 otherwise.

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
        self.sampler.check_columns(self.task, self.task.input_names)
        self.sampler.check_given(self.task, self.task.input_names)
        self.refit_sampler = refit_sampler
        if chosen.conditioning_set is not None:
            warn("SAGE conditions on each coalition, not on the sampler's `conditioning_set`.")

    def _conditioning(self) -> tuple[None, bool]:
        return None, self.refit_sampler

    def _game(self, setup: Setup, n_samples: int, n_coalitions: float) -> Game:
        chosen = "n_samples" in self.param_set.values
        jackknife = isinstance(self.sampler, ConditionalResidualSampler) and not chosen
        if jackknife:
            truth = setup.task.ground_truth(setup.task.row_ids[:64])
            exact = all(_is_quadratic(measure, truth) for measure in setup.measures)
            fewest = _FEWEST_IF_EXACT if exact else _FEWEST_DRAWS
            n_samples = min(max(2 * (_DRAWS_IN_ALL // setup.n_test_rows // 2), fewest), n_samples)
        players = self._players()
        return Game(players, n_samples, self.sampler, n_coalitions, self.refit_sampler, jackknife)


def _is_quadratic(measure: Measure, truth: Truth) -> bool:
    """Say whether a score's third difference is 0 along a line of averaged predictions."""
    steps = np.linspace(0.1, 0.9, 4)
    if measure.predict_type == "prob":
        sure, even = np.eye(truth.n_classes)[truth.values], 1 / truth.n_classes
        output = Output(prob=even + steps[:, None, None] * (sure - even))
    elif measure.predict_type == "distr":
        output = Output(distr=np.multiply.outer(steps, np.ones((len(truth), truth.width - 1))))
    elif measure.predict_type == "response" and truth.task_type == "regr":
        truth = truth if truth.columns() else evolve(truth, values=np.arange(len(truth)) + 1.0)
        # The line crosses the targets, and is above 0 where they are not below it.
        start = truth.values + 1e-3 * np.abs(truth.values).mean()
        output = Output(np.multiply.outer(steps + 0.6, start))
    else:
        return False
    scores = measure.scores(truth, output)
    return bool(abs(np.diff(scores, 3)[0]) < 1e-6 * abs(np.diff(scores, 2)[0]))
