"""The intervention that evaluates an estimator's steps only until its estimates have converged."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.engine.coalition import Coalition
from xplainfi.engine.coalition_value import Value, scores_of
from xplainfi.engine.fold import Fold, Setup
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.marginalise import FoldGame, Game
from xplainfi.engine.needs import Needs
from xplainfi.inference.shapley.estimator import Checkpoint, Estimator, Step
from xplainfi.inference.shapley.plan import checkpoints, directions


def steps_for(
    estimator: Estimator, game: Game, budget: int, setup: Setup, iteration: int
) -> Iterator[Step]:
    """Plan an iteration. A smaller budget gives the first steps of a larger one."""
    n_rows, rng = (
        len(setup.resampling.test_set(iteration)),
        stream(setup.seed, "shapley", iteration),
    )
    return estimator.plan(len(game.players), n_rows, budget, rng)


def has_converged(checkpoint: Checkpoint, se_threshold: float) -> bool:
    """Say whether the standard errors can be trusted, and are small against the values' range."""
    return bool(checkpoint.may_stop and checkpoint.ratio < se_threshold)


@frozen(eq=False)
class UntilConverged(Intervention[tuple[int, list[Value]]]):
    """One item, whose record is the budget used and the values of the plan for that budget."""

    game: Game
    estimator: Estimator
    budget: int
    se_threshold: float

    @property
    def needs(self) -> Needs:
        """Those of the game."""
        return self.game.needs

    def __len__(self) -> int:
        return 1

    def run(
        self, fold: Fold, items: Sequence[int], advance: Advance
    ) -> list[tuple[int, list[Value]]]:
        """Evaluate step after step."""
        p, signs = len(self.game.players), directions(fold.setup.measures)
        most = self.estimator.cost(p, 1, self.budget)
        game = FoldGame(self.game, fold, lambda count: advance(count / most))
        known: dict[Coalition, Value] = {}
        journal = fold.journal

        def value(coalitions: Sequence[Coalition]) -> Array:
            new = [each for each in dict.fromkeys(coalitions) if each not in known]
            missing = [each for each in new if each not in journal.known]
            for each, found in zip(missing, game.values(missing), strict=True):
                journal.keep(each, found)
                journal.known[each] = found
            known.update((each, journal.known[each]) for each in new)
            scores = scores_of([known[each] for each in coalitions])
            return np.asarray(signs * scores.reshape(-1, len(signs)))

        steps = steps_for(self.estimator, self.game, self.budget, fold.setup, fold.iteration)
        for checkpoint in checkpoints(self.estimator, p, self.budget, steps, value):
            if has_converged(checkpoint, self.se_threshold):
                break
        return [(checkpoint.used, list(known.values()))]
