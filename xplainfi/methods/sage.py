"""SAGE: Shapley values of the loss, with absent features averaged out."""

from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError, warn
from xplainfi.base.options import inform
from xplainfi.base.params import ParamSet, choice, flag, integer, real
from xplainfi.base.types import Names, RandomState
from xplainfi.core.task import Task
from xplainfi.engine.coalition_value import Value, batches, scores_of
from xplainfi.engine.fold import Setup
from xplainfi.engine.marginalise import Game, Marginalise
from xplainfi.engine.run import FoldResult, run
from xplainfi.inference.shapley.estimator import Estimator
from xplainfi.inference.shapley.exact import Exact
from xplainfi.inference.shapley.kernel import Kernel
from xplainfi.inference.shapley.permutation import Permutation
from xplainfi.inference.shapley.plan import Plan, directions
from xplainfi.methods.checkpoint import Folder
from xplainfi.methods.early_stopping import UntilConverged, has_converged, steps_for
from xplainfi.methods.shapley_method import ShapleyMethod
from xplainfi.results.shapley import SAGEResult, budget_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ESTIMATORS = ("permutation", "kernel", "exact")
_PARAMS = {
    "estimator": choice(*_ESTIMATORS),
    "n_permutations": integer(10),
    "n_coalitions": integer(2048),
    "max_features": integer(12),
    "batch_size": integer(None),
    "n_samples": integer(100, 1, 10**6),
    "early_stopping": flag(False),
    "se_threshold": real(0.025),
    "min_permutations": integer(10),
    "check_interval": integer(1),
    "antithetic": flag(True),
}
_BUDGETS = {"n_permutations": "permutation", "n_coalitions": "kernel"}
#: The estimators that the other settings apply to.
_APPLIES_TO = {
    **dict.fromkeys(["early_stopping", "se_threshold"], ("permutation", "kernel")),
    **dict.fromkeys(["min_permutations", "check_interval", "antithetic"], ("permutation",)),
}


class SAGE(ShapleyMethod):
    """Shapley additive global importance; the base of `MarginalSAGE` and `ConditionalSAGE`.

    A coalition of features is scored with the other features averaged out of the predictions.
    Each feature gets its mean contribution to that score, so the values add up to what the model
    gains over knowing no feature (Covert et al. 2020). A classifier must give probabilities.

    Parameters
    ----------
    task, learner, measure, resampling, features, groups, n_jobs, random_state
        See `FeatureImportanceMethod`. Features outside `features` or `groups` stay observed.
    estimator : {"permutation", "kernel", "exact"}
        Random orderings, weighted least squares on single test rows (Covert and Lee 2021; for
        `MarginalSAGE` and a mean of row-wise losses), or all coalitions.
    n_permutations : int, optional
        The budget of "permutation"; 10 by default, and rounded up to even if `antithetic`.
    n_coalitions : int, optional
        The budget of "kernel"; 2048 by default.
    max_features : int
        The most features or groups that "exact" accepts.
    batch_size : int, optional
        The most rows per call of the model.
    n_samples : int, optional
        The number of reference rows, or of conditional draws per test row; by default 100, or as
        `ConditionalSAGE` says.
    early_stopping : bool
        Treat the budget as a limit, and stop once the largest standard error is below
        `se_threshold` times the range of the values. Only the first iteration and the first
        measure decide; the other iterations get the budget that it used. An error of 0 counts
        only after 20 independent draws.
    se_threshold : float
        See `early_stopping`.
    min_permutations, check_interval : int
        For "permutation": how many come before the first check, and between checks.
    antithetic : bool
        Pair each ordering with its reverse, which lowers the error severalfold.

    Examples
    --------
    >>> from xplainfi import SAGE, MarginalSAGE, tsk
    >>> sage = MarginalSAGE(tsk("mtcars"), "regr.lm", n_permutations=20).compute()
    >>> isinstance(sage, SAGE), sage.budget["used"].item()
    (True, 20)
    """

    family = "sage"
    averages_predictions = True
    _label: ClassVar[str] = "SAGE"
    _estimators: ClassVar[tuple[str, ...]] = _ESTIMATORS

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        estimator: str = "permutation",
        n_permutations: int | None = None,
        n_coalitions: int | None = None,
        max_features: int = 12,
        batch_size: int | None = None,
        n_samples: int | None = None,
        early_stopping: bool = False,
        se_threshold: float = 0.025,
        min_permutations: int = 10,
        check_interval: int = 1,
        *,
        antithetic: bool = True,
        groups: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        if isinstance(estimator, int):
            raise InputError(
                f"Argument 6 is `estimator`, not the budget. Pass n_permutations={estimator}."
            )
        param_set = ParamSet(
            _PARAMS, estimator=check_choice("estimator", estimator, _ESTIMATORS),
            n_permutations=n_permutations, n_coalitions=n_coalitions, max_features=max_features,
            batch_size=batch_size, n_samples=n_samples, early_stopping=early_stopping,
            se_threshold=se_threshold, min_permutations=min_permutations,
            check_interval=check_interval, antithetic=antithetic,
        )  # fmt: skip
        if param_set["estimator"] == "permutation":
            param_set.set_values(n_permutations=param_set["n_permutations"])
        super().__init__(
            task, learner, measure, resampling, features, groups, param_set, self._label,
            n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip
        self._players()
        self._choose_estimator(self._values())
        _warn_unused(
            self._values(),
            [name for name in _APPLIES_TO if param_set[name] != _PARAMS[name].default],
        )

    def _game(self, setup: Setup, n_samples: int, n_coalitions: float) -> Game:
        """Say how absent features are drawn."""
        raise NotImplementedError("Use MarginalSAGE or ConditionalSAGE.")

    def _choose_estimator(self, values: dict[str, Any]) -> tuple[Estimator, int]:
        """Return the estimator and its budget, having checked that they fit the rest."""
        name = values["estimator"]
        for argument, owner in _BUDGETS.items():
            if argument in self.param_set.values and owner != name:
                raise InputError(
                    f"`{argument}` is the budget of estimator={owner!r}, not of {name!r}; "
                    "leave it out."
                )
        if name not in self._estimators:
            raise InputError(f'estimator={name!r} is only for MarginalSAGE. Use "permutation".')
        if name == "exact":
            self._check_exact(values["max_features"])
            return Exact(), 2 ** len(self.feature_sets)
        if name == "kernel":
            if unfit := [measure.id for measure in self.measures if not measure.is_mean_loss]:
                raise InputError(
                    f'estimator="kernel" needs a mean of row-wise losses, which {unfit[0]!r} is '
                    'not. Use "permutation", or a measure such as regr.mse or classif.logloss.'
                )
            if not values["early_stopping"]:
                self._check_budget("n_coalitions", values["n_coalitions"], 2)
            return Kernel(), values["n_coalitions"]
        budget, paired = values["n_permutations"], values["antithetic"]
        if not values["early_stopping"]:
            self._check_budget("n_permutations", budget, len(self.feature_sets))
        estimator = Permutation(paired, values["min_permutations"], values["check_interval"])
        return estimator, estimator.whole_steps(budget)

    def compute(
        self,
        *,
        batch_size: int | None = None,
        early_stopping: bool | None = None,
        se_threshold: float | None = None,
        min_permutations: int | None = None,
        check_interval: int | None = None,
        store_models: bool = True,
        store_rows: bool | None = None,
        checkpoint: Folder = None,
    ) -> Self:
        """Do the work, and return the method. If it fails, the earlier result stays.

        Parameters
        ----------
        batch_size, early_stopping, se_threshold, min_permutations, check_interval : optional
            For this call, instead of the constructor's.
        store_models : bool
            Keep the models in `resample_result`.
        store_rows : bool, optional
            Keep every coalition's rows, as `by` needs, and one model's interval for a measure that
            is no mean loss. By default they are kept up to about 130 MB.
        checkpoint : path, optional
            A folder that keeps finished work. After an interruption, the same call does only what
            is missing. It holds pickles, so use only your own.
        """
        stopping = {
            "early_stopping": early_stopping,
            "se_threshold": se_threshold,
            "min_permutations": min_permutations,
            "check_interval": check_interval,
        }
        values = self._values(batch_size=batch_size, **stopping)
        _warn_unused(values, [name for name, value in stopping.items() if value is not None])
        estimator, budget = self._choose_estimator(values)
        cost = self._cost(estimator, budget, values)
        store_rows = self._stores_rows(store_rows, int(cost))
        drawing = [getattr(self, name, None) for name in ("sampler", "refit_sampler")]
        settings = values | {"batch_size": None}, "n_samples" in self.param_set.values, drawing
        setup = self._setup(values["batch_size"], store_models, store_rows, checkpoint, settings)
        game = self._game(setup, values["n_samples"], cost)
        exact = isinstance(estimator, Exact)
        threshold = values["se_threshold"] if values["early_stopping"] and not exact else None
        plans, folds = self._evaluate(setup, game, estimator, budget, threshold)
        signs = directions(setup.measures)
        solutions = [
            p.solve(scores_of(f.records), signs) for p, f in zip(plans, folds, strict=True)
        ]
        last = solutions[0].history[-1]
        converged = threshold is not None and has_converged(last, threshold)
        sizes = len(folds[0].baseline.row_ids), setup.task.n_features
        model_rows = np.cumsum([game.model_rows(each, *sizes) for each in plans[0].coalitions])
        self._keep(
            SAGEResult,
            setup,
            folds,
            solutions=tuple(solutions),
            converged=None if exact else converged,
            n_samples=game.n_samples,
            estimator=estimator,
            requested=budget,
            is_marginal=game.is_marginal,
            model_rows=tuple(int(model_rows[n - 1]) for n in solutions[0].n_evaluated),
            plans=tuple(plans),
            by_coalition=tuple(fold.records for fold in folds),
            batches=batches(setup.task, folds[0].baseline.row_ids),
        )
        self._was_called_with(batch_size=batch_size, **stopping)
        if threshold is not None and not converged:
            reason = (
                "there are too few draws to trust the standard errors"
                if last.ratio < threshold
                else f"the ratio {last.ratio:.3g} is not below `se_threshold`={threshold}"
            )
            warn(
                f"SAGE did not converge in {budget} {estimator.counts}: {reason}. Raise the budget."
            )
        return self

    def _cost(self, estimator: Estimator, budget: int, values: dict[str, Any]) -> float:
        """Return how many coalitions a budget is worth, and say so if all of them are no more."""
        p, n_rows = len(self.feature_sets), self._count_test_rows() / len(self.resampling)
        cost = estimator.cost(p, n_rows, budget)
        if not isinstance(estimator, Exact) and p <= values["max_features"] and cost >= 2**p:
            inform(
                f'With {p} features, estimator="exact" costs no more than this budget, and has no '
                "sampling error."
            )
        return float(min(cost, 2**p))

    def _evaluate(
        self, setup: Setup, game: Game, estimator: Estimator, budget: int, threshold: float | None
    ) -> tuple[list[Plan], list[FoldResult[Value]]]:
        """Return each iteration's plan, and its result with the scores of the plan's coalitions.

        With a threshold the first iteration stops early, and the others get the budget that it
        used. Their coalitions are then known beforehand, so that workers can share them out.
        """
        iterations, label = range(len(setup.resampling)), type(self).__name__
        folds: list[FoldResult[Value]] = []
        if threshold is not None:
            stopping = UntilConverged(game, estimator, budget, threshold)
            (first,) = run(setup, stopping, self.n_jobs, label, iterations[:1])
            budget, scores = first.records[0]
            folds.append(FoldResult(first.baseline, list(scores), first.learner))
        plans = [
            Plan.of(
                estimator, len(game.players), budget, steps_for(estimator, game, budget, setup, i)
            )
            for i in iterations
        ]
        if rest := iterations[len(folds) :]:
            planned = Marginalise(game, {i: plans[i].coalitions for i in rest})
            folds += run(setup, planned, self.n_jobs, label, rest)
        return plans, folds

    @property
    def result(self) -> SAGEResult:
        """The result of the last `compute`."""
        return cast(SAGEResult, super().result)

    @property
    def converged(self) -> bool | None:
        """Whether early stopping's criterion was met; None for the exact estimator."""
        return self.result.converged

    @property
    def budget(self) -> pd.DataFrame:
        """The first iteration's effort, as one row; `used` and the rest are missing until then.

        `n_evals` counts the distinct coalitions that were evaluated, and `n_rows` the model rows
        that they stand for, in which estimators can be compared.
        """
        if self._computed is None:
            return budget_table(*self._choose_estimator(self._values()))
        return self.result.budget

    @property
    def n_permutations(self) -> int | None:
        """The budget of the permutation estimator; None for the others."""
        return cast(int | None, self.param_set.values.get("n_permutations"))

    @property
    def n_permutations_used(self) -> int | None:
        """How many orderings the last `compute` evaluated; None for the other estimators."""
        budget = self.result.budget.iloc[0]
        return int(budget["used"]) if budget["estimator"] == "permutation" else None

    @property
    def convergence_history(self) -> pd.DataFrame | None:
        """The first iteration and measure at every checkpoint; None for the exact estimator."""
        return self.result.convergence_history

    def convergence(self) -> pd.DataFrame | None:
        """Return the last checkpoint, with the `ratio` that early stopping looks at.

        `se` is the Monte Carlo error for this model, test set and reference rows. It says how far
        the computation has converged, not whether a feature matters. None for the exact estimator.
        """
        return self.result.convergence()

    def plot_convergence(self, features: Names | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the first iteration's estimates against the budget spent, and return the axes."""
        return self.result.plot_convergence(features, ax)


def _warn_unused(values: dict[str, Any], given: list[str]) -> None:
    name = values["estimator"]
    if unused := [argument for argument in given if name not in _APPLIES_TO[argument]]:
        warn(f"`{'`, `'.join(unused)}` has no effect with estimator={name!r}.")
