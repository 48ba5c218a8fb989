"""Running an estimator on a game in every iteration, with early stopping in the first."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.seeds import stream
from xplainfi.base.table import Table
from xplainfi.base.types import Array
from xplainfi.engine.fold import Fold, Setup
from xplainfi.engine.marginalise import Coalition, FoldGame, Game, Marginalise
from xplainfi.engine.run import Advance, Run, run
from xplainfi.methods.shapley.estimator import Checkpoint, Estimator, ends, plan
from xplainfi.methods.shapley.method import gains


@frozen(eq=False)
class Solution:
    """One iteration's result.

    Attributes
    ----------
    history : list of Checkpoint
        The estimates on the way; the last are the result.
    costs : list of pair of int
        At each of them, the distinct coalitions evaluated and the model rows that these stand for.
    ends : ndarray of shape (2, n_measures)
        The scores of the empty and the full coalition.
    converged : bool
        Whether early stopping's criterion was met.
    """

    history: list[Checkpoint]
    costs: list[tuple[int, int]]
    ends: Array
    converged: bool


@frozen(eq=False)
class Solver:
    """An estimator with its game and its budget. As an intervention, it is one adaptive request.

    Attributes
    ----------
    se_threshold : float or None
        Stop once `Checkpoint.ratio` is below this.
    """

    game: Game
    estimator: Estimator
    budget: int
    se_threshold: float | None

    def __len__(self) -> int:
        return 1

    def _arguments(self, setup: Setup, iteration: int) -> tuple[int, int, int, np.random.Generator]:
        n_rows = len(setup.resampling.test_set(iteration))
        return len(self.game.players), n_rows, self.budget, stream(setup.seed, "shapley", iteration)

    def _n_rows(self, coalition: Coalition, n_test: int, setup: Setup) -> int:
        if coalition.row is not None:
            return self.game.n_samples
        n_absent = sum(len(self.game.players[player]) for player in coalition.absent)
        if n_absent == setup.task.n_features and isinstance(self.game.source, Table):
            return self.game.n_samples
        return n_test * (self.game.n_samples if n_absent else 1)

    def _solve(
        self, setup: Setup, iteration: int, evaluate: Callable[[list[Coalition]], Iterable[Array]]
    ) -> Solution:
        known: dict[Coalition, Array] = {}
        arguments = self._arguments(setup, iteration)
        look_up = gains(known, setup.measures)
        n_rows = 0

        def value(coalitions: Sequence[Coalition]) -> Array:
            nonlocal n_rows
            if new := [each for each in dict.fromkeys(coalitions) if each not in known]:
                known.update(zip(new, evaluate(new), strict=True))
                n_rows += sum(self._n_rows(each, arguments[1], setup) for each in new)
            return look_up(coalitions)

        anchors = ends(len(self.game.players))
        value(anchors)
        history, costs, converged = [], [], False
        for checkpoint in self.estimator.run(value, *arguments):
            history.append(checkpoint)
            costs.append((len(known), n_rows))
            if converged := checkpoint.may_stop and checkpoint.ratio < (self.se_threshold or -1):
                break
        return Solution(history, costs, np.array([known[each] for each in anchors]), converged)

    def _replay(
        self, setup: Setup, iteration: int, planned: list[Coalition], values: list[Array]
    ) -> Solution:
        """Solve an iteration whose planned coalitions have been evaluated."""
        known = dict(zip(planned, values, strict=True))
        return self._solve(setup, iteration, lambda new: [known[each] for each in new])

    def run(self, fold: Fold, requests: Sequence[int], advance: Advance) -> list[Solution]:
        """Evaluate coalitions as the estimator asks for them, until it has converged."""
        most = self.estimator.cost(len(self.game.players), 1, self.budget)
        game = FoldGame(self.game, fold, lambda count: advance(count / most))
        return [self._solve(fold.setup, fold.iteration, game.values)]

    def solve_all(self, setup: Setup, n_jobs: int | None, label: str) -> Run[Solution]:
        """Return a run with one solution per iteration.

        Without early stopping the coalitions are known beforehand, and workers share them out.
        """
        iterations, runs, fixed = range(len(setup.resampling)), [], self
        if self.se_threshold is not None:
            runs.append(run(setup, self, n_jobs, label, iterations[:1]))
            used = runs[0].outcomes[0][0].history[-1].used
            iterations, fixed = iterations[1:], evolve(self, budget=used, se_threshold=None)
        if iterations:
            plans = {i: plan(self.estimator, *fixed._arguments(setup, i)) for i in iterations}
            done = run(setup, Marginalise(self.game, plans), n_jobs, label, iterations)
            solutions = [
                [fixed._replay(setup, i, plans[i], values)]
                for i, values in zip(iterations, done.outcomes, strict=True)
            ]
            runs.append(done.with_outcomes(solutions))
        return Run.join(runs)
