"""SPVIM: Shapley values of the performance of refitted models."""

from typing import Any, Self

import numpy as np

from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError
from xplainfi.base.params import ParamSet, choice, flag, integer
from xplainfi.base.seeds import stream
from xplainfi.base.types import Names, RandomState
from xplainfi.core.task import Task
from xplainfi.engine.refit import Refit
from xplainfi.engine.run import run
from xplainfi.inference.shapley.exact import Exact
from xplainfi.inference.shapley.permutation import Permutation
from xplainfi.inference.shapley.plan import Plan, directions
from xplainfi.methods.checkpoint import Folder
from xplainfi.methods.shapley_method import ShapleyMethod
from xplainfi.results.shapley import SPVIMResult

_ESTIMATORS = ("auto", "exact", "permutation")
_PARAMS = {
    "estimator": choice(*_ESTIMATORS),
    "n_permutations": integer(20, 4),
    "max_features": integer(8),
    "batch_size": integer(None),
    "like_for_like": flag(True),
}


class SPVIM(ShapleyMethod):
    """The Shapley population variable importance measure (Williamson and Feng 2020).

    A coalition is scored by training the learner on just its features, each distinct coalition
    once per iteration. With a good learner this estimates what the features themselves are worth.

    ``importance(ci_method="influence")`` gives intervals for that, which include the error of
    sampling orderings; see `WVIM.importance`.

    Parameters
    ----------
    task, learner, measure, resampling, features, groups, n_jobs, random_state
        See `FeatureImportanceMethod`. Features outside `features` or `groups` are in every model.
    estimator : {"auto", "exact", "permutation"}
        All coalitions, or pairs of a random ordering and its reverse. "auto" is exact for up to
        `max_features`, unless `n_permutations` is given.
    n_permutations : int, optional
        The number of orderings; 20 by default, and rounded up to even.
    max_features : int
        The most features or groups for the exact estimator.
    batch_size : int, optional
        The most rows per call of a model.
    like_for_like : bool
        See `WVIM`.

    Examples
    --------
    >>> from xplainfi import SPVIM, sim_dgp_correlated
    >>> task = sim_dgp_correlated(3000, r=0.7, random_state=1)
    >>> spvim = SPVIM(task, "regr.lm", resampling=5, random_state=1).compute()
    >>> spvim.importance(ci_method="influence").query("p_value < 0.001")["feature"].tolist()
    ['x1', 'x2', 'x3']
    """

    family = "spvim"
    refits = True

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        groups: Any = None,
        *,
        estimator: str = "auto",
        n_permutations: int | None = None,
        max_features: int = 8,
        batch_size: int | None = None,
        like_for_like: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        param_set = ParamSet(
            _PARAMS, estimator=check_choice("estimator", estimator, _ESTIMATORS),
            n_permutations=n_permutations, max_features=max_features, batch_size=batch_size,
            like_for_like=None if like_for_like is True else like_for_like,
        )  # fmt: skip
        super().__init__(
            task, learner, measure, resampling, features, groups, param_set,
            "Shapley population variable importance", n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip
        self._players()
        self._choose_estimator()

    def _choose_estimator(self) -> Exact | Permutation:
        name, most = self.param_set["estimator"], self.param_set["max_features"]
        budgeted = "n_permutations" in self.param_set.values
        if name == "permutation" or (
            name == "auto" and (budgeted or len(self.feature_sets) > most)
        ):
            self._check_budget(
                "n_permutations", self.param_set["n_permutations"], len(self.feature_sets)
            )
            return Permutation(check_interval=2**31)
        if budgeted:
            raise InputError('`n_permutations` has no effect with estimator="exact"; leave it out.')
        self._check_exact(most)
        return Exact()

    def compute(
        self,
        store_models: bool = True,
        *,
        store_rows: bool | None = None,
        checkpoint: Folder = None,
    ) -> Self:
        """Do the work, and return the method; the arguments are as in `SAGE.compute`."""
        players, estimator = self._players(), self._choose_estimator()
        # All iterations share their orderings, so that the rows' influences can be pooled.
        p, budget = len(players), self.param_set["n_permutations"]
        store_rows = self._stores_rows(store_rows, int(estimator.cost(p, 0, budget)))
        settings = self._values() | {"batch_size": None}
        setup = self._setup(
            self.param_set["batch_size"], store_models, store_rows, checkpoint, settings
        )
        steps = estimator.plan(p, 0, budget, stream(setup.seed, "shapley"))
        plan = Plan.of(estimator, p, budget, steps)
        left_out = [{name for i in each.absent for name in players[i]} for each in plan.coalitions]
        features = setup.task.feature_names
        subsets = [[name for name in features if name not in gone] for gone in left_out]
        folds = run(
            setup,
            Refit(subsets, 1, None, self.param_set["like_for_like"]),
            self.n_jobs,
            type(self).__name__,
        )
        records, signs = tuple(tuple(f.records) for f in folds), directions(setup.measures)
        solutions = [plan.solve(np.array([r.scores[:, 0] for r in own]), signs) for own in records]
        return self._keep(
            SPVIMResult, setup, folds, solutions=tuple(solutions), plan=plan, records=records
        )

    def _describe(self) -> tuple[str, dict[str, object]]:
        title, facts = super()._describe()
        return title, facts | {"Evaluator": None}
