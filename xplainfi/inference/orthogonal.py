"""The orthogonal estimate of conditional importance, which an imperfect sampler barely biases.

Let d be a row's change in loss when its feature is drawn anew. The *control* c is the same change
for a target that is itself drawn, given only the other features. If the sampler is right, c has
the mean 0, so d - c estimates what d does. Under squared error,

    d - c = 2 (y - m) (f - h),

where f is the prediction, h its mean over the draws, and m a fitted mean of y given the others.
The bias of d is the error of h times the *model's* misfit. That of d - c is the product of the
errors of h and m, as in double machine learning (Chernozhukov et al. 2018).

If the model is the better judge of y, as it may be after training on far more rows, m would only
add noise. So the estimate is d - w c, with w = 1 unless h predicts y better than m does.
"""

from collections.abc import Sequence

import numpy as np

from xplainfi.base.types import Array
from xplainfi.engine.recorder import Batch, Recorder, Sizes, zeros


class Controls(Recorder):
    """Keeps each row's control.

    Attributes
    ----------
    mean : ndarray of shape (n_rows,)
        On average over the repeats.
    agreement, distance : float
        Σ (y - h) (m - h) and Σ (m - h)². Their ratio is the least-squares share of m in a blend.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.mean: Array | None = None
        self.agreement = self.distance = 0.0

    def add(self, batch: Batch) -> None:
        """Take in a batch."""
        if (plausible := batch.plausible) is None:
            return
        if self.mean is None:
            self.mean = zeros(self.sizes.n_rows, self.sizes.saves_memory)
        after, before = (
            plausible.losses(batch.measure, batch.truth, output)
            for output in (batch.output, batch.block.baseline)
        )
        change = sum(
            w * (a - b).sum(axis=0)
            for w, a, b in zip(plausible.weights, after, before, strict=True)
        )
        self.mean[batch.block.rows] += change / self.sizes.n_repeats
        agreement, distance = plausible.compare(batch.truth, batch.output)
        self.agreement, self.distance = self.agreement + agreement, self.distance + distance


def control_weight(by_iteration: Sequence[Controls]) -> float:
    """Return w. The share of m is below a half just when h has the smaller squared error."""
    distance = sum(each.distance for each in by_iteration)
    share = sum(each.agreement for each in by_iteration) / distance if distance > 0 else 1.0
    return min(max(2 * share, 0.0), 1.0)


def cross_validation_factor(n_coefficients: Array) -> Array:
    """Return by how much the variance grows if each fold trains the models of the others.

    A model that fits the noise of one fold gains on another just when that one's model gains on
    the first, so the folds' errors agree. That matters more the more the model can fit for a
    feature. With k coefficients, t is about (χ²_k - k) / χ_k. For k = 1 its upper tail is lighter
    than the normal one, and as k grows its variance tends to 2. Forests and boosting, which count
    as k = ∞, behave like k = 10 to 20 in simulations, for which the factor 1.5 gives the tail.
    """
    return np.asarray(1.5 - 1 / (1 + np.maximum(n_coefficients, 1)))
