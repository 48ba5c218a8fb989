"""The intervention "marginalise": predictions are averaged over draws of the absent columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import cast

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.errors import listing
from xplainfi.base.table import Table
from xplainfi.base.threads import spans
from xplainfi.base.types import Array, Name
from xplainfi.core.truth import Output
from xplainfi.engine.blocks import repeat_blocks
from xplainfi.engine.coalition import Coalition
from xplainfi.engine.coalition_value import Value, batches, sums_by_batch
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.needs import Needs
from xplainfi.engine.variants import by_reference, shifted
from xplainfi.samplers.sampler import FeatureSampler

#: How many coalitions go together. Conditional ones share the drawing of their random numbers.
_MARGINAL_AT_ONCE, _CONDITIONAL_AT_ONCE, _SINGLE_AT_ONCE = 128, 32, 1024
#: Draws of many columns at once stay in the cache for about this many rows.
_CONDITIONAL_ROWS = 2048
_MOST_CELLS = 2**23


@frozen(eq=False, slots=False)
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
    n_coalitions : float
        About how many coalitions will be evaluated on all test rows.
    refit_sampler : bool
        As `refit` in `FoldSampler`.
    jackknife : bool
        For a sampler: take 2 S(all draws) - (S(first half) + S(second half)) / 2 as the score S
        (Quenouille 1949). That removes the bias of order 1 / `n_samples`, which for a quadratic
        score is all of it.
    """

    players: list[list[Name]]
    n_samples: int
    source: Table | FeatureSampler
    n_coalitions: float
    refit_sampler: bool = True
    jackknife: bool = False

    @property
    def is_marginal(self) -> bool:
        """Whether the source is reference rows."""
        return isinstance(self.source, Table)

    @property
    def needs(self) -> Needs:
        """What an intervention that evaluates the game needs."""
        n_predictions = self.n_coalitions * self.n_samples
        return Needs(n_predictions, averages_draws=True, marginalises=self.is_marginal)

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(player) for player in self.players])

    def model_rows(self, coalition: Coalition, n_test_rows: int, n_features: int) -> int:
        """Return how many rows the model would have to predict for a coalition."""
        n_absent = self._sizes[coalition.absent].sum()
        one_row_for_all = n_absent == n_features and self.is_marginal
        if coalition.row is not None or one_row_for_all:
            return self.n_samples
        return n_test_rows * self.n_samples if n_absent else n_test_rows


class FoldGame:
    """Evaluates coalitions on one iteration's test rows, and reports how many are done."""

    def __init__(self, game: Game, fold: Fold, advance: Advance) -> None:
        self._game, self._fold, self._advance = game, fold, advance
        #: Only then is there an interval for the model, which needs more than the scores.
        self._is_only_split = len(fold.setup.resampling) == 1
        player_of = {name: i for i, player in enumerate(game.players) for name in player}
        #: The player of each of the model's features; one more stands for none.
        self._owners = [player_of.get(name, len(game.players)) for name in fold.model.features]
        if not isinstance(game.source, Table):
            self._sampler = FoldSampler(game.source, fold, game.refit_sampler, common_numbers=True)
            self._blocks = fold.row_blocks(_CONDITIONAL_ROWS)

    def _names(self, coalition: Coalition) -> list[Name]:
        return [name for player in coalition.absent for name in self._game.players[player]]

    def _at_once(self, n_rows: int) -> int:
        """Return how many coalitions to evaluate together on so many rows."""
        most = _MARGINAL_AT_ONCE if self._game.is_marginal else _CONDITIONAL_AT_ONCE
        return min(max(1, _MOST_CELLS // (n_rows * self._fold.truth.width)), most)

    def values(self, coalitions: Sequence[Coalition]) -> Iterator[Value]:
        """Yield the coalitions' values as they are done. That of a single row is its loss."""
        fold = self._fold
        evaluate = self._marginal if self._game.is_marginal else self._conditional
        for single, run in groupby(coalitions, lambda each: each.row is not None):
            alike, valued = list(run), self._of_single_rows if single else self._of_all_rows
            step = _SINGLE_AT_ONCE if single else self._at_once(len(fold.table))
            for span in spans(len(alike), step):
                means = np.array(fold.in_one_call(evaluate, alike[span], self._describe))
                yield from valued(alike[span], means)

    def _of_single_rows(self, coalitions: list[Coalition], means: Array) -> list[Value]:
        rows = np.array([each.row for each in coalitions])
        losses = self._losses(self._fold.model.from_averages(means), rows).T
        if not self._is_only_split:
            return list(map(Value, losses))
        own_batch = np.eye(self._batches.max() + 1)[self._batches[rows], None]
        return list(map(Value, losses, losses[..., None] * own_batch))

    def _of_all_rows(self, coalitions: list[Coalition], means: Array) -> list[Value]:
        """Score mean predictions, which under the jackknife come for each half of the draws."""
        fold, as_output = self._fold, self._fold.model.from_averages
        output = as_output(means.mean(axis=1) if self._game.jackknife else means)
        halves = [as_output(means[:, half]) for half in range(2 * self._game.jackknife)]

        def debiased(score: Callable[[Output], Array]) -> Array:
            return 2 * score(output) - sum(map(score, halves)) / 2 if halves else score(output)

        values = list(map(Value, debiased(fold.scores).T))
        if not fold.setup.store_rows and not self._is_only_split:
            return values
        losses = debiased(self._row_losses)
        if fold.setup.store_rows:
            values = self._with_rows(values, output, losses)
        if self._is_only_split:
            sums = sums_by_batch(losses, fold.setup.measures, fold.truth, self._batches)
            values = [evolve(each, by_batch=own) for each, own in zip(values, sums, strict=True)]
            values = self._with_variants(values, coalitions, output)
        return values

    def _with_rows(self, values: list[Value], output: Output, losses: Array) -> list[Value]:
        """Add the rows' losses, and their predictions if some measure is no mean loss."""
        keeps = self._fold.needs_all_rows
        return [
            evolve(each, losses=losses[i], output=output.part(slice(i, i + 1)) if keeps else None)
            for i, each in enumerate(values)
        ]

    def _with_variants(
        self, values: list[Value], coalitions: list[Coalition], output: Output
    ) -> list[Value]:
        """Add `Value.shifted` to all, or else `Value.by_reference` to the empty coalition's."""
        fold, source, p = self._fold, self._game.source, len(self._game.players)
        if not isinstance(source, Table):
            moved = shifted(fold, fold.model.averageable(output), self._sampler.n_learned)
            return [evolve(each, shifted=own) for each, own in zip(values, moved, strict=True)]
        return [
            evolve(each, by_reference=by_reference(fold, source, p, self._absent, self._at_once))
            if len(coalition.absent) == p
            else each
            for each, coalition in zip(values, coalitions, strict=True)
        ]

    @cached_property
    def _batches(self) -> Array:
        return batches(self._fold.setup.task, self._fold.test_rows)

    def _row_losses(self, output: Output) -> Array:
        """Return `Value.losses` by coalition."""
        truth, measures = self._fold.truth, self._fold.setup.measures
        zeros = np.zeros((output.n_repeats, len(truth)))
        return np.stack([m.losses(truth, output) if m.is_mean_loss else zeros for m in measures], 1)

    def _describe(self, coalition: Coalition) -> str:
        return f"Marginalising {listing(self._names(coalition))}"

    def _absent(self, coalitions: list[Coalition]) -> Array:
        absent = np.zeros((len(coalitions), len(self._game.players) + 1), dtype=bool)
        for marks, coalition in zip(absent, coalitions, strict=True):
            marks[coalition.absent] = True
        return absent.take(self._owners, axis=1)

    def _marginal(self, coalitions: list[Coalition]) -> Array:
        """Return the mean predictions over the reference rows, by coalition, row and output."""
        reference = cast(Table, self._game.source)
        absent = self._absent(coalitions)
        if coalitions[0].row is None:
            means = self._fold.evaluator.marginalise(Coalitions(absent, reference))
        else:  # Equal coalitions go side by side, where they can share work.
            order = np.argsort([each.bits for each in coalitions], kind="stable")
            rows = np.array([coalitions[i].row for i in order])
            means = self._fold.evaluator.marginalise(Coalitions(absent[order], reference, rows))
            means = means[np.argsort(order)]
        self._advance(len(coalitions))
        return means

    def _conditional(self, coalitions: list[Coalition]) -> Array:
        """Return the mean predictions over the draws, by coalition, any half, row and output."""
        fold, n_samples = self._fold, self._game.n_samples
        absent, own = (
            [self._names(each) for each in coalitions],
            fold.model.averageable(fold.baseline)[0],
        )
        # Every coalition gets the same random numbers, so that most of their noise cancels.
        rngs = [fold.stream() for _ in coalitions]
        n_parts = 2 if self._game.jackknife else 1
        totals = np.zeros((len(coalitions), n_parts, *own.shape))
        for block in self._blocks:
            sampler, evaluator = self._sampler.for_block(block)
            for repeats in repeat_blocks(
                n_samples, len(block.rows) * max(fold.setup.task.n_features, fold.truth.width)
            ):
                for total, names, rng in zip(totals, absent, rngs, strict=True):
                    if names:
                        (output,) = evaluator.replace([sampler.draw(names, None, repeats, rng)])
                        predicted = fold.model.averageable(output)
                        for k, part in enumerate(total):
                            part[block.rows] += predicted[
                                (k - repeats.start) % n_parts :: n_parts
                            ].sum(0)
                    self._advance(len(repeats) * len(block.rows) / (n_samples * len(own)))
        totals /= n_samples / n_parts
        totals[[not names for names in absent]] = own
        return totals if self._game.jackknife else totals[:, 0]

    def _losses(self, output: Output, rows: Array) -> Array:
        """Return each row's loss by measure, weighted so that their mean estimates the score."""
        across = output.mapped(lambda values: values.swapaxes(0, 1))
        losses = []
        for measure in self._fold.setup.measures:
            truth = measure.view(self._fold.truth)
            scale = 1 if truth.weights is None else truth.weights[rows] / truth.weights.mean()
            losses.append(scale * measure.losses(truth.take(rows), across)[0])
        return np.array(losses)


@frozen(eq=False)
class Marginalise(Intervention[Value]):
    """One item per coalition; each iteration has its own list of them.

    Attributes
    ----------
    game : Game
        The players and the draws.
    coalitions : mapping of int to list of Coalition
        The distinct coalitions of each iteration.
    """

    game: Game
    coalitions: Mapping[int, list[Coalition]]

    @property
    def needs(self) -> Needs:
        """Those of the game."""
        return self.game.needs

    def __len__(self) -> int:
        return max(map(len, self.coalitions.values()))

    def run(self, fold: Fold, items: Sequence[int], advance: Advance) -> Iterator[Value]:
        """Return the values of some coalitions."""
        own = self.coalitions[fold.iteration]
        if wanted := [own[i] for i in items if i < len(own)]:
            yield from FoldGame(self.game, fold, advance).values(wanted)
