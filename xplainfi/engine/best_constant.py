"""The prediction without features: for each measure, the constant that it scores best."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from xplainfi.base.errors import InputError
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
    # With an offset, the predictions are no constant.
    if "response" not in output or np.ptp(usual := output["response"], axis=1).any():
        return output
    first, columns = usual[0, 0], training.columns()
    for measure in measures:
        by_column = len(columns) == 1 or (columns and "multioutput" not in measure.properties)
        if measure.predict_type == "response" and by_column:
            pairs = zip(columns, np.ravel(first), strict=True)
            best = np.reshape([_best(measure, *pair) for pair in pairs], np.shape(first))
            if (best != first).any():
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


def featureless_score(measure: Measure, truth: Truth) -> float:
    """Return the score of the best constant for some targets; NaN if a measure has none."""
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        if (output := truth.featureless()) is not None:
            return float(measure.scores(truth, with_best_constants(output, [measure], truth))[0])
    return np.nan
