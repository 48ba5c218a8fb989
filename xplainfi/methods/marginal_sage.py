"""SAGE with absent features taken from reference rows."""

from math import ceil
from typing import Self

import numpy as np
import pandas as pd

from xplainfi.base.seeds import stream
from xplainfi.base.table import Table
from xplainfi.core.task import Task
from xplainfi.engine.fold import Setup
from xplainfi.engine.marginalise import Game
from xplainfi.methods.sage import SAGE


class MarginalSAGE(SAGE):
    """SAGE in which absent features come, together, from reference rows.

    It shares out what the *model* gets from each feature: one that the model does not use gets 0.
    The `n_samples` reference rows are drawn from the whole task without replacement; with at least
    as many samples as rows, each row is used once. See `SAGE` for the parameters.

    Examples
    --------
    >>> from xplainfi import MarginalSAGE, sim_dgp_independent
    >>> task = sim_dgp_independent(5000, random_state=1)
    >>> sage = MarginalSAGE(task, "regr.lm", estimator="exact", random_state=1).compute()
    >>> sage.importance().round(0).query("importance > 0")
          feature  importance
    0  important1         4.0
    1  important2         1.0
    """

    _label = "Marginal SAGE"

    def _game(self, setup: Setup, n_samples: int, n_coalitions: float) -> Game:
        reference = _reference_rows(setup.task, setup.seed, n_samples)
        return Game(self._players(), len(reference), reference, n_coalitions)

    def _for_half(self) -> Self:
        """Return a copy with half of the reference rows, which are a sample as the others are."""
        twin = self.clone()
        twin.param_set.set_values(n_samples=ceil(self.param_set["n_samples"] / 2))
        return twin

    @property
    def reference_data(self) -> pd.DataFrame:
        """The reference rows of the result, indexed by row id."""
        result = self.result
        return _reference_rows(self.resample_result.task, result.seed, result.n_samples).frame


def _reference_rows(task: Task, seed: int, n_samples: int) -> Table:
    rows = np.sort(stream(seed, "reference").permutation(task.row_ids)[:n_samples])
    return task.table(rows, task.feature_names)
