"""The intervention "marginalise": predictions are averaged over draws of the absent columns."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import cast

import numpy as np
from attrs import field, frozen

from xplainfi.base.errors import ModelError, listing
from xplainfi.base.seeds import stream
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.replace import repeat_blocks
from xplainfi.engine.run import Advance
from xplainfi.samplers.sampler import FeatureSampler

_MOST_COALITIONS, _MOST_CELLS = 128, 2**23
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
    def without(cls, absent: Iterable[int], row: int | None = None) -> "Coalition":
        """Make the coalition of all players but some."""
        order = tuple(map(int, absent))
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
    """Evaluates coalitions on one iteration's test rows."""

    def __init__(self, game: Game, fold: Fold) -> None:
        self._game, self._fold = game, fold
        self._position = {name: j for j, name in enumerate(fold.model.features)}
        if not isinstance(game.source, Table):
            self._sampler = FoldSampler(game.source, game.refit_sampler, fold, coupled=True)

    def _names(self, coalition: Coalition) -> list[Name]:
        return [name for player in coalition.order for name in self._game.players[player]]

    def values(self, coalitions: Sequence[Coalition], advance: Advance) -> Array:
        """Return the scores, or the single rows' losses, by coalition and measure."""
        fold, source = self._fold, self._game.source
        values = np.empty((len(coalitions), len(fold.setup.measures)))
        cells = len(fold.table) * max(1, fold.truth.n_classes)
        for single in (False, True):
            chosen = [i for i, each in enumerate(coalitions) if (each.row is not None) == single]
            step = min(max(1, _MOST_CELLS // (1 if single else cells)), _MOST_COALITIONS)
            step = step if isinstance(source, Table) else 1
            for start in range(0, len(chosen), step):
                batch = chosen[start : start + step]
                some = [coalitions[i] for i in batch]
                rows = np.array([each.row for each in some]) if single else None
                output = _as_output(self._means(some, rows), fold.truth.n_classes > 0)
                values[batch] = (
                    fold.scores(output) if rows is None else self._losses(output, rows)
                ).T
                advance(len(batch))
        return values

    def _means(self, coalitions: list[Coalition], rows: Array | None) -> Array:
        fold, source = self._fold, self._game.source
        if len(coalitions) > 1:
            # One at a time, below, finds the features to name.
            with suppress(ModelError):
                return self._marginal(coalitions, rows)
            return np.concatenate(
                [
                    self._means([each], None if rows is None else rows[i : i + 1])
                    for i, each in enumerate(coalitions)
                ]
            )
        with fold.blame(f"Marginalising {listing(self._names(coalitions[0]))}"):
            if isinstance(source, Table):
                return self._marginal(coalitions, rows)
            return self._conditional(coalitions[0])[None]

    def _marginal(self, coalitions: list[Coalition], rows: Array | None) -> Array:
        absent = np.zeros((len(coalitions), len(self._position)), dtype=bool)
        for marks, coalition in zip(absent, coalitions, strict=True):
            marks[[self._position[n] for n in self._names(coalition) if n in self._position]] = True
        return self._fold.evaluator.marginalise(
            Coalitions(absent, cast(Table, self._game.source), rows)
        )

    def _conditional(self, coalition: Coalition) -> Array:
        fold, names = self._fold, self._names(coalition)
        if not names:
            return np.asarray(fold.baseline.numbers[0])
        given, total = [n for n in fold.setup.task.feature_names if n not in names], 0.0
        # Every coalition gets the same random numbers, so that most of their noise cancels.
        rng = stream(fold.setup.seed, "draws", fold.iteration)
        for block in repeat_blocks(self._game.n_samples, len(fold.table) * len(self._position)):
            draws = self._sampler.draw(names, given, block, rng)
            total += fold.evaluator.replace([draws])[0].numbers.sum(axis=0)
        return np.asarray(total / self._game.n_samples)

    def _losses(self, output: Output, rows: Array) -> Array:
        """Return each row's loss by measure, weighted so that their mean estimates the score."""
        across = Output(**{kind: output[kind].swapaxes(0, 1) for kind in output.kinds})
        losses = []
        for measure in self._fold.setup.measures:
            truth = measure.view(self._fold.truth)
            scale = 1 if truth.weights is None else truth.weights[rows] / truth.weights.mean()
            losses.append(scale * measure.losses(truth.take(rows), across)[0])
        return np.array(losses)


def _as_output(means: Array, classifies: bool) -> Output:
    if not classifies:
        return Output(means[..., 0])
    prob = np.where(means < _ROUNDING, 0, np.where(means > 1 - _ROUNDING, 1, means))
    return Output((prob >= prob.max(axis=-1, keepdims=True) - _ROUNDING).argmax(axis=-1), prob)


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
        return list(FoldGame(self.game, fold).values(coalitions, advance))
