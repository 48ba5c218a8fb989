"""A measure that stands for several: one per target, per quantile or per time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from xplainfi.base.errors import InputError
from xplainfi.core.measure import Measure, Part
from xplainfi.core.truth import Truth


@frozen(eq=False)
class Parts:
    """A measure to be taken per target or, with `times`, at each of these."""

    measure: Measure
    times: Sequence[float] | None = None

    @property
    def id(self) -> str:
        """The name under which a method's tables have all parts."""
        return f"{self.measure.title} per {'target' if self.times is None else 'time'}"

    def measures(self, truth: Truth) -> list[Measure]:
        """Return a measure for each part."""
        if self.times is not None:
            setting = "times" if "times" in self.measure.param_set.params else "t_max"
            return [self._part("time", time).configure(**{setting: time}) for time in self.times]
        if (labels := truth.column_labels) is None:
            raise InputError("per_target needs a task with several targets, or with `quantiles`.")
        return [self._part(str(labels.name), label, j) for j, label in enumerate(labels.tolist())]

    def _part(self, name: str, value: Any, column: int | None = None) -> Measure:
        measure = self.measure.clone().configure(id=f"{self.measure.title} ({name} {value})")
        measure.part = Part(self.id, name, value, column)
        return measure


def check_times(times: Any) -> list[float]:
    """Return one time, or several, as an ascending list without repeats."""
    values = np.ravel(times)
    if values.dtype.kind not in "fiu" or not len(values) or not (values >= 0).all():
        raise InputError(
            f"`times` must be numbers of at least 0, in the task's unit; got {times!r}."
        )
    return list(np.unique(values).tolist())
