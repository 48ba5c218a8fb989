"""The intervention "refit": the learner is trained anew on a subset of the columns."""

from collections.abc import Sequence

from attrs import frozen

from xplainfi.base.errors import listing
from xplainfi.base.types import Name
from xplainfi.core.truth import Output
from xplainfi.engine.blocks import RowBlock
from xplainfi.engine.fold import Fold
from xplainfi.engine.run import Advance
from xplainfi.engine.tally import Outcome, new_tallies


@frozen(eq=False)
class Refit:
    """One request per subset of the features.

    Attributes
    ----------
    subsets : list of list of column labels
        The features of each model.
    n_repeats : int
        The number of fits per subset, each with another seed.
    """

    subsets: list[list[Name]]
    n_repeats: int

    def __len__(self) -> int:
        return len(self.subsets)

    def run(self, fold: Fold, requests: Sequence[int], advance: Advance) -> list[Outcome]:
        """Score a model for each requested subset."""
        block = RowBlock(fold)
        tallies = new_tallies(fold, [block], len(requests), self.n_repeats)
        for i, tally in zip(requests, tallies, strict=True):
            for repeat in range(self.n_repeats):
                tally.add(_predict(fold, self.subsets[i], repeat), range(repeat, repeat + 1), block)
                advance(1 / self.n_repeats)
        return [tally.outcome() for tally in tallies]


def _predict(fold: Fold, subset: list[Name], repeat: int) -> Output:
    """Return the predictions of a model that is trained on some features."""
    if subset == fold.setup.features and not repeat:
        return fold.baseline
    kept = set(subset)
    left_out = [name for name in fold.setup.task.feature_names if name not in kept]
    shorter = 0 < len(subset) < len(left_out)
    what = f"on {listing(subset)}" if shorter else f"without {listing(left_out)}"
    with fold.blame(f"Refitting {what}"):
        return fold.predict_with(fold.train(subset, repeat))
