"""SAGE with absent features taken from reference rows."""

from typing import cast

import numpy as np
import pandas as pd

from xplainfi.base.seeds import stream
from xplainfi.base.table import Table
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

    def _game(self, setup: Setup, n_samples: int) -> Game:
        rows = np.sort(stream(setup.seed, "reference").permutation(setup.task.row_ids)[:n_samples])
        return Game(self._players(), len(rows), setup.task.table(rows, setup.columns))

    @property
    def reference_data(self) -> pd.DataFrame:
        """The reference rows of the result, indexed by row id."""
        self._result()
        return cast(Table, self._solver.game.source).frame.copy()
