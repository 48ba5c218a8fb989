"""The base of the samplers that ignore a row's other features."""

from typing import Any

import pandas as pd

from xplainfi.base.frames import read_frame
from xplainfi.base.types import Names, RandomState
from xplainfi.samplers.sampler import FeatureSampler


class MarginalSampler(FeatureSampler):
    """A sampler whose draws do not depend on a row's other features. See `FeatureSampler`.

    Examples
    --------
    >>> import numpy as np
    >>> from xplainfi import Draws, MarginalSampler, tsk
    >>> class Reverse(MarginalSampler):
    ...     def _draw(self, request):
    ...         index = np.tile(np.arange(len(request.table))[::-1], (request.n_repeats, 1))
    ...         return Draws({name: request.table[name] for name in request.features}, index)
    >>> Reverse(tsk("mtcars")).sample("cyl", row_ids=[0, 2])["cyl"].tolist()
    [4.0, 6.0]
    """

    def sample(
        self,
        feature: Names,
        row_ids: Any = None,
        samples_per_row: int = 1,
        *,
        random_state: RandomState = None,
    ) -> pd.DataFrame:
        """Return rows of the task with some features drawn anew.

        Parameters
        ----------
        feature : column label or list of them
            The features to draw, jointly.
        row_ids : list of int, optional
            The rows; by default all.
        samples_per_row : int
            The result holds all rows once per draw, one block after the other.
        random_state : int, optional
            Fixes the draws.
        """
        return self._sample(feature, *self._task_rows(row_ids), None, samples_per_row, random_state)

    def sample_newdata(
        self,
        feature: Names,
        newdata: Any,
        samples_per_row: int = 1,
        *,
        random_state: RandomState = None,
    ) -> pd.DataFrame:
        """Return the rows of `newdata` with some features drawn anew; see `sample`."""
        data, _ = read_frame(newdata, "newdata")
        return self._sample(feature, data, None, None, samples_per_row, random_state)
