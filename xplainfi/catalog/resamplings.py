"""mlr3's resamplings."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.base.frames import read_column
from xplainfi.base.params import Param, integer, real
from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.types import Array, Name, RandomState
from xplainfi.core.registry import mlr_resamplings
from xplainfi.core.resampling import Resampling, Split, members, rows_of_units
from xplainfi.core.task import Task

Params = Mapping[str, Param]
_MOST_REPEATS = 10_000


def _held_out(strata: list[Array], ratio: float, rng: np.random.Generator) -> Array:
    """Draw the units that remain when a share of each stratum goes to training."""
    parts = [rng.permutation(units)[round(len(units) * ratio) :] for units in strata]
    return np.sort(np.concatenate(parts))


class Holdout(Resampling):
    """One random split, with the share `ratio` for training."""

    id, label = "holdout", "Holdout"
    params: ClassVar[Params] = {"ratio": real(2 / 3, 0, 1)}

    def _count(self) -> int:
        return int(self.param_set.in_force().get("repeats", 1))

    def _split(self, strata: list[Array], rng: np.random.Generator) -> Sequence[Split]:
        ratio = self.param_set["ratio"]
        return [(None, _held_out(strata, ratio, rng)) for _ in range(self._count())]


class Subsampling(Holdout):
    """Independent holdout splits."""

    id, label = "subsampling", "Subsampling"
    params: ClassVar[Params] = {"repeats": integer(30, 1, _MOST_REPEATS), **Holdout.params}


class CV(Resampling):
    """Shuffled folds, each of them the test set once."""

    id, label = "cv", "Cross-validation"
    params: ClassVar[Params] = {"folds": integer(10, 2, 10**5)}

    def _count(self) -> int:
        return int(self.param_set["folds"] * self.param_set.in_force().get("repeats", 1))

    def _split(self, strata: list[Array], rng: np.random.Generator) -> Sequence[Split]:
        folds = self.param_set["folds"]
        splits: list[Split] = []
        while len(splits) < self._count():
            # Every fold takes every k-th unit of the shuffled strata, put end to end. That
            # balances both the strata and the folds' sizes.
            deck = np.concatenate([rng.permutation(units) for units in strata])
            splits += [(None, np.sort(deck[fold::folds])) for fold in range(folds)]
        return splits


class RepeatedCV(CV):
    """Independent rounds of cross-validation."""

    id, label = "repeated_cv", "Repeated cross-validation"
    params: ClassVar[Params] = {**CV.params, "repeats": integer(10, 1, _MOST_REPEATS)}


class Bootstrap(Resampling):
    """Training rows drawn with replacement; the rows not drawn are the test set."""

    id, label = "bootstrap", "Bootstrap"
    params: ClassVar[Params] = {"repeats": integer(30, 1, _MOST_REPEATS), "ratio": real(1.0, 0, 1)}

    def _count(self) -> int:
        return int(self.param_set["repeats"])

    def _split(self, strata: list[Array], rng: np.random.Generator) -> Sequence[Split]:
        everything, ratio = np.arange(sum(map(len, strata))), self.param_set["ratio"]
        splits: list[Split] = []
        for _ in range(self._count()):
            drawn = [rng.choice(units, max(1, round(len(units) * ratio))) for units in strata]
            train = np.sort(np.concatenate(drawn))
            splits.append((train, np.delete(everything, train)))
        return splits


class LOO(Resampling):
    """Each row, or each row group, is the test set once."""

    id, label = "loo", "Leave-one-out"

    def _split(self, strata: list[Array], rng: np.random.Generator) -> Sequence[Split]:
        return [(None, np.array([unit])) for unit in range(sum(map(len, strata)))]


class Insample(Resampling):
    """All rows for training, and all rows for testing."""

    id, label = "insample", "Train and test on all rows"

    def _count(self) -> int:
        return 1

    def _split(self, strata: list[Array], rng: np.random.Generator) -> Sequence[Split]:
        everything = np.arange(sum(map(len, strata)))
        return [(everything, everything)]


class AllTest(Insample):
    """All rows for testing and none for training, for a model that is already fitted."""

    id, label = "all_test", "Test on all rows"

    def _split(self, strata: list[Array], rng: np.random.Generator) -> Sequence[Split]:
        return [(None, test) for _, test in super()._split(strata, rng)]


class OutOfBag(Insample):
    """All rows for training a forest; each is tested by the trees that have not seen it."""

    id, label, out_of_bag = "oob", "Out of bag", True


class Custom(Resampling):
    """Splits that you list."""

    id, label = "custom", "Custom splits"

    def instantiate(
        self,
        task: Task,
        train_sets: Sequence[Any] | None = None,
        test_sets: Sequence[Any] | None = None,
        *,
        random_state: RandomState = None,
    ) -> Self:
        """Fix the splits, given as two lists with the row ids of each iteration."""
        if train_sets is None or test_sets is None or not 0 < len(test_sets) == len(train_sets):
            raise InputError(
                "A custom resampling needs instantiate(task, train_sets, test_sets), with equally "
                "many sets of row ids in both lists."
            )
        if any(np.ndim(rows) == 0 for rows in (*train_sets, *test_sets)):
            raise InputError("Pass a list of sets of row ids, even for one split: [rows].")
        position = pd.Index(task.row_ids).get_indexer
        splits = [
            (
                position(task.check_rows(train, "train_sets")),
                position(task.check_rows(test, "test_sets")),
            )
            for train, test in zip(train_sets, test_sets, strict=True)
        ]
        return self._fix(task, splits)


class CustomCV(Resampling):
    """Cross-validation over folds that you give."""

    id, label = "custom_cv", "Cross-validation over given folds"

    def instantiate(
        self, task: Task, f: Any = None, col: Name = None, *, random_state: RandomState = None
    ) -> Self:
        """Fix the folds, given as a value per row (`f`) or as a column of the task (`col`).

        Rows whose value is missing are used nowhere.
        """
        if (f is None) == (col is None):
            raise InputError(
                "custom_cv needs instantiate(task, f=...) or instantiate(task, col=...)."
            )
        values = task.data(cols=col).iloc[:, 0] if f is None else read_column(f)
        if len(values) != task.nrow:
            raise InputError(f"`f` needs a value for each of {task.nrow} rows, got {len(values)}.")
        codes = pd.factorize(values, sort=True)[0]
        used = np.flatnonzero(codes >= 0)
        tests = [used[fold] for fold in members(codes[used])]
        complete = len(used) == task.nrow
        return self._fix(task, [(None if complete else np.setdiff1d(used, t), t) for t in tests])


for _kind in (Holdout, Subsampling, CV, RepeatedCV, Bootstrap, LOO, Insample, AllTest, OutOfBag):
    mlr_resamplings.add(_kind.id, _kind)
mlr_resamplings.add(Custom.id, Custom)
mlr_resamplings.add(CustomCV.id, CustomCV)


def rsmp_all_test(task: Task) -> Resampling:
    """Return the resampling that tests on all rows of a task, for a model fitted on other rows.

    Methods accept its key, ``"all_test"``, too.

    Parameters
    ----------
    task : Task
        Rows that the model has not seen.

    Examples
    --------
    >>> from xplainfi import rsmp_all_test, tsk
    >>> resampling = rsmp_all_test(tsk("iris"))
    >>> len(resampling.train_set(0)), len(resampling.test_set(0))
    (0, 150)
    """
    return AllTest().instantiate(task, random_state=0)


def partition(
    task: Task, ratio: float | Sequence[float] = 0.67, *, random_state: RandomState = None
) -> dict[str, Array]:
    """Split a task's row ids at random, keeping the shares of strata and keeping groups whole.

    Parameters
    ----------
    task : Task
        The rows.
    ratio : float or pair of float
        The share for training, the rest being for testing; or the shares for training and for
        testing, the rest being for validation.
    random_state : int, optional
        Fixes the split.

    Returns
    -------
    dict
        The row ids under "train", "test" and "validation".

    Examples
    --------
    >>> from xplainfi import partition, tsk
    >>> {name: len(rows) for name, rows in partition(tsk("iris"), [0.6, 0.2]).items()}
    {'train': 90, 'test': 30, 'validation': 30}
    """
    shares = np.atleast_1d(np.asarray(ratio, dtype=float))
    if shares.shape not in ((1,), (2,)) or not (shares.min() > 0 and shares.sum() < 1 + 1e-12):
        raise InputError(f"`ratio` must be one or two positive shares of at most 1, got {ratio!r}.")
    bounds = np.append(np.cumsum(shares), 1.0)[:2]
    rows, rng = task.row_ids, stream(draw_seed(random_state), "partition")
    units, strata = task.units(rows), task.role_codes("stratum", rows)
    pieces = [
        np.split(rng.permutation(stratum), np.rint(len(stratum) * bounds).astype(int))
        for stratum in ([np.arange(units.max() + 1)] if strata is None else members(strata))
    ]
    return {
        name: rows[rows_of_units(units, np.concatenate(parts))]
        for name, *parts in zip(("train", "test", "validation"), *pieces, strict=True)
    }
