"""scikit-learn's splitters, and those that follow its interface, as resamplings.

What a splitter does with groups, strata and time is read from the splits that it makes.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.classes import is_instance, package_of
from xplainfi.base.errors import InputError, listing
from xplainfi.base.seeds import SEED_LIMIT
from xplainfi.base.types import Array, Name
from xplainfi.core.registry import mlr_resamplings
from xplainfi.core.resampling import Resampling, Split, rows_of_units
from xplainfi.core.task import Task

Pair = tuple[Array, Array]
#: A stratified test set misses a stratum's share by less than this many rows, through rounding.
_MOST_OFF_SHARE = 2


def needs_groups(splitter: Any) -> bool:
    """Say whether a splitter asks for `groups`, as scikit-learn's metadata routing has it."""
    if not hasattr(splitter, "get_metadata_routing"):
        return False
    return bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


class _Splitting:
    """A splitter with its arguments for some rows of a task."""

    def __init__(self, splitter: Any, task: Task, rows: Array, by_strata: bool) -> None:
        self._splitter, roles = splitter, task.col_roles
        strata = roles["stratum"] if by_strata else []
        y: Any = task.role_codes("stratum", rows) if len(strata) > 1 else None
        if package_of(splitter) == "sklearn":
            # They read only the order of the labels, and nothing of X.
            if y is None and (strata or task.n_classes):
                y = _sorted_codes(task, (strata or task.target_names)[0], rows)
            truth = task.ground_truth(rows)
            if y is None:
                y = truth.values if truth.values.ndim == 1 else truth.strata
            self._X = self._y = y
            groups = roles["group"] if needs_groups(splitter) else []
            self._groups = _sorted_codes(task, groups[0], rows) if groups else None
        else:
            frame = task.backend.frame.take(rows).set_axis(task.backend.index[rows])
            self._X = frame[task.feature_names]
            names = strata or task.target_names
            self._y = frame[names[-1]] if y is None and names else y
            self._groups = frame[roles["group"][0]].to_numpy() if roles["group"] else None
        if self._groups is None and needs_groups(splitter):
            self._groups = task.units(rows)

    def splits(self, among: Array) -> Iterator[Pair]:
        """Split the rows at some positions, in that order, and yield positions."""
        X, y, groups = (
            None if each is None else each.take(among, axis=0)
            for each in (self._X, self._y, self._groups)
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            # A copy, so that a generator in `random_state` gives the same splits every time.
            pairs = iter(deepcopy(self._splitter).split(X, y, groups))
        for train, test in pairs:
            yield among[np.asarray(train)], among[np.asarray(test)]


def _sorted_codes(task: Task, name: Name, rows: Array) -> Array:
    values = np.asarray(task.backend[name].take(rows))
    return np.asarray(pd.factorize(values, sort=True, use_na_sentinel=False)[0])


def _go_forward(splits: Iterable[Pair], time: Array) -> bool:
    return all(len(a) and len(b) and time[a].max() <= time[b].min() for a, b in splits)


def _keep_whole(splits: Iterable[Pair], units: Array) -> bool:
    return not any(np.isin(units[test], units[train]).any() for train, test in splits)


def _times(task: Task, rows: Array) -> Array:
    """Number the rows by the columns with the role "order"; equal times get one number."""
    names = task.col_roles["order"]
    keys = task.table(rows, names).frame
    if keys.isna().to_numpy().any():
        raise InputError(
            f"The order column {listing(names)} has missing values, so time-series splits cannot "
            "place those rows. Fill them in, or drop the rows."
        )
    return np.asarray(keys.groupby(names, observed=True).ngroup())


def split_rows(
    splitter: Any, task: Task, rows: Array, rng: np.random.Generator, by_strata: bool = True
) -> list[Pair]:
    """Return a splitter's splits of some rows of a task, as positions among these.

    They are the splitter's own, with two exceptions. One that always tests on later rows than it
    trains on gets the rows sorted by the role "order". One that would divide a row group, or the
    copies of a row, splits these units instead of the rows.
    """
    if getattr(splitter, "random_state", 0) is None:
        splitter = deepcopy(splitter)
        splitter.random_state = int(rng.integers(SEED_LIMIT))
    splitting, units = _Splitting(splitter, task, rows, by_strata), task.units(rows)
    order = time = np.arange(len(rows))
    dependent, timed = units.max() + 1 < len(rows), bool(task.col_roles["order"])
    if not (dependent or timed) or is_instance(splitter, "sklearn.model_selection.PredefinedSplit"):
        return list(splitting.splits(order))
    forward = _go_forward(splitting.splits(order), time)
    if forward and timed:
        time = _times(task, rows)
        order = np.argsort(time, kind="stable")
    # A splitter without scikit-learn's base classes may need all rows to mean what it says.
    can_split_units = hasattr(splitter, "get_metadata_routing")
    if not (dependent and can_split_units) or _keep_whole(splitting.splits(order), units):
        return [(np.sort(a), np.sort(b)) if forward else (a, b) for a, b in splitting.splits(order)]
    firsts = order[np.sort(np.unique(units[order], return_index=True)[1])]
    splits = [
        (rows_of_units(units, units[train]), rows_of_units(units, units[test]))
        for train, test in splitting.splits(firsts)
    ]
    if forward and not _go_forward(splits, time):
        raise InputError(
            f"{type(splitter).__name__} cannot both train on the past and keep the row groups "
            'whole, because the groups overlap in time. Remove the role "group", or split by '
            "groups instead."
        )
    return splits


class SplitterResampling(Resampling):
    """A splitter as a resampling."""

    label = "scikit-learn splitter"

    def __init__(self, splitter: Any) -> None:
        super().__init__()
        self.id = type(splitter).__name__
        self.splitter = deepcopy(splitter)

    def _count(self) -> int | None:
        counted = hasattr(self.splitter, "n_splits") and hasattr(self.splitter, "get_n_splits")
        return self.splitter.get_n_splits() if counted else None

    def _split_task(self, task: Task, rng: np.random.Generator) -> Sequence[Split]:
        if needs_groups(self.splitter) and not task.col_roles["group"]:
            raise InputError(
                f"`resampling` {self.id} needs row groups. Name them with "
                'task.set_col_roles(column, roles="group").'
            )
        splits = split_rows(self.splitter, task, task.row_ids, rng)
        if (strata := task.role_codes("stratum", task.row_ids)) is not None:
            shares = np.bincount(strata) / len(strata)
            for _, test in splits:
                counts = np.bincount(strata[test], minlength=len(shares))
                if np.abs(counts - shares * len(test)).max() >= _MOST_OFF_SHARE:
                    raise InputError(
                        f"`resampling` {self.id} would ignore the task's strata. Use a stratified "
                        "splitter or rsmp(...), or remove the role."
                    )
        return splits


def _adapt(x: Any) -> Resampling | None:
    return SplitterResampling(x) if hasattr(x, "split") else None


mlr_resamplings.adapters.append(_adapt)
