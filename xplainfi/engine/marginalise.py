"""The intervention "marginalise": predictions are averaged over draws of the absent columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby, product
from typing import Any, cast

import numpy as np
from attrs import evolve, frozen

from xplainfi.base.errors import listing
from xplainfi.base.table import Table
from xplainfi.base.threads import spans
from xplainfi.base.types import Array, Name
from xplainfi.core.truth import Output
from xplainfi.engine.blocks import repeat_blocks
from xplainfi.engine.coalition import Coalition
from xplainfi.engine.coalition_value import Value, batches, n_probed, sums_by_batch
from xplainfi.engine.evaluators.coalitions import Coalitions
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.needs import Needs
from xplainfi.samplers.sampler import FeatureSampler

#: How many coalitions go together. Conditional ones share the drawing of their random numbers.
_MARGINAL_AT_ONCE, _CONDITIONAL_AT_ONCE, _SINGLE_AT_ONCE = 128, 32, 1024
#: Draws of many columns at once stay in the cache for about this many rows.
_CONDITIONAL_ROWS = 2048
_MOST_CELLS = 2**23
#: The reference rows are cut into so many parts, to see what their choice adds to the variance.
_PARTS = 4
_SHIFTS = 8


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
    def needs(self) -> Needs:
        """What an intervention that evaluates the game needs."""
        marginal = isinstance(self.source, Table)
        return Needs(self.n_coalitions * self.n_samples, averages_draws=True, marginalises=marginal)

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(player) for player in self.players])

    def model_rows(self, coalition: Coalition, n_test_rows: int, n_features: int) -> int:
        """Return how many rows the model would have to predict for a coalition."""
        n_absent = self._sizes[coalition.absent].sum()
        one_row_for_all = n_absent == n_features and isinstance(self.source, Table)
        if coalition.row is not None or one_row_for_all:
            return self.n_samples
        return n_test_rows * self.n_samples if n_absent else n_test_rows


class FoldGame:
    """Evaluates coalitions on one iteration's test rows, and reports how many are done."""

    def __init__(self, game: Game, fold: Fold, advance: Advance) -> None:
        self._game, self._fold, self._advance = game, fold, advance
        player_of = {name: i for i, player in enumerate(game.players) for name in player}
        #: The player of each of the model's features; one more stands for none.
        self._owners = [player_of.get(name, len(game.players)) for name in fold.model.features]
        if not isinstance(game.source, Table):
            self._sampler = FoldSampler(game.source, fold, game.refit_sampler, common_numbers=True)
            self._blocks = fold.row_blocks(_CONDITIONAL_ROWS)

    def _names(self, coalition: Coalition) -> list[Name]:
        return [name for player in coalition.absent for name in self._game.players[player]]

    def values(self, coalitions: Sequence[Coalition]) -> Iterator[Value]:
        """Yield the coalitions' values as they are done. That of a single row is its loss."""
        fold, marginal = self._fold, isinstance(self._game.source, Table)
        evaluate = self._marginal if marginal else self._conditional
        most = _MARGINAL_AT_ONCE if marginal else _CONDITIONAL_AT_ONCE
        cells = len(fold.table) * fold.truth.width
        for single, run in groupby(coalitions, lambda each: each.row is not None):
            alike, step = list(run), min(max(1, _MOST_CELLS // cells), most)
            for span in spans(len(alike), _SINGLE_AT_ONCE if single else step):
                means = np.array(fold.in_one_call(evaluate, alike[span], self._describe))
                yield from self._valued(alike[span], means)

    def _valued(self, coalitions: list[Coalition], means: Array) -> list[Value]:
        """Score mean predictions, which under the jackknife come for each half of the draws."""
        fold, rows, as_output = self._fold, _single_rows(coalitions), self._fold.model.from_averages
        output = as_output(means.mean(axis=1) if self._game.jackknife else means)
        halves = [as_output(means[:, half]) for half in range(2 * self._game.jackknife)]

        def debiased(score: Callable[[Output], Array]) -> Array:
            return 2 * score(output) - sum(map(score, halves)) / 2 if halves else score(output)

        scores = debiased(fold.scores).T if rows is None else self._losses(output, rows).T
        nothing, alone = [None] * len(scores), len(fold.setup.resampling) == 1
        stores, marginal = (
            fold.setup.store_rows and rows is None,
            isinstance(self._game.source, Table),
        )
        losses = debiased(self._row_losses) if rows is None and (alone or stores) else None
        by_batch: Any = nothing
        if alone and losses is not None:
            by_batch = sums_by_batch(losses, fold.setup.measures, fold.truth, self._batches)
        elif alone:
            by_batch = (
                scores[..., None] * np.eye(self._batches.max() + 1)[self._batches[rows], None]
            )
        shifted = (
            self._shifted(fold.model.averageable(output)) if alone and not marginal else nothing
        )
        outputs = [
            output.part(slice(i, i + 1))
            for i in range(len(scores) * (stores and fold.needs_all_rows))
        ]
        kept: Any = losses if stores else nothing
        values = list(map(Value, scores, by_batch, shifted, outputs or nothing, nothing, kept))
        for i, each in enumerate(coalitions if alone and marginal and rows is None else ()):
            if len(each.absent) == len(self._game.players):
                values[i] = evolve(values[i], by_reference=self._by_reference())
        return values

    @cached_property
    def _batches(self) -> Array:
        return batches(self._fold.setup.task, self._fold.test_rows)

    def _row_losses(self, output: Output) -> Array:
        """Return `Value.losses` by coalition."""
        truth, measures = self._fold.truth, self._fold.setup.measures
        zeros = np.zeros((output.n_repeats, len(truth)))
        return np.stack([m.losses(truth, output) if m.is_mean_loss else zeros for m in measures], 1)

    def _by_reference(self) -> Array | None:
        """Return `Value.by_reference`, from one ordering of the players and its reverse."""
        fold, reference, p = self._fold, cast(Table, self._game.source), len(self._game.players)
        if len(reference) < 2 * _PARTS:
            return None
        rng, n = fold.stream("probe"), len(fold.table)
        rows, order = np.sort(rng.permutation(n)[: n_probed(n)]), rng.permutation(p)
        evaluator, truth = fold.evaluator.part(rows), fold.truth.take(rows)
        chains = [
            Coalition.without(each[k:]) for each in (order, order[::-1]) for k in range(p + 1)
        ]
        parts = [reference.take(np.arange(k, len(reference), _PARTS)) for k in range(_PARTS)]
        step, scores = min(max(1, _MOST_CELLS // len(rows) // truth.width), _MARGINAL_AT_ONCE), []
        for part, start in product(parts, range(0, len(chains), step)):
            some = Coalitions(self._absent(chains[start : start + step]), part)
            output = fold.model.from_averages(evaluator.marginalise(some))
            scores.append([measure.scores(truth, output) for measure in fold.setup.measures])
        gains = np.diff(np.hstack(scores).reshape(-1, _PARTS, 2, p + 1))
        return np.asarray((gains[:, :, 0] + gains[:, :, 1, ::-1])[..., np.argsort(order)] / 2)

    def _shifted(self, means: Array) -> Array:
        """Return `Value.shifted` by coalition.

        A sampler that has learned from k rows misses a mean prediction by about the draws' spread
        over √k. Such errors are made up from the rows' own deviations, with random signs.
        """
        fold, n = self._fold, means.shape[1]
        own = fold.model.averageable(fold.baseline)
        deviations = own - means
        deviations -= deviations.mean(axis=1, keepdims=True)
        signs = fold.stream("shifts").choice([-1.0, 1.0], (_SHIFTS, n))
        errors = signs @ deviations / np.sqrt(n * self._sampler.n_learned)
        low, high = np.minimum(own.min(), means.min()), np.maximum(own.max(), means.max())
        moved = ((means + errors[:, k, None]).clip(low, high) for k in range(_SHIFTS))
        return np.transpose([fold.scores(fold.model.from_averages(each)) for each in moved])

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
        absent, rows = self._absent(coalitions), _single_rows(coalitions)
        if rows is None:
            means = self._fold.evaluator.marginalise(Coalitions(absent, reference))
        else:  # Equal coalitions go side by side, where they can share work.
            order = np.argsort([each.bits for each in coalitions], kind="stable")
            means = self._fold.evaluator.marginalise(
                Coalitions(absent[order], reference, rows[order])
            )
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


def _single_rows(coalitions: list[Coalition]) -> Array | None:
    """Return the test row of each coalition, if they are for single rows."""
    return None if coalitions[0].row is None else np.array([each.row for each in coalitions])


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
