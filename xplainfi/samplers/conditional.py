"""The base of the samplers that condition on other columns."""

from typing import Any, Self

import pandas as pd

from xplainfi.base.checks import check_names
from xplainfi.base.errors import InputError, listing, warn
from xplainfi.base.frames import read_frame
from xplainfi.base.text import count_unique_cells
from xplainfi.base.types import Name, Names, RandomState
from xplainfi.core.task import Task
from xplainfi.samplers.sampler import FeatureSampler

#: A column cannot be conditioned on if this share, and number, of its values occur only once.
_UNIQUE_SHARE, _FEWEST_UNIQUE = 0.2, 20


def check_conditioning_set(task: Task, names: Names) -> list[Name]:
    """Return a conditioning set in the order of a task's columns, having checked it."""
    names = task.with_channels_spelled(names)
    chosen = set(check_names("conditioning_set", names, task.backend.position, "column"))
    if chosen & set(task.target_names):
        raise InputError("`conditioning_set` must not hold the target; leave it out.")
    return [name for name in task.backend.position if name in chosen]


class ConditionalSampler(FeatureSampler):
    """A sampler that draws features given the values of other columns. See `FeatureSampler`.

    Parameters
    ----------
    task : Task
        The data to learn from.
    conditioning_set : list of column labels, optional
        What to condition on when a call does not say; by default all other features. It may name
        columns of the task that are not features. ``[]`` conditions on nothing.

    Examples
    --------
    >>> from xplainfi import ConditionalSampler, Draws, tsk
    >>> class Keep(ConditionalSampler):
    ...     def _draw(self, request):
    ...         return Draws.unchanged(request.table, request.features, request.n_repeats)
    >>> Keep(tsk("mtcars")).sample("cyl", row_ids=[0, 2], conditioning_set="wt")["cyl"].tolist()
    [6.0, 4.0]
    """

    def __init__(
        self,
        task: Task,
        conditioning_set: Names | None = None,
        *,
        random_state: RandomState = None,
        **values: Any,
    ) -> None:
        super().__init__(task, random_state=random_state, **values)
        self.conditioning_set = (
            None if conditioning_set is None else self._given([], conditioning_set)
        )

    def check_types(self, task: Task, names: list[Name]) -> None:
        """Raise an error unless the sampler can handle some columns."""
        task.backend.refuse_numbers_as_text(names)
        super().check_types(task, names)

    def check_given(self, task: Task, names: list[Name]) -> None:
        """Warn of the columns, among those to condition on, whose values are mostly new."""
        least = max(_FEWEST_UNIQUE, _UNIQUE_SHARE * task.nrow)
        levelled = (n for n in names if task.backend.type_of(n) in ("character", "factor"))
        counts = {n: count_unique_cells(task.backend[n].take(task.row_ids)) for n in levelled}
        if shares := {n: count / task.nrow for n, count in counts.items() if count >= least}:
            warn(
                f"The sampler cannot condition on {listing(shares)}: up to "
                f"{max(shares.values()):.0%} of the rows have a value that no other has, as with "
                "ids and free text. A feature that such a column gives away still looks important. "
                "Leave the column out, or replace it by what it says, such as the title in a name."
            )

    def _given(self, features: list[Name], conditioning_set: Names | None) -> list[Name]:
        chosen = self.conditioning_set if conditioning_set is None else conditioning_set
        if chosen is None:
            return [name for name in self.task.feature_names if name not in features]
        given = check_conditioning_set(self.task, chosen)
        self.check_types(self.task, given)
        return given

    def sample(
        self,
        feature: Names,
        row_ids: Any = None,
        conditioning_set: Names | None = None,
        samples_per_row: int = 1,
        *,
        random_state: RandomState = None,
        **values: Any,
    ) -> pd.DataFrame:
        """Return rows of the task with some features drawn anew.

        Parameters
        ----------
        feature : column label or list of them
            The features to draw, jointly. One that is conditioned on keeps its values.
        row_ids : list of int, optional
            The rows; by default all.
        conditioning_set : list of column labels, optional
            By default the sampler's own, or else all other features.
        samples_per_row : int
            The result holds all rows once per draw, one block after the other.
        random_state : int, optional
            Fixes the draws.
        **values
            Parameters of the sampler for this call, such as `k` or `round`.
        """
        arguments = conditioning_set, samples_per_row, random_state
        data, rows = self._task_rows(row_ids)
        return self._with(values)._sample(feature, data, rows, *arguments)

    def sample_newdata(
        self,
        feature: Names,
        newdata: Any,
        conditioning_set: Names | None = None,
        samples_per_row: int = 1,
        *,
        random_state: RandomState = None,
        **values: Any,
    ) -> pd.DataFrame:
        """Return the rows of `newdata` with some features drawn anew; see `sample`."""
        arguments = conditioning_set, samples_per_row, random_state
        data, _ = read_frame(newdata, "newdata")
        return self._with(values)._sample(feature, data, None, *arguments)

    def _with(self, values: dict[str, Any]) -> Self:
        given = {name: value for name, value in values.items() if value is not None}
        if not given:
            return self
        twin = self.clone()
        twin._rng = self._rng
        twin.param_set.set_values(**given)
        return twin
