"""Uncertainty from the spread over resampling iterations. NaN marks an iteration to leave out."""

import numpy as np
import pandas as pd

from xplainfi.base.types import Array
from xplainfi.inference.estimates import Estimates, Question, student


def corrected_t(values: Array, test_to_train: float, question: Question) -> Estimates:
    """Test the mean over iterations, with the variance correction of Nadeau and Bengio (2003).

    Parameters
    ----------
    values : ndarray of shape (n_features, n_iterations)
        The importances.
    test_to_train : float
        The ratio of test to training rows; 0 treats the iterations as independent.
    question : Question
        The hypotheses and the level.
    """
    table = pd.DataFrame(values.T)
    count = table.count().to_numpy()
    se = np.sqrt(table.var().to_numpy() * (1 / np.maximum(count, 1) + test_to_train))
    return student(table.mean().to_numpy(), se, count - 1, question)


def quantiles(values: Array, question: Question) -> Estimates:
    """Return empirical quantiles over iterations as the bounds, without a test."""
    table = pd.DataFrame(values.T)
    lower, upper = table.quantile([question.tail, 1 - question.tail]).to_numpy()
    nothing = np.full(len(values), np.nan)
    return Estimates.checked(
        question, table.mean().to_numpy(), nothing, nothing, nothing, lower, upper
    )
