"""The intervention "marginalise": predictions are averaged over draws of the absent columns."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from attrs import field, frozen

from xplainfi.base.errors import listing
from xplainfi.base.seeds import stream
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name
from xplainfi.core.model import Model
from xplainfi.core.truth import Output
from xplainfi.engine.blocks import repeat_blocks, row_blocks
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.run import Advance
from xplainfi.samplers.sampler import FeatureSampler

#: How many coalitions go together. Conditional ones share the drawing of their random numbers.
_MARGINAL_AT_ONCE, _CONDITIONAL_AT_ONCE = 128, 32
#: Draws of many columns at once stay in the cache for about this many rows.
_CONDITIONAL_ROWS = 2048
_MOST_CELLS = 2**23
#: Averaged probabilities this close to 0, 1 or each other differ only by rounding.
_ROUNDING = 1e-13


@frozen
class Coalition:
    """A set of players, given by those that are absent.

    Attributes
    ----------
    absent : frozenset of int
        The absent players.
    row : int or None
        The one test row whose loss is wanted; None for the score of all.
    order : tuple of int
        The absent players in the order in which a sampler should draw them. It lets the coalitions
        of one ordering share fits, and is no part of the coalition's identity.
    """

    absent: frozenset[int]
    row: int | None
    order: tuple[int, ...] = field(eq=False)

    @classmethod
    def without(cls, absent: Array | Sequence[int], row: int | None = None) -> "Coalition":
        """Make the coalition of all players but some."""
        order = tuple(np.asarray(absent).tolist())
        return cls(frozenset(order), row, order)


@frozen(eq=False)
class Game:
    """The value of coalitions in any iteration.

    Attributes
    ----------
    players : list of list of column labels
        Each player's features. Other features stay as they are observed.
    n_samples : int
        The number of draws per row.
    source : Table or FeatureSampler
        Reference rows, or a conditional sampler.
    refit_sampler : bool
        As in `FoldSampler`.
    """

    players: list[list[Name]]
    n_samples: int
    source: Table | FeatureSampler
    refit_sampler: bool = True


class FoldGame:
    """Evaluates coalitions on one iteration's test rows, and reports how many are done."""

    def __init__(self, game: Game, fold: Fold, advance: Advance) -> None:
        self._game, self._fold, self._advance = game, fold, advance
        self._position = {name: j for j, name in enumerate(fold.model.features)}
        if not isinstance(game.source, Table):
            self._sampler = FoldSampler(game.source, game.refit_sampler, fold, coupled=True)
            self._blocks = row_blocks(fold, _CONDITIONAL_ROWS)

    def _names(self, coalition: Coalition) -> list[Name]:
        return [name for player in coalition.order for name in self._game.players[player]]

    def values(self, coalitions: Sequence[Coalition]) -> Array:
        """Return the scores, or the single rows' losses, by coalition and measure."""
        fold, marginal = self._fold, isinstance(self._game.source, Table)
        evaluate = self._marginal if marginal else self._conditional
        most = _MARGINAL_AT_ONCE if marginal else _CONDITIONAL_AT_ONCE
        values = np.empty((len(coalitions), len(fold.setup.measures)))
        cells = len(fold.table) * max(1, fold.truth.n_classes)
        for single in (False, True):
            chosen = [i for i, each in enumerate(coalitions) if (each.row is not None) == single]
            step = most if single else min(max(1, _MOST_CELLS // cells), most)
            for start in range(0, len(chosen), step):
                batch = chosen[start : start + step]
                some = [coalitions[i] for i in batch]
                means = np.array(fold.together(evaluate, some, self._describe))
                output, rows = _as_output(means, fold.model), _single_rows(some)
                scores = fold.scores(output) if rows is None else self._losses(output, rows)
                values[batch] = scores.T
        return values

    def _describe(self, coalition: Coalition) -> str:
        return f"Marginalising {listing(self._names(coalition))}"

    def _marginal(self, coalitions: list[Coalition]) -> Array:
        """Return the mean predictions over the reference rows, by coalition, row and output."""
        absent = np.zeros((len(coalitions), len(self._position)), dtype=bool)
        for marks, coalition in zip(absent, coalitions, strict=True):
            marks[[self._position[n] for n in self._names(coalition) if n in self._position]] = True
        reference = cast(Table, self._game.source)
        asked = Coalitions(absent, reference, _single_rows(coalitions))
        means = self._fold.evaluator.marginalise(asked)
        self._advance(len(coalitions))
        return means

    def _conditional(self, coalitions: list[Coalition]) -> Array:
        """Return the mean predictions over the sampler's draws, by coalition, row and output."""
        fold, n_samples = self._fold, self._game.n_samples
        absent, own = [self._names(each) for each in coalitions], fold.baseline.numbers[0]
        # Every coalition gets the same random numbers, so that most of their noise cancels.
        rngs = [stream(fold.setup.seed, "draws", fold.iteration) for _ in coalitions]
        totals = np.zeros((len(coalitions), *own.shape))
        for block in self._blocks:
            sampler, evaluator = self._sampler.for_block(block)
            for repeats in repeat_blocks(n_samples, len(block.rows) * len(self._position)):
                for total, names, rng in zip(totals, absent, rngs, strict=True):
                    if names:
                        (output,) = evaluator.replace([sampler.draw(names, None, repeats, rng)])
                        total[block.rows] += output.numbers.sum(axis=0)
                    self._advance(len(repeats) * len(block.rows) / (n_samples * len(own)))
        totals /= n_samples
        totals[[not names for names in absent]] = own
        return totals

    def _losses(self, output: Output, rows: Array) -> Array:
        """Return each row's loss by measure, weighted so that their mean estimates the score."""
        across = Output(**{kind: output[kind].swapaxes(0, 1) for kind in output.kinds})
        losses = []
        for measure in self._fold.setup.measures:
            truth = measure.view(self._fold.truth)
            scale = 1 if truth.weights is None else truth.weights[rows] / truth.weights.mean()
            losses.append(scale * measure.losses(truth.take(rows), across)[0])
        return np.array(losses)


def _single_rows(coalitions: list[Coalition]) -> Array | None:
    """Return the test row of each coalition, if they are for single rows."""
    return None if coalitions[0].row is None else np.array([each.row for each in coalitions])


def _as_output(means: Array, model: Model) -> Output:
    if model.classes is None:
        return Output(means[..., 0])
    prob = np.where(means < _ROUNDING, 0, np.where(means > 1 - _ROUNDING, 1, means))
    return Output(model.rule(prob, _ROUNDING), prob)


@frozen(eq=False)
class Marginalise:
    """One request per coalition; each iteration has its own list of them.

    Attributes
    ----------
    game : Game
        The players and the draws.
    plans : mapping of int to list of Coalition
        The distinct coalitions of each iteration.
    """

    game: Game
    plans: Mapping[int, list[Coalition]]

    def __len__(self) -> int:
        return max(map(len, self.plans.values()))

    def run(self, fold: Fold, requests: Sequence[int], advance: Advance) -> list[Array]:
        """Return each requested coalition's value by measure."""
        plan = self.plans[fold.iteration]
        coalitions = [plan[i] for i in requests if i < len(plan)]
        return list(FoldGame(self.game, fold, advance).values(coalitions))
