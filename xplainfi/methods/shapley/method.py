"""What SAGE and SPVIM share: players, limits, and the tables of Shapley values."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError, listing
from xplainfi.base.types import Array, Name
from xplainfi.core.measure import Measure
from xplainfi.engine.marginalise import Coalition
from xplainfi.methods.method import FeatureImportanceMethod, warn_undefined
from xplainfi.methods.shapley.estimator import ValueFunction

#: No `max_features` allows the exact estimator more players than this.
MOST_EXACT = 20


def _look_up(
    known: Mapping[Coalition, Array], signs: Array | float, coalitions: list[Coalition]
) -> Array:
    return np.asarray(signs * np.array([known[coalition] for coalition in coalitions]))


def gains(known: Mapping[Coalition, Array], measures: list[Measure]) -> ValueFunction:
    """Return the value function in which larger is better, from known scores by measure."""
    signs = np.array([-1.0 if measure.minimize else 1.0 for measure in measures])
    return partial(_look_up, known, signs)


class ShapleyMethod(FeatureImportanceMethod):
    """A method whose importances share out the gain of the full coalition over the empty one."""

    #: By player, iteration and measure; and the two coalitions' scores by iteration and measure.
    _shapley: Array
    _ends: Array

    def _players(self) -> list[list[Name]]:
        players = list(self._units.values())
        counts = Counter(name for player in players for name in player)
        if shared := [name for name, count in counts.items() if count > 1]:
            raise InputError(
                f"Shapley values need groups that do not overlap, but {listing(shared)} is in "
                "several. Put each feature in one group."
            )
        return players

    def _check_exact(self, max_features: int) -> None:
        if (count := len(self._units)) > min(max_features, MOST_EXACT):
            raise InputError(
                f'estimator="exact" would evaluate 2^{count} coalitions; the limit is '
                f"`max_features`={max_features}, which can be at most {MOST_EXACT}. Use "
                'estimator="permutation", or fewer `features` or `groups`.'
            )

    def _relation(self, relation: str | None) -> str:
        if super()._relation(relation) == "ratio":
            raise InputError('Shapley values are differences; leave out relation="ratio".')
        return "difference"

    def _by_iteration(self, relation: str, measure: int) -> Array:
        values = self._shapley[..., measure]
        warn_undefined(values, self._result().setup.measures[measure])
        return values

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return `iter_rsmp`, `feature` and `importance`; the arguments are as in `importance`."""
        number = self._measure_number(measure)
        values = self._by_iteration(self._relation(relation), number).T
        iterations = np.repeat(range(len(values)), values.shape[1])
        features = self._assessed * len(values)
        return pd.DataFrame(
            {"iter_rsmp": iterations, "feature": features, "importance": values.ravel()}
        )

    def coalition_scores(self, *, measure: Measure | str | None = None) -> pd.DataFrame:
        """Return each iteration's score of the `empty` and the `full` coalition.

        An iteration's importances add up to the gap between the two.
        """
        number = self._measure_number(measure)
        empty, full = self._ends[..., number].T
        return pd.DataFrame({"iter_rsmp": range(len(empty)), "empty": empty, "full": full})
