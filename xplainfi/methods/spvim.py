"""SPVIM: Shapley values of the performance of refitted models."""

from typing import Any, ClassVar, Self

import numpy as np
from attrs import evolve

from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError
from xplainfi.base.params import ParamSet, choice, integer
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array, Names, RandomState
from xplainfi.core.task import Task
from xplainfi.engine.refit import Refit
from xplainfi.engine.run import run
from xplainfi.inference.estimates import Estimates
from xplainfi.methods.row_evidence import check_row_tests, collect_evidence
from xplainfi.methods.row_tests import infer_from_rows
from xplainfi.methods.shapley.estimator import Checkpoint, ends, plan
from xplainfi.methods.shapley.exact import Exact
from xplainfi.methods.shapley.method import ShapleyMethod, gains
from xplainfi.methods.shapley.permutation import Permutation
from xplainfi.methods.summary import Asked

_ESTIMATORS = ("auto", "exact", "permutation")
_PARAMS = {
    "estimator": choice(*_ESTIMATORS),
    "n_permutations": integer(20, 4),
    "max_features": integer(8),
    "batch_size": integer(None),
}


class SPVIM(ShapleyMethod):
    """The Shapley population variable importance measure (Williamson and Feng 2020).

    A coalition is scored by training the learner on just its features, each distinct coalition
    once per iteration. With a good learner this estimates what the features themselves are worth.

    ``importance(ci_method="influence")`` gives intervals, which include the error of sampling
    orderings, and a test of zero importance on separate halves of the rows; see `WVIM.importance`.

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

    Examples
    --------
    >>> from xplainfi import SPVIM, sim_dgp_correlated
    >>> task = sim_dgp_correlated(3000, r=0.7, random_state=1)
    >>> spvim = SPVIM(task, "regr.lm", resampling=5, random_state=1).compute()
    >>> spvim.importance(ci_method="influence").query("p_value < 0.001")["feature"].tolist()
    ['x1', 'x2', 'x3']
    """

    ci_methods: ClassVar[tuple[str, ...]] = (*ShapleyMethod.ci_methods, "influence")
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
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        param_set = ParamSet(
            _PARAMS, estimator=check_choice("estimator", estimator, _ESTIMATORS),
            n_permutations=n_permutations, max_features=max_features, batch_size=batch_size,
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
        if name == "permutation" or (name == "auto" and (budgeted or len(self._units) > most)):
            return Permutation(check_interval=2**31)
        if budgeted:
            raise InputError('`n_permutations` has no effect with estimator="exact"; leave it out.')
        self._check_exact(most)
        return Exact()

    def compute(self, store_models: bool = True) -> Self:
        """Do the work, and return the method. `store_models` keeps the full models."""
        players, estimator = self._players(), self._choose_estimator()
        setup = self._setup(batch_size=self.param_set["batch_size"], store_models=store_models)
        # All iterations share their orderings, so that the rows' influences can be pooled.
        arguments = len(players), 0, self.param_set["n_permutations"]
        coalitions = plan(estimator, *arguments, stream(setup.seed, "shapley"))
        left_out = [{name for i in each.absent for name in players[i]} for each in coalitions]
        subsets = [[name for name in setup.features if name not in gone] for gone in left_out]
        done = run(setup, Refit(subsets, 1), self.n_jobs, type(self).__name__)
        self._solving = estimator, arguments, coalitions
        self._keep(done)
        scores = np.array([[each.scores[:, 0] for each in row] for row in done.outcomes])
        self._ends = scores[:, [coalitions.index(each) for each in ends(len(players))]]
        self._shapley = np.stack(
            [self._solve(row, setup.measures).values for row in scores], axis=1
        )
        return self

    def _solve(self, values: Array, measures: list[Any]) -> Checkpoint:
        """Return the Shapley values of the games whose scores are the columns of `values`."""
        estimator, arguments, coalitions = self._solving
        value = gains(dict(zip(coalitions, values, strict=True)), measures)
        *_, last = estimator.run(value, *arguments, stream(self._result().setup.seed, "shapley"))
        return last

    def _by_rows(self, asked: Asked, relation: str, measure: int) -> tuple[Array, Estimates]:
        done = self._result()
        chosen = done.setup.measures[measure]
        check_row_tests(done, chosen, asked)
        # Shapley values are linear in the game, so each row's influence is that of its own game.
        changes = collect_evidence(done, chosen, worse_is_post=True, first=False)
        rows = self._solve(changes.gain, [chosen]).values
        overall = np.average(changes.gain, axis=1, weights=changes.weights)[:, None]
        sampling = (self._solve(overall, [chosen]).se[:, 0] * changes.weights.sum()) ** 2
        bottom = changes.bottom if chosen.minimize else changes.bottom - rows
        evidence = evolve(changes, gain=rows, bottom=bottom, sampler_variance=sampling)
        return infer_from_rows(lambda first: evidence, asked, relation, done.setup.seed)

    def _describe(self) -> tuple[str, dict[str, object]]:
        title, facts = super()._describe()
        return title, facts | {"Evaluator": None}
