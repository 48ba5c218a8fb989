"""Copying values from reference rows."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from xplainfi.base.params import Param, integer
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import RandomState
from xplainfi.core.task import Task
from xplainfi.samplers.donors import copy_from_cells
from xplainfi.samplers.marginal import MarginalSampler
from xplainfi.samplers.request import Request


class MarginalReferenceSampler(MarginalSampler):
    """Copies features, jointly, from reference rows that are drawn with replacement.

    Unlike a permutation, this works for test sets of one row.

    Parameters
    ----------
    task : Task
        The source of the reference rows.
    n_samples : int, optional
        The size of a fixed random subset to use as the reference; by default all rows.
    random_state : int, optional
        Seeds the subset and the sequence of draws.

    Examples
    --------
    >>> from xplainfi import MarginalReferenceSampler, tsk
    >>> sampler = MarginalReferenceSampler(tsk("penguins"), n_samples=50)
    >>> sampler.reference_data.shape
    (50, 7)
    """

    label = "Draws from reference rows"
    params: ClassVar[Mapping[str, Param]] = {"n_samples": integer(None)}

    def __init__(
        self, task: Task, n_samples: int | None = None, *, random_state: RandomState = None
    ) -> None:
        super().__init__(task, random_state=random_state, n_samples=n_samples)

    def _choose(self) -> Table:
        size = min(self.param_set["n_samples"] or len(self.rows), len(self.rows))
        return self.training.take(np.sort(self.fit_stream().permutation(len(self.rows))[:size]))

    @property
    def reference_data(self) -> pd.DataFrame:
        """The features of the reference rows, indexed by row id."""
        return self.learned("reference", self._choose).frame[self.task.feature_names]

    def _draw(self, request: Request) -> Draws:
        return copy_from_cells(request, self.learned("reference", self._choose))
