"""Where anything that can stand for a measure becomes one."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from xplainfi.base.errors import InputError, listing
from xplainfi.base.types import TaskType
from xplainfi.core.measure import Measure
from xplainfi.core.parts import Parts, check_times
from xplainfi.core.registry import mlr_measures
from xplainfi.core.truth import Truth


def as_measure(
    x: Any,
    *,
    minimize: bool | None = None,
    predict_type: str | None = None,
    row_wise: bool = False,
    task_type: TaskType | None = None,
    id: str | None = None,
) -> Measure:
    """Turn a key, a scikit-learn scorer or its name, or a metric function into a `Measure`.

    Parameters
    ----------
    x : Measure, str, scorer or callable
        A function is called as ``x(y_true, y_pred)``, with `sample_weight` if it takes that and
        the task has weights. Probabilities come as scikit-learn gives them: a column per class in
        sorted order or, for two classes, only the second of these. A `pos_label` that is not
        set is the task's `positive=`.
    minimize : bool, optional
        Whether smaller is better. Needed for any function but scikit-learn's own metrics.
    predict_type : {"response", "prob", "decision"}, optional
        What a function gets: predictions, probabilities, or the values of `decision_function`. By
        default probabilities if its second parameter has "prob" or "score" in its name, as in
        scikit-learn's metrics.
    row_wise : bool
        The function returns one loss per row, and the score is their mean. This enables
        ``obs_loss()`` and the row-wise tests.
    task_type : {"regr", "classif"}, optional
        The tasks that a function can score.
    id : str, optional
        The name in result tables.

    Examples
    --------
    >>> from xplainfi import as_measure
    >>> as_measure("neg_mean_absolute_error").minimize
    False
    >>> as_measure(lambda y, p: (y - p) ** 4, minimize=True, row_wise=True, id="quartic").properties
    ['multioutput', 'obs_loss', 'weights']
    """
    settings = {
        "minimize": minimize,
        "predict_type": predict_type,
        "row_wise": row_wise or None,
        "task_type": task_type,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    measure: Measure | None
    if isinstance(x, Measure) or (isinstance(x, str) and x in mlr_measures):
        refuse_settings(given)
        measure = x.clone() if isinstance(x, Measure) else mlr_measures.get(x)
    elif (measure := mlr_measures.adapt(x, **given)) is None:
        raise InputError(
            "`measure` must be a Measure, a key such as 'regr.mse', a scikit-learn scorer or a "
            f"function; got {type(x).__name__}."
        )
    return measure if id is None else measure.configure(id=id)


def per_target(measure: Any = "regr.mse") -> Parts:
    """Take a measure for each of a task's targets, or quantiles, instead of their mean.

    A method's `importance` then has the column `target`, or `quantile`, and its `plot` shows each.

    Parameters
    ----------
    measure : Measure, str, scorer or callable
        As for one target.

    Examples
    --------
    >>> from xplainfi import PFI, as_task_regr, per_target, tsk
    >>> task = as_task_regr(tsk("mtcars").data(), ["mpg", "qsec"])
    >>> table = PFI(task, "regr.lm", per_target("regr.rsq")).compute().importance()
    >>> list(table), len(table)
    (['target', 'feature', 'importance'], 18)
    """
    return Parts(as_measure(measure))


def at_times(times: Any, measure: Any = "surv.graf") -> Parts:
    """Take a survival measure at each of some times.

    A method's `importance` then has the column `time`, and its `plot` draws a line per feature.

    Parameters
    ----------
    times : list of float
        In the task's unit.
    measure : Measure or str
        "surv.graf" gives the Brier score at each time, and "surv.cindex" the concordance of the
        events before it.

    Examples
    --------
    >>> from xplainfi import PFI, at_times, tsk
    >>> table = PFI(tsk("lung"), "surv.coxph", at_times([180, 365])).compute().importance()
    >>> table["time"].unique().tolist()
    [180, 365]
    """
    chosen = as_measure(measure)
    if not {"times", "t_max"} & chosen.param_set.params.keys():
        raise InputError(f"{chosen.id!r} has no times. Use 'surv.graf' or 'surv.cindex'.")
    return Parts(chosen, check_times(times))


def refuse_settings(given: Collection[str]) -> None:
    """Raise an error if any of the arguments of `as_measure` that describe a function is given."""
    if given:
        raise InputError("Only `id` can be set for a key or a scorer; leave the others out.")


def as_measures(
    x: Any, truth: Truth, predicted: Collection[str], possible: Collection[str] = ()
) -> list[Measure]:
    """Return one or several measures, checked against the targets.

    Parameters
    ----------
    x : anything that `as_measure` takes, a list of these, or None
        None gives the default.
    truth : Truth
        The targets.
    predicted, possible : collection of str
        The kinds of output that the model gives, and further ones that it can be asked for.
    """
    if x is None:
        x = truth.default_measure(predicted)
    measures = [
        measure
        for item in (x if isinstance(x, list | tuple) else [x])
        for measure in (item.measures(truth) if isinstance(item, Parts) else [as_measure(item)])
    ]
    if not measures:
        raise InputError("`measure` is an empty list. Pass a measure, or None for the default.")
    if repeated := [id for id, count in Counter(m.id for m in measures).items() if count > 1]:
        raise InputError(f"Several measures are called {listing(repeated)}; give each its own id.")
    for measure in measures:
        measure.check(truth)
        measure.choose_input({*predicted, *possible})
    return measures
