"""The one way from an estimator to Shapley values: plan, have the coalitions evaluated, combine."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.engine.coalition import Coalition
from xplainfi.inference.shapley.estimator import Checkpoint, Estimator, Step


def directions(measures: Sequence[Measure]) -> Array:
    """Return the signs that turn scores into values, of which larger is better."""
    return np.array([-1.0 if measure.minimize else 1.0 for measure in measures])


def ends(n_players: int) -> list[Coalition]:
    """Return the empty and the full coalition."""
    return [Coalition.without(range(n_players)), Coalition.without(())]


@frozen(eq=False)
class Solution:
    """The Shapley values of one iteration.

    Attributes
    ----------
    history : tuple of Checkpoint
        The estimates on the way; the last are the result.
    n_evaluated : tuple of int
        At each of them, how many of the plan's `coalitions` have been used.
    ends : ndarray of shape (2, n_games)
        The scores of the empty and the full coalition.
    """

    history: tuple[Checkpoint, ...]
    n_evaluated: tuple[int, ...]
    ends: Array


@frozen(eq=False)
class Plan:
    """An estimator's steps for one game.

    Attributes
    ----------
    estimator, n_players, budget
        What was planned.
    steps : list of Step
        The steps.
    coalitions : list of Coalition
        Their distinct coalitions in the order of first use, after the empty and the full one.
    """

    estimator: Estimator
    n_players: int
    budget: int
    steps: list[Step]
    coalitions: list[Coalition]

    @classmethod
    def of(cls, estimator: Estimator, n_players: int, budget: int, steps: Iterable[Step]) -> "Plan":
        """Collect the steps that an estimator has planned."""
        steps = list(steps)
        wanted = [*ends(n_players), *(each for step in steps for each in step.coalitions)]
        return cls(estimator, n_players, budget, steps, list(dict.fromkeys(wanted)))

    def solve(self, scores: Array, signs: Array) -> Solution:
        """Combine the scores of `coalitions`, by coalition and game; `signs` are `directions`."""
        position = {coalition: i for i, coalition in enumerate(self.coalitions)}
        values, n_used = signs * scores, 2

        def look_up(coalitions: Sequence[Coalition]) -> Array:
            nonlocal n_used
            at = [position[each] for each in coalitions]
            n_used = max(n_used, max(at, default=0) + 1)
            return np.asarray(values[at])

        found = checkpoints(self.estimator, self.n_players, self.budget, self.steps, look_up)
        history, n_evaluated = zip(*((each, n_used) for each in found), strict=True)
        return Solution(history, n_evaluated, scores[:2])


def checkpoints(
    estimator: Estimator,
    n_players: int,
    budget: int,
    steps: Iterable[Step],
    value: Callable[[Sequence[Coalition]], Array],
) -> Iterator[Checkpoint]:
    """Yield an estimator's checkpoints, calling `value` for each step as it is reached."""
    empty, full = value(ends(n_players))
    evaluated = ((step, value(step.coalitions)) for step in steps)
    return estimator.combine(evaluated, full - empty, budget)
