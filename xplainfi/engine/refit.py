"""The intervention "refit": the learner is trained anew on a subset of the columns."""

from collections.abc import Sequence

from attrs import frozen

from xplainfi.base.errors import listing
from xplainfi.base.types import Name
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
        outcomes = []
        for i, tally in zip(
            requests, new_tallies(fold, len(requests), self.n_repeats), strict=True
        ):
            subset, kept = self.subsets[i], set(self.subsets[i])
            left_out = [name for name in fold.setup.task.feature_names if name not in kept]
            what = (
                f"on {listing(subset)}"
                if 0 < len(kept) < len(left_out)
                else f"without {listing(left_out)}"
            )
            for repeat in range(self.n_repeats):
                with fold.blame(f"Refitting {what}"):
                    known = subset == fold.setup.features and not repeat
                    output = (
                        fold.baseline
                        if known
                        else fold.black_box(fold.train(subset, repeat)).baseline
                    )
                tally.add(output, range(repeat, repeat + 1))
                advance(1 / self.n_repeats)
            outcomes.append(tally.outcome())
        return outcomes
