"""Survival: a right-censored time per row, predicted as a risk and perhaps as a survival curve."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.checks import check_names
from xplainfi.base.columns import NUMBERS, as_floats, column_type, column_values, observed_levels
from xplainfi.base.errors import InputError, listing
from xplainfi.base.links import Link, apply_link
from xplainfi.base.survival import Steps, breslow, kaplan_meier, proportional_hazards, structured
from xplainfi.base.types import Array, Column, Name
from xplainfi.core.as_task import with_target
from xplainfi.core.backend import Backend
from xplainfi.core.measure import Measure
from xplainfi.core.model import Model, check_finite
from xplainfi.core.parts import check_times
from xplainfi.core.prediction import Prediction
from xplainfi.core.registry import TASK_TYPES
from xplainfi.core.task import Task
from xplainfi.core.truth import Output, Truth

#: A `Prediction` has curves at every time of its task, unless that makes more numbers than this.
_MOST_CURVE_CELLS, _FEWEST_CURVE_TIMES = 2**25, 256
#: Unless told, methods score curves at so many times, until this share of the rows has left.
_N_TIMES, _SHARE_GONE = 20, 0.8
#: Risks whose z-score against the events is below this point the wrong way.
_CLEARLY_REVERSED = -4.0


@frozen(eq=False)
class FollowUp:
    """The times and events of the rows from which measures estimate their weights."""

    time: Array
    event: Array

    @cached_property
    def survival(self) -> Steps:
        """The chance of no event so far."""
        return kaplan_meier(self.time, self.event)

    @cached_property
    def _censoring(self) -> Steps:
        return kaplan_meier(self.time, ~self.event)

    @cached_property
    def _censoring_after_events(self) -> Steps:
        return kaplan_meier(np.nextafter(self.time, self.time - self.event), ~self.event)

    def uncensored(self, times: Array, events_first: bool) -> Array:
        """Return the chance of no censoring so far; `events_first` if they precede it in a tie."""
        return (self._censoring_after_events if events_first else self._censoring).at(times)


class PredictionSurv(Prediction):
    """The predictions of a survival model. See `Prediction` for the other methods.

    Examples
    --------
    >>> from xplainfi import lrn, tsk
    >>> task = tsk("lung")
    >>> prediction = lrn("surv.coxph").train(task).predict(task)
    >>> round(prediction.score("surv.cindex"), 2), prediction.survival([180, 365]).shape
    (0.65, (168, 2))
    """

    @property
    def crank(self) -> Array:
        """The risks, which `response` has too. A larger one means an earlier event."""
        return self.response

    def survival(self, times: Any = None) -> pd.DataFrame:
        """Return the chances of no event up to some times, by row id and time."""
        if "distr" not in self.output:
            raise InputError('There are no curves; give the learner predict_type="distr".')
        curves = Steps(cast(SurvivalTruth, self.ground_truth).times, self.output["distr"][0])
        chosen = curves.times if times is None else np.array(check_times(times))
        return pd.DataFrame(curves.at(chosen), self.row_ids, chosen)

    @property
    def distr(self) -> pd.DataFrame | None:
        """The curves at all times for which they were predicted; None if they were not."""
        return self.survival() if "distr" in self.output else None

    def to_frame(self) -> pd.DataFrame:
        """Return `row_ids`, `time`, `event` and, if it was predicted, `crank`."""
        y, columns = self.truth, {"row_ids": self.row_ids}
        columns |= {} if y is None else {"time": y["time"], "event": y["event"]}
        return pd.DataFrame(columns | ({"crank": self.crank} if "response" in self.output else {}))


@frozen(eq=False)
class SurvivalTruth(Truth):
    """Each row's time, and 1 if an event ended it or 0 if censoring did.

    Attributes
    ----------
    times : ndarray
        The times for which an `Output` has its curves.
    follow_up : FollowUp or None
        The model's training rows or, if these are unknown, the rows that it is tested on.
    """

    times: Array = field(factory=lambda: np.zeros(0))
    follow_up: FollowUp | None = None

    task_type = "surv"
    prediction_class = PredictionSurv
    usual_loss = "surv.graf"

    @property
    def time(self) -> Array:
        """The rows' times."""
        return self.values[:, 0]

    @property
    def event(self) -> Array:
        """Marks the rows that had the event."""
        return np.asarray(self.values[:, 1] > 0)

    def default_measure(self, predicted: Collection[str]) -> str:
        """The concordance index."""
        return "surv.cindex"

    @property
    def observed(self) -> Array:
        """Records of "event" and "time", as scikit-survival has them."""
        return structured(self.time, self.event)

    def read(self, columns: pd.DataFrame) -> Self | None:
        """Return the times and events in new data, unless some are missing."""
        if columns.isna().to_numpy().any():
            return None
        time, event = ((name, column_values(values)) for name, values in columns.items())
        values = np.column_stack([_read_times(*time), _read_events(*event)])
        return evolve(self, values=values, weights=None)

    def featureless(self) -> Output:
        """One risk, and Kaplan and Meier's curve."""
        curve = kaplan_meier(self.time, self.event, self.weights).at(self.times)
        return Output(np.zeros((1, len(self))), distr=np.tile(curve, (1, len(self), 1)))

    @property
    def strata(self) -> Array:
        """Whether there was an event."""
        return self.event.astype(np.intp)

    @property
    def width(self) -> int:
        """A risk, and a point of the curve for each time."""
        return 1 + len(self.times)


@frozen(eq=False)
class SurvivalModel(Model):
    """Its "response" is the risk, and its "distr" the survival curve at some `times`.

    The estimator gives these by ``predict(X)`` and ``survival_at(X, times)``, or else `invoke`
    does. `follow_up` has its training rows, if they are known.
    """

    times: Array = field(factory=lambda: np.zeros(0))
    follow_up: FollowUp | None = None

    def for_targets(self, truth: Truth) -> Self:
        """Predict curves at the task's times."""
        return evolve(self, times=cast(SurvivalTruth, truth).times)

    def trained_on(self, truth: Truth) -> Self:
        """Keep the training rows' times and events."""
        return evolve(self, follow_up=cast(SurvivalTruth, truth).follow_up)

    def as_predicted(self, truth: Truth) -> Truth:
        """Take the measures' weights from the training rows."""
        own = cast(SurvivalTruth, truth)
        return evolve(own, times=self.times, follow_up=self.follow_up or own.follow_up)

    def predict(self, frame: pd.DataFrame, kinds: Collection[str]) -> Output:
        """Return risks or curves for some rows, as one repeat."""
        found, n = {}, len(frame)
        if "response" in kinds:
            # A model may change its input, so only the last call gets the frame itself.
            rows = frame.copy() if "distr" in kinds else frame
            found["response"] = self.call("predict", rows, (n,), float)[None]
        if "distr" in kinds:
            curves = self.call("survival_at", frame, (n, len(self.times)), float, times=self.times)
            found["distr"] = curves[None]
        return Output(**found)

    def check_baseline(self, baseline: Output, truth: Truth) -> None:
        """Refuse risks that clearly fall with the hazard, by the log-rank test for a trend."""
        if self.follow_up is not None or "response" not in baseline:
            return
        own, ranks = cast(SurvivalTruth, truth), pd.Series(baseline["response"][0]).rank()
        scores = own.event - breslow(own.time, own.event, np.zeros(len(own))).at(own.time)
        spread = ranks.std(ddof=0) * scores.std() * np.sqrt(len(own))
        if (ranks - ranks.mean()) @ scores < _CLEARLY_REVERSED * spread:
            raise InputError(
                "`learner` gives larger values to rows that survive longer, but a risk must be "
                "larger for earlier events. If it predicts times, pass lambda X: -model.predict(X)."
            )

    @property
    def averaged_kinds(self) -> set[str]:
        """The risk, and the curve if a measure needs it."""
        return {"response", "distr"} if len(self.times) else {"response"}

    def averageable(self, output: Output) -> Array:
        """The risk, followed by any curve."""
        risk = output["response"][..., None]
        return np.concatenate([risk, output["distr"]], axis=-1) if len(self.times) else risk

    def from_averages(self, means: Array) -> Output:
        """Return mean risks and mean curves as an output."""
        return Output(means[..., 0], distr=means[..., 1:] if len(self.times) else None)

    def takes_link(self, link: str) -> bool:
        """The raw outputs are the risk and, in a forest, the curve or its cumulative hazard."""
        return link in ("identity", "hazards")

    def extended_link(self, link: str, n_outputs: int, sample: Callable[[], Output]) -> Link:
        """Derive curves from a lone risk as in Cox's model, which the evaluator then verifies."""
        if n_outputs > 1 or not len(self.times):
            return link
        found = sample()
        row = np.argsort(found["response"][0])[found["response"].size // 2]
        with np.errstate(all="ignore"):
            baseline = -np.log(found["distr"][0, row]) / np.exp(found["response"][0, row])
        return partial(_risk_and_curves, baseline)

    def from_raw(
        self,
        raw: Array,
        link: Link,
        kinds: Collection[str],
        tolerance: float,
        ask: Callable[[tuple[Array, ...]], Output],
    ) -> Output:
        """Apply the link, which gives the risk and any curve."""
        check_finite(raw)
        output = self.from_averages(self.averageable_from_link(apply_link(raw, link)))
        return Output(**{kind: output[kind] for kind in kinds})

    def averageable_from_link(self, linked: Array) -> Array:
        """Put the outputs last."""
        return np.moveaxis(linked, 0, -1).astype(float, copy=False)


def _risk_and_curves(baseline: Array, raw: Array) -> Array:
    return np.concatenate([raw, proportional_hazards(baseline, raw[0])])


def _read_times(name: Name, values: Column) -> Array:
    if values.dtype.kind == "m":
        return np.asarray(pd.Series(values) / pd.Timedelta(days=1))
    if column_type(values) not in NUMBERS:
        raise InputError(
            f"The time {name!r} is not numeric (dtype {values.dtype}). Pass the length of each "
            "row's follow-up, as numbers or as a timedelta."
        )
    return as_floats(values)


def _read_events(name: Name, values: Column) -> Array:
    """Read booleans, 0 and 1, or R's 1 and 2, of which the larger is the event."""
    found = set(observed_levels(values).tolist())
    if not (found <= {0, 1} or found <= {1, 2}):
        raise InputError(
            f"The event {name!r} must be True or False, 1 or 0, or 2 or 1, but has "
            f"{listing(sorted(found, key=str))}. Pass a column such as frame[{name!r}] == value."
        )
    return np.asarray(values == (2 if 2 in found else 1), dtype=float)


class TaskSurv(Task):
    """A task with a right-censored time. See `as_task_surv`, and `Task` for the methods.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import TaskSurv
    >>> TaskSurv("toy", pd.DataFrame({"x": [1, 2], "time": [5, 3], "event": [0, 1]})).target_names
    ['time', 'event']
    """

    task_type = "surv"
    model_class = SurvivalModel
    output_kinds = ("response", "distr")
    n_targets = 2
    featureless_key = "surv.kaplan"

    def __init__(
        self,
        id: str,
        backend: Any,
        time: Name = "time",
        event: Name = "event",
        label: str | None = None,
    ) -> None:
        super().__init__(id, backend, [time, event], label)

    def _read_target(self, backend: Backend) -> Truth:
        time_name, event_name = self.target_names
        time = _read_times(time_name, backend[time_name])
        if len(wrong := np.flatnonzero((time < 0) | np.isinf(time))):
            raise InputError(
                f"The time {time_name!r} is negative or infinite in {len(wrong)} rows (first: row "
                f"{wrong[0]}). Pass the length of follow-up, and mark censored rows in `event`."
            )
        event = _read_events(event_name, backend[event_name])
        self._check_events(event)
        most = max(_MOST_CURVE_CELLS // len(time), _FEWEST_CURVE_TIMES)
        times = np.unique(time)
        times = times if len(times) <= most else _spread_over(time, np.linspace(0, 1, most))
        return SurvivalTruth(np.column_stack([time, event]), times=times)

    def _check_events(self, event: Array) -> None:
        if not event.any():
            raise InputError(
                f"The event {self.target_names[1]!r} never occurs: every row is censored. Check "
                "how it is coded, and the step that filtered the data."
            )

    def ground_truth(self, rows: Array) -> SurvivalTruth:
        """Return the times and events of checked rows, as measures need them."""
        truth = cast(SurvivalTruth, super().ground_truth(rows))
        return evolve(truth, follow_up=FollowUp(truth.time, truth.event))

    def split_strata(self, rows: Array) -> Array | None:
        """Stratify by the event too, unless whole groups are split."""
        strata, events = super().split_strata(rows), self.ground_truth(rows).strata
        if self._roles["group"]:
            return strata
        return np.asarray(pd.factorize(events if strata is None else 2 * strata + events)[0])

    def for_measures(self, measures: Sequence[Measure]) -> Self:
        """Fix each measure's times, so that all test sets are scored at the same few."""
        truth, wanted = self.ground_truth(self._rows), [np.zeros(0)]
        self._check_events(truth.event)
        for measure in (each for each in measures if each.predict_type == "distr"):
            values = measure.param_set.in_force()
            times = _times_for(truth, values.get("times"), horizon(truth, values))
            if "times" in values:
                measure.configure(times=times, t_max=None, p_max=None)
            wanted.append(times)
        twin = self.clone()
        twin._truth = evolve(cast(SurvivalTruth, self._truth), times=np.unique(np.hstack(wanted)))
        return twin


def _spread_over(time: Array, shares: Array) -> Array:
    return np.asarray(np.unique(np.quantile(time, shares, method="inverted_cdf")))


def horizon(truth: SurvivalTruth, values: dict[str, Any]) -> float | None:
    """Return the last time that a measure's `t_max` or `p_max` lets count, if one is set."""
    if sum(values.get(name) is not None for name in ("times", "t_max", "p_max")) > 1:
        raise InputError("Set only one of `times`, `t_max` and `p_max`.")
    if values.get("p_max") is None:
        return values.get("t_max")
    times = np.unique(truth.time)
    gone = np.searchsorted(np.sort(truth.time), times) / len(truth)
    return float(times[gone > values["p_max"]].min(initial=times[-1]))


def _times_for(truth: SurvivalTruth, given: Any, last: float | None) -> Array:
    if given is not None:
        if max(times := check_times(given)) > truth.time.max():
            raise InputError(
                f"`times` has {max(times):g}, but follow-up ends at {truth.time.max():g}. Use "
                "earlier times, in the task's unit."
            )
        return np.array(times, dtype=float)
    share = _SHARE_GONE if last is None else np.mean(truth.time <= last)
    if not share:
        raise InputError(f"`t_max` is {last:g}, before the first time, {truth.time.min():g}.")
    return _spread_over(truth.time, np.linspace(0, share, _N_TIMES + 1)[1:])


def as_task_surv(
    x: Any, time: Any = "time", event: Any = None, id: str = "data", label: str | None = None
) -> TaskSurv:
    """Make a survival task with right-censored times. Its splits are stratified by the event.

    Parameters
    ----------
    x : DataFrame or ndarray
        As in `as_task_regr`.
    time : column label or array-like of shape (n_rows,)
        The length of each row's follow-up: numbers, or a timedelta, which counts in days. Or
        scikit-survival's structured target, which has the events too.
    event : column label or array-like of shape (n_rows,)
        Whether an event ended the follow-up: True and False, 1 and 0, or 2 and 1 as in R. By
        default the column "event".
    id, label : str, optional
        A short and a longer name.

    Examples
    --------
    >>> import pandas as pd
    >>> from xplainfi import as_task_surv
    >>> frame = pd.DataFrame({"age": [60, 71], "days": [420, 85], "died": [False, True]})
    >>> as_task_surv(frame, time="days", event="died").feature_names
    ['age']
    """
    if names := getattr(getattr(time, "dtype", None), "names", None):
        flags = [name for name in names if time.dtype[name].kind == "b"]
        if len(names) != 2 or len(flags) != 1 or event is not None:
            raise InputError(
                "A structured target needs one field of booleans and one of times, and no `event`."
            )
        (other,) = set(names) - set(flags)
        time, event = (pd.Series(time[name], name=name) for name in (other, *flags))
    frame, time_name, container = with_target(x, time, "time")
    frame, event_name, _ = with_target(frame, "event" if event is None else event, "event")
    for argument, name in (("time", time_name), ("event", event_name)):
        check_names(argument, [name], frame.columns, "column")
    task = TaskSurv(id, frame, time_name, event_name, label)
    task.container = container
    return task


TASK_TYPES["surv"] = TaskSurv
