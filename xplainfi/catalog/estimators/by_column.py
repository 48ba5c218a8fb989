"""Several targets or quantiles, with a model for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.types import Array


class ByColumn:
    """Puts the predictions of its `estimators` side by side."""

    def __init__(self, estimators: Sequence[Any]) -> None:
        self.estimators = list(estimators)

    def predict(self, X: pd.DataFrame) -> Array:
        """Return a column per estimator."""
        return np.column_stack([estimator.predict(X) for estimator in self.estimators])
