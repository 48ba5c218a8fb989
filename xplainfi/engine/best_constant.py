"""The prediction without features: for each measure, the constant that it scores best."""

from collections.abc import Sequence

import numpy as np

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Output, Truth

_CANDIDATES = 17


def with_best_constants(output: Output, measures: Sequence[Measure], training: Truth) -> Output:
    """Add to a featureless learner's output each measure's own, where a constant scores better.

    The mean is best for squared error, and the class shares for a proper score. A pinball loss
    wants a quantile instead, and an F-score the positive class. They are found by trying the
    training targets.
    """
    own: dict[str, Array] = {}
    for measure in measures:
        if (
            measure.predict_type == "response"
            and "response" in output
            and training.values.ndim == 1
        ):
            usual = output["response"]
            if (best := _best(measure, training, usual[0, 0])) != usual[0, 0]:
                own[measure.own_kind] = np.full_like(usual, best)
    return output | Output(**own)


def _best(measure: Measure, training: Truth, usual: float) -> float:
    def losses(constants: Array) -> Array:
        tried = (np.full((1, len(training)), each) for each in constants)
        scores = np.concatenate([measure.scores(training, Output(each)) for each in tried])
        return np.where(np.isnan(scores), np.inf, scores if measure.minimize else -scores)

    values = np.unique(training.values)
    # A loss of numbers has one valley, so the search can narrow to the best one's neighbours.
    while not training.n_classes and len(values) > _CANDIDATES:
        at = np.linspace(0, len(values) - 1, _CANDIDATES).astype(int)
        best = int(losses(values[at]).argmin())
        values = values[at[max(best - 1, 0)] : at[min(best + 1, _CANDIDATES - 1)] + 1]
    constants = np.append(usual, values)
    found = losses(constants)
    gains = found[0] > found.min() and not np.isclose(found[0], found.min(), 1e-9, 0)
    return constants[found.argmin() if gains else 0].item()  # type: ignore[no-any-return]
