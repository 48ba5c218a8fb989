"""The intervention "refit": the learner is trained anew on a subset of the columns."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from xplainfi.base.errors import listing
from xplainfi.base.types import Name
from xplainfi.core.truth import Output
from xplainfi.engine.fold import Fold
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.least_squares import LeastSquares
from xplainfi.engine.needs import Needs
from xplainfi.engine.recording import Record, start_recordings


@frozen(eq=False)
class Refit(Intervention[Record]):
    """One item per subset of the features.

    Attributes
    ----------
    subsets : list of list of column labels
        The features of each model.
    n_repeats : int
        The number of fits per subset, each with another seed.
    baseline_features : list of column labels or None
        The features of the model that they are compared with; None for all.
    like_for_like : bool
        As in `Needs`.
    """

    subsets: list[list[Name]]
    n_repeats: int
    baseline_features: list[Name] | None = None
    like_for_like: bool = True

    @property
    def needs(self) -> Needs:
        """Only the baseline's model."""
        return Needs(features=self.baseline_features, like_for_like=self.like_for_like)

    def __len__(self) -> int:
        return len(self.subsets)

    def run(self, fold: Fold, items: Sequence[int], advance: Advance) -> Iterator[Record]:
        """Score a model for each of some subsets."""
        block, baseline = fold.all_rows, fold.model.completion(fold.baseline)
        measured = {"response", *(measure.predict_type for measure in fold.setup.measures)}
        # The featureless learner may give more kinds of output than the refitted models do.
        kinds = [kind for kind in baseline.kinds if fold.features or kind in measured]
        like = Output(**{kind: baseline[kind] for kind in kinds})
        recordings = start_recordings(fold, [block], len(items), self.n_repeats, like)
        closed_form = LeastSquares.of(fold) if len(self) > 2 else None
        for i, recording in zip(items, recordings, strict=True):
            outputs = []
            for repeat in range(self.n_repeats):
                is_baseline = self.subsets[i] == fold.features and not repeat
                outputs.append(
                    baseline if is_baseline else _refit(fold, self.subsets[i], repeat, closed_form)
                )
                advance(1 / self.n_repeats)
            if self.subsets[i]:
                for repeat, output in enumerate(outputs):
                    recording.add(output, range(repeat, repeat + 1), block)
                yield recording.finish()
            else:  # Its output has the measures' own constants too, so it needs its own store.
                yield Record.of(fold, Output.join(outputs))


def _refit(fold: Fold, subset: list[Name], repeat: int, closed_form: LeastSquares | None) -> Output:
    """Return the predictions of a model that is trained on some features."""
    kept = set(subset)
    left_out = [name for name in fold.setup.task.feature_names if name not in kept]
    if subset and closed_form and (found := closed_form.without(left_out)):
        return found
    shorter = 0 < len(subset) < len(left_out)
    what = f"on {listing(subset)}" if shorter else f"without {listing(left_out)}"
    with fold.explaining(f"Refitting {what}"):
        output = fold.predict_with(fold.train(subset, repeat))
    return output if subset else fold.best_constants(output)
