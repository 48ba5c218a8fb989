"""What SAGE and SPVIM share: their players, their limits, and their tables."""

from collections import Counter
from typing import cast

import pandas as pd

from xplainfi.base.errors import InputError, listing
from xplainfi.base.types import Name
from xplainfi.core.measure import Measure
from xplainfi.methods.method import FeatureImportanceMethod
from xplainfi.results.shapley import ShapleyResult

#: No `max_features` allows the exact estimator more players than this.
MOST_EXACT = 20
#: The most coalitions that are planned, over all iterations.
_MOST_COALITIONS = 2_000_000


class ShapleyMethod(FeatureImportanceMethod):
    """A method whose importances share out the gain of the full coalition over the empty one.

    An estimator makes a `Plan`, an intervention scores its coalitions, and the plan solves.
    """

    def _players(self) -> list[list[Name]]:
        players = list(self.feature_sets.values())
        counts = Counter(name for player in players for name in player)
        if shared := [name for name, count in counts.items() if count > 1]:
            raise InputError(
                f"Shapley values need groups that do not overlap, but {listing(shared)} is in "
                "several. Put each feature in one group."
            )
        return players

    def _check_exact(self, max_features: int) -> None:
        if (count := len(self.feature_sets)) > min(max_features, MOST_EXACT):
            raise InputError(
                f'estimator="exact" would evaluate 2^{count} coalitions; the limit is '
                f"`max_features`={max_features}, which can be at most {MOST_EXACT}. Use "
                'estimator="permutation", or fewer `features` or `groups`.'
            )

    def _check_budget(self, argument: str, budget: int, coalitions_each: int) -> None:
        if (count := budget * coalitions_each * len(self.resampling)) > _MOST_COALITIONS:
            raise InputError(
                f"`{argument}`={budget:,} asks for {count:,} coalitions in all; the limit is "
                f"{_MOST_COALITIONS:,}. Lower it, or use `groups`. In SAGE, early_stopping=True "
                "takes any budget, and stops once the values have converged."
            )

    @property
    def result(self) -> ShapleyResult:
        """The result of the last `compute`."""
        return cast(ShapleyResult, super().result)

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return `iter_rsmp`, `feature` and `importance`; the arguments are as in `importance`."""
        return self.result.scores(relation, measure=measure)

    def coalition_scores(self, *, measure: Measure | str | None = None) -> pd.DataFrame:
        """Return each iteration's score of the `empty` and the `full` coalition.

        An iteration's importances add up to the gap between the two.
        """
        return self.result.coalition_scores(measure=measure)
