"""SAGE: Shapley values of the loss, with absent features averaged out."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from xplainfi.base.checks import check_choice, check_names
from xplainfi.base.errors import InputError, warn
from xplainfi.base.options import inform
from xplainfi.base.params import ParamSet, choice, flag, integer, real
from xplainfi.base.types import Names, RandomState
from xplainfi.core.task import Task
from xplainfi.engine.fold import Setup
from xplainfi.engine.marginalise import Game
from xplainfi.methods.shapley.estimator import Estimator
from xplainfi.methods.shapley.exact import Exact
from xplainfi.methods.shapley.kernel import Kernel
from xplainfi.methods.shapley.method import ShapleyMethod
from xplainfi.methods.shapley.permutation import Permutation
from xplainfi.methods.shapley.solving import Solution, Solver
from xplainfi.plotting.convergence import plot_paths

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ESTIMATORS = ("permutation", "kernel", "exact")
_PARAMS = {
    "estimator": choice(*_ESTIMATORS),
    "n_permutations": integer(10),
    "n_coalitions": integer(2048),
    "max_features": integer(12),
    "batch_size": integer(None),
    "n_samples": integer(100),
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
    n_samples : int
        The number of reference rows, or of conditional draws per test row.
    early_stopping : bool
        Treat the budget as a limit, and stop once the largest standard error is below
        `se_threshold` times the range of the values. Only the first iteration and the first
        measure decide; the other iterations get the budget that it used.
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
        n_samples: int = 100,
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

    def _game(self, setup: Setup, n_samples: int) -> Game:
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
            return Exact(), 2 ** len(self._units)
        if name == "kernel":
            if unfit := [measure.id for measure in self.measures if not measure.is_mean_loss]:
                raise InputError(
                    f'estimator="kernel" needs a mean of row-wise losses, which {unfit[0]!r} is '
                    'not. Use "permutation", or a measure such as regr.mse or classif.logloss.'
                )
            return Kernel(), values["n_coalitions"]
        budget, paired = values["n_permutations"], values["antithetic"]
        estimator = Permutation(paired, values["min_permutations"], values["check_interval"])
        return estimator, budget + budget % 2 * paired

    def compute(
        self,
        *,
        batch_size: int | None = None,
        early_stopping: bool | None = None,
        se_threshold: float | None = None,
        min_permutations: int | None = None,
        check_interval: int | None = None,
        store_models: bool = True,
    ) -> Self:
        """Do the work, and return the method. If it fails, the earlier result stays.

        Parameters
        ----------
        batch_size, early_stopping, se_threshold, min_permutations, check_interval : optional
            For this call, instead of the constructor's.
        store_models : bool
            Keep the models in `resample_result`.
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
        n_predictions = self._count_predictions(estimator, budget, values)
        setup = self._setup(
            n_predictions=n_predictions, batch_size=values["batch_size"], store_models=store_models
        )
        stops = values["early_stopping"] and not isinstance(estimator, Exact)
        threshold = values["se_threshold"] if stops else None
        solver = Solver(self._game(setup, values["n_samples"]), estimator, budget, threshold)
        run = solver.solve_all(setup, self.n_jobs, type(self).__name__)
        solutions = [outcome[0] for outcome in run.outcomes]
        self._shapley = np.stack([each.history[-1].values for each in solutions], axis=1)
        self._ends, self._solver = np.array([each.ends for each in solutions]), solver
        self._keep(run)
        if stops and not solutions[0].converged:
            ratio = solutions[0].history[-1].ratio
            reason = (
                "there are too few draws to trust the standard errors"
                if ratio < values["se_threshold"]
                else f"the ratio {ratio:.3g} is not below `se_threshold`={threshold}"
            )
            warn(f"SAGE did not converge in {budget} {estimator.unit}: {reason}. Raise the budget.")
        return self

    def _count_predictions(self, estimator: Estimator, budget: int, values: dict[str, Any]) -> int:
        """Return how many rows a budget predicts, and say so if all coalitions take no more."""
        p, n_rows = len(self._units), self._count_test_rows()
        cost = estimator.cost(p, n_rows / len(self.resampling), budget)
        if not isinstance(estimator, Exact) and p <= values["max_features"] and cost >= 2**p:
            inform(
                f'With {p} features, estimator="exact" costs no more than this budget, and has no '
                "sampling error."
            )
        return int(min(cost, 2**p) * values["n_samples"] * n_rows)

    def _first(self) -> Solution:
        solution: Solution = self._result().outcomes[0][0]
        return solution

    @property
    def converged(self) -> bool | None:
        """Whether early stopping's criterion was met; None for the exact estimator."""
        converged = self._first().converged
        return None if isinstance(self._solver.estimator, Exact) else bool(converged)

    @property
    def budget(self) -> pd.DataFrame:
        """The first iteration's effort, as one row; `used` and the rest are missing until then.

        `n_evals` counts the distinct coalitions that were evaluated, and `n_rows` the model rows
        that they stand for, in which estimators can be compared.
        """
        spent: tuple[Any, ...] = (pd.NA,) * 4
        if self._run is None:
            estimator, budget = self._choose_estimator(self._values())
        else:
            estimator, budget, first = self._solver.estimator, self._solver.budget, self._first()
            converged = pd.NA if self.converged is None else self.converged
            spent = first.history[-1].used, *first.costs[-1], converged
        row = type(estimator).__name__.lower(), estimator.unit, budget, *spent
        columns = ["estimator", "unit", "requested", "used", "n_evals", "n_rows", "converged"]
        return pd.DataFrame([row], columns=columns)

    @property
    def convergence_history(self) -> pd.DataFrame | None:
        """The first iteration and measure at every checkpoint; None for the exact estimator."""
        first, p = self._first(), len(self._assessed)
        if isinstance(self._solver.estimator, Exact):
            return None
        effort = np.column_stack([[point.used for point in first.history], first.costs])
        return pd.DataFrame(
            effort.repeat(p, axis=0), columns=["budget", "n_evals", "n_rows"]
        ).assign(
            feature=self._assessed * len(first.history),
            importance=np.concatenate([point.values[:, 0] for point in first.history]),
            se=np.concatenate([point.se[:, 0] for point in first.history]),
        )

    def convergence(self) -> pd.DataFrame | None:
        """Return the last checkpoint, with the `ratio` that early stopping looks at.

        `se` is the Monte Carlo error for this model, test set and reference rows. It says how far
        the computation has converged, not whether a feature matters. None for the exact estimator.
        """
        if (history := self.convergence_history) is None:
            return None
        last = history.tail(len(self._assessed))[["feature", "importance", "se"]]
        return last.assign(ratio=self._first().history[-1].ratio).reset_index(drop=True)

    def plot_convergence(self, features: Names | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the first iteration's estimates against the budget spent, and return the axes."""
        if (history := self.convergence_history) is None:
            raise InputError("The exact estimator has no convergence to plot; use plot().")
        if features is not None:
            chosen = check_names("features", features, self._assessed, "feature")
            history = history[history["feature"].isin(chosen)]
        return plot_paths(
            history, self._solver.estimator.unit, f"{type(self).__name__}: {self.scale()}", ax
        )


def _warn_unused(values: dict[str, Any], given: list[str]) -> None:
    name = values["estimator"]
    if unused := [argument for argument in given if name not in _APPLIES_TO[argument]]:
        warn(f"`{'`, `'.join(unused)}` has no effect with estimator={name!r}.")
