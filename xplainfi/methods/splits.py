"""Which rows a method tests on, given what its learner has already seen."""

from typing import Any

import numpy as np

from xplainfi.base.errors import InputError, warn
from xplainfi.base.types import Array
from xplainfi.catalog.resamplings import Custom
from xplainfi.core.as_resampling import as_resampling
from xplainfi.core.backend import share_rows
from xplainfi.core.learner import Learner
from xplainfi.core.resampling import Resampling, distinct
from xplainfi.core.task import Task
from xplainfi.engine.fold import Setup
from xplainfi.inference.evidence import Splits
from xplainfi.methods.out_of_bag import prepare_forest


def choose_splits(
    task: Task, learner: Learner, resampling: Any, seed: int, takes_out_of_bag: bool
) -> Resampling:
    """Return the instantiated resampling that a method runs on."""
    given = as_resampling("holdout" if resampling is None else resampling)
    if given.out_of_bag or not learner.is_trained:
        splits = given.for_task(task, seed, out_of_bag=takes_out_of_bag)
        if given.out_of_bag:
            prepare_forest(task, learner)
        return splits
    seen = _seen_rows(task, learner)
    if resampling is None:
        return _unseen_rows(task, learner, seen)
    if (given.iters or 1) == 1:
        splits = given.for_task(task, seed, training=False)
    if (given.iters or len(splits)) > 1:
        raise InputError(
            f"`learner` {learner.id!r} is already trained, so `resampling` must have one split, "
            f'but {given.id!r} has several. Pass resampling="all_test" with rows that the model '
            "has not seen, or an untrained learner to refit it in every split."
        )
    on_purpose = len(splits.test_set(0)) == task.nrow
    if (
        seen is not None
        and not on_purpose
        and np.isin(splits.test_set(0), task.row_ids[seen]).any()
    ):
        problem = f"`resampling` tests on rows that {learner.id!r} was trained on."
        if not given.is_instantiated:
            raise InputError(f"{problem} Leave it out to test on the rows that it has not seen.")
        warn(f"{problem} The importances then include what the model has memorised.")
    return splits


def describe_splits(setup: Setup, test_sets: list[Array]) -> Splits:
    """Work out from the rows what tests need to know about a computation's splits."""
    task, resampling = setup.task, setup.resampling
    times = np.bincount(np.concatenate(test_sets))
    tested = np.flatnonzero(times)
    groups = task.role_codes("group", np.arange(len(task.backend)))
    units, unit_name = groups, "rows" if groups is None else "groups"
    if groups is None and task.col_roles["order"]:
        timed = tested if len(test_sets) == 1 else task.row_ids
        units, unit_name = len(timed) + np.arange(len(task.backend)), "stretches of time"
        units[timed] = task.independent_units(timed)
    return Splits(
        id=resampling.id,
        n_train=resampling.train_sizes,
        n_test=np.array([len(rows) for rows in test_sets]),
        bootstrapped=resampling.repeats_training_rows,
        are_folds=bool(np.ptp(times[times > 0]) == 0),
        repeats_test_rows=bool(times.max() > 1),
        shares_rows=resampling.out_of_bag
        or any(
            np.isin(resampling.train_set(i), tested).any()
            for i in range(len(test_sets))
            if len(test_sets) > 1
        ),
        tests_seen_rows=resampling.tests_on_training_rows
        or (not resampling.out_of_bag and _was_trained_on(task, setup.learner, test_sets[0])),
        groups=groups,
        units=units,
        unit_name=unit_name,
        n_ids=len(task.backend),
        n_units=task.nrow if units is None else len(distinct(units[task.row_ids])),
        n_tested_units=len(tested if units is None else distinct(units[tested])),
    )


def _was_trained_on(task: Task, learner: Learner, rows: Array) -> bool:
    """Say whether a learner is known to have seen some rows, by their ids or their values."""
    if (state := learner.state) is None:
        return False
    if (seen := _seen_rows(task, learner)) is not None:
        return bool(np.isin(rows, task.row_ids[seen]).any())
    if state.row_hashes is None or not set(state.targets) <= task.backend.position.keys():
        return False
    names = [*state.targets, *state.model.features]
    return share_rows(state.row_hashes, task.backend.row_hashes(names, rows))


def _seen_rows(task: Task, learner: Learner) -> Array | None:
    """Mark the rows, and their groups, that a learner was trained on; None if that is unknown."""
    state = learner.state
    if state is None or state.fingerprint != task.backend.fingerprint:
        return None
    trained = state.row_ids[state.row_ids < len(task.backend)]
    units = task.units(np.concatenate([task.row_ids, trained]))
    return np.isin(units[: task.nrow], units[task.nrow :])


def _unseen_rows(task: Task, learner: Learner, seen: Array | None) -> Resampling:
    if seen is None:
        raise InputError(
            f"`learner` {learner.id!r} was fitted elsewhere, so it is unknown which rows it has "
            "seen. Importance must be measured on unseen rows: make the task from such rows and "
            'pass resampling="all_test". To refit it instead, pass it unfitted.'
        )
    if seen.all():
        raise InputError(
            f"`learner` {learner.id!r} was trained on every row of the task, so none is left to "
            "test on. Train it on some rows (row_ids=...), pass it untrained, or pass "
            "resampling=rsmp_all_test(task) to measure importance on its training rows."
        )
    return Custom().instantiate(task, [task.row_ids[seen]], [task.row_ids[~seen]])
