"""Resampling: how a task's rows are split into training and test sets."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from attrs import frozen

from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, NotComputedError
from xplainfi.base.params import Param, Parameterised, ParamSet
from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.types import Array, RandomState
from xplainfi.core.task import Task

#: Training and test positions. No training positions stands for all that are not in the test set.
Split = tuple[Array | None, Array]


def distinct(rows: Array) -> Array:
    """Return the sorted row ids without repeats; `np.unique` takes 50 times as long."""
    return np.flatnonzero(np.bincount(rows))


def members(codes: Array) -> list[Array]:
    """Return the positions that hold each of the codes 0, 1, ..."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def rows_of_units(units: Array, chosen: Array) -> Array:
    """Return the positions of the chosen units' rows, as often as each unit was chosen."""
    times = np.bincount(chosen, minlength=units.max() + 1)
    return np.repeat(np.arange(len(units)), times[units])


def assign_folds(
    units: Array, count: int, rng: np.random.Generator, classes: Array | None = None
) -> Array:
    """Return each row's fold. Whole units go to folds at random and, if given, evenly by class."""
    first = np.unique(units, return_index=True)[1]
    places = rng.permutation(len(first))
    if classes is not None:
        places = np.argsort(places[np.argsort(classes[first][places], kind="stable")])
    return np.asarray((places % count)[units])


def _groups_by_stratum(groups: Array, strata: Array) -> list[Array]:
    """List the groups by their most frequent stratum. Strata of a single group go together."""
    size = strata.max() + 1
    cells, counts = np.unique(groups * size + strata, return_counts=True)
    main = np.zeros(groups.max() + 1, dtype=np.intp)
    ascending = cells[np.argsort(counts, kind="stable")]
    main[ascending // size] = ascending % size
    main[np.bincount(main)[main] == 1] = size
    return [own for own in members(main) if len(own)]


@frozen(eq=False)
class _Instance:
    row_ids: Array
    splits: Sequence[Split]
    values: dict[str, Any]


class Resampling(Parameterised, Described):
    """A way to split rows into training and test sets. Use `rsmp` for the built-in ones.

    Strata are resampled one by one and joined, and row groups are split whole. A subclass sets
    `id`, `label` and `params`, and fills the hooks `_count` and `_split`.

    Parameters
    ----------
    random_state : int, optional
        Fixes the splits.
    **values
        The resampling's parameters.

    Examples
    --------
    >>> from xplainfi import rsmp, tsk
    >>> cv = rsmp("cv", folds=3).instantiate(tsk("iris"))
    >>> cv.iters, len(cv.train_set(0)), len(cv.test_set(0))
    (3, 100, 50)
    """

    id: str
    label: str
    params: ClassVar[Mapping[str, Param]] = {}
    #: Whether a training row is predicted by only those trees of a forest that have not seen it.
    out_of_bag: ClassVar[bool] = False

    def __init__(self, *, random_state: RandomState = None, **values: Any) -> None:
        self.param_set = ParamSet(self.params, **values)
        self.random_state = random_state
        self._instance: _Instance | None = None

    def _count(self) -> int | None:
        """Return the number of iterations, if it is known without a task."""
        return None

    def _split(self, strata: list[Array], rng: np.random.Generator) -> Sequence[Split]:
        """Split units, which are numbered from 0 and listed by stratum."""
        raise NotImplementedError

    @property
    def is_instantiated(self) -> bool:
        """Whether the splits are fixed. Changing a parameter undoes that."""
        return self._instance is not None and self._instance.values == self.param_set.in_force()

    @property
    def iters(self) -> int | None:
        """The number of iterations; None if it depends on a task that is not known yet."""
        return len(self._fixed().splits) if self.is_instantiated else self._count()

    def instantiate(self, task: Task, *, random_state: RandomState = None) -> Self:
        """Fix the splits for a task."""
        seed = draw_seed(self.random_state if random_state is None else random_state)
        return self._fix(task, self._split_task(task, stream(seed, "resampling")))

    def _split_task(self, task: Task, rng: np.random.Generator) -> Sequence[Split]:
        rows = task.row_ids
        groups, strata = task.role_codes("group", rows), task.split_strata(rows)
        if groups is None:
            return self._split([np.arange(len(rows))] if strata is None else members(strata), rng)
        by_stratum = (
            [np.arange(groups.max() + 1)] if strata is None else _groups_by_stratum(groups, strata)
        )
        return [
            (None if train is None else rows_of_units(groups, train), rows_of_units(groups, test))
            for train, test in self._split(by_stratum, rng)
        ]

    def _fix(self, task: Task, splits: Sequence[Split]) -> Self:
        self._instance = _Instance(task.row_ids, splits, self.param_set.in_force())
        return self

    def _fixed(self) -> _Instance:
        if self._instance is None or not self.is_instantiated:
            raise NotComputedError(f"The resampling {self.id!r} needs instantiate(task) first.")
        return self._instance

    def _at(self, i: int) -> tuple[Array, Split]:
        instance = self._fixed()
        if not isinstance(i, int | np.integer) or not 0 <= i < len(instance.splits):
            last = len(instance.splits) - 1
            valid = f"0 to {last}" if last else "only 0"
            raise InputError(f"Iterations count from 0: {self.id!r} has {valid}, not {i!r}.")
        return instance.row_ids, instance.splits[i]

    def train_set(self, i: int) -> Array:
        """Return the training row ids of an iteration, counted from 0."""
        row_ids, (train, test) = self._at(i)
        return np.delete(row_ids, test) if train is None else np.asarray(row_ids[train])

    def test_set(self, i: int) -> Array:
        """Return the test row ids of an iteration, counted from 0."""
        row_ids, (_, test) = self._at(i)
        return np.asarray(row_ids[test])

    @property
    def tests_on_training_rows(self) -> bool:
        """Whether some test row is predicted by a model that was trained on it."""
        if self.out_of_bag:
            return False
        splits = self._fixed().splits
        return any(train is not None and np.isin(test, train).any() for train, test in splits)

    @property
    def repeats_training_rows(self) -> bool:
        """Whether some training set has a row several times, as in the bootstrap."""
        splits = self._fixed().splits
        return any(train is not None and len(distinct(train)) < len(train) for train, _ in splits)

    @property
    def train_sizes(self) -> Array:
        """The number of training rows in each iteration."""
        instance = self._fixed()
        n = len(instance.row_ids)
        return np.array([n - len(b) if a is None else len(a) for a, b in instance.splits])

    def __len__(self) -> int:
        return len(self._fixed().splits)

    def __bool__(self) -> bool:
        return True

    def for_task(
        self, task: Task, seed: int, training: bool = True, out_of_bag: bool = False
    ) -> Self:
        """Return an instantiated copy, having checked that every split can be used on a task."""
        if self.out_of_bag and not out_of_bag:
            raise InputError('The resampling "oob" is only for PFI, CFI and RFI. Use "cv" here.')
        twin = self.clone()
        if not twin.is_instantiated:
            twin.instantiate(task, random_state=seed if self.random_state is None else None)
        instance = twin._fixed()
        if not np.array_equal(np.sort(instance.row_ids), np.sort(task.row_ids)):
            raise InputError(
                f"`resampling` was instantiated on other rows ({len(instance.row_ids)}) than this "
                f"task's ({task.nrow}). Instantiate it on this task, after any filter()."
            )
        groups = task.role_codes("group", instance.row_ids)
        for i, (train, test) in enumerate(instance.splits):
            if not len(test):
                raise InputError(
                    f"`resampling` {self.id!r} has an empty test set in iteration {i}. Use fewer "
                    "folds, a smaller ratio or more rows."
                )
            if training and not (task.nrow - len(test) if train is None else len(train)):
                raise InputError(
                    f"`resampling` {self.id!r} has an empty training set in iteration {i}, and the "
                    'learner has to be trained. Use a resampling such as "holdout" or "cv". If '
                    "the model is fitted but does not show it, pass its `predict` method."
                )
            in_sample = train is not None and np.array_equal(distinct(train), distinct(test))
            if groups is not None and not in_sample:
                trained = np.delete(groups, test) if train is None else groups[train]
                if np.isin(groups[test], trained).any():
                    raise InputError(
                        f"`resampling` {self.id!r} puts rows of one group on both sides of split "
                        f"{i}. Instantiate it after set_col_roles, or use one that keeps groups."
                    )
        return twin

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"Resampling {self.id}: {self.label}", {
            "Iterations": self.iters,
            "Instantiated": self.is_instantiated,
            "Parameters": ParamSet(self.params, **self.param_set.in_force()),
        }
