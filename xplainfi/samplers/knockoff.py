"""The knockoff samplers."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from xplainfi.base.casting import conform
from xplainfi.base.columns import NUMBERS, column_values, join_columns
from xplainfi.base.errors import InputError
from xplainfi.base.params import Param, choice, integer
from xplainfi.base.seeds import draw_seed
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Column, Name, Names, RandomState
from xplainfi.core.task import Task
from xplainfi.samplers.knockoff_gaussian import gaussian_knockoffs
from xplainfi.samplers.moments import check_complete
from xplainfi.samplers.request import Request
from xplainfi.samplers.sampler import FeatureSampler


class KnockoffSampler(FeatureSampler):
    """Replaces features by their knockoffs, which a function of yours can make.

    Every draw is a fresh knockoff matrix. In `CFI`, the function gets the test rows.

    Parameters
    ----------
    task : Task
        The data.
    knockoff_fun : callable, optional
        Takes a frame of all features and returns a frame or an array of the same shape. To be
        reproducible it needs a parameter `random_state`, which gets a seed. Without a function,
        the knockoffs are those of `KnockoffGaussianSampler`, as in R.
    iters : int
        The number of matrices in `x_tilde`.
    random_state : int, optional
        Seeds the sequence of draws.

    Examples
    --------
    >>> from xplainfi import KnockoffSampler, sim_dgp_independent
    >>> def shuffled(X, random_state):  # valid only because these features are independent
    ...     return X.sample(frac=1, random_state=random_state)
    >>> KnockoffSampler(sim_dgp_independent(50), shuffled).sample("important1").shape
    (50, 6)
    """

    label = "Knockoffs"
    params: ClassVar[Mapping[str, Param]] = {"iters": integer(1)}

    def __init__(
        self,
        task: Task,
        knockoff_fun: Callable[..., Any] | None = None,
        iters: int = 1,
        *,
        random_state: RandomState = None,
    ) -> None:
        if knockoff_fun is not None and not callable(knockoff_fun):
            raise InputError("`knockoff_fun` must be a function from features to their knockoffs.")
        self.knockoff_fun, self.learns = knockoff_fun, knockoff_fun is None
        if knockoff_fun is None:
            self.feature_types = NUMBERS
        super().__init__(task, random_state=random_state, iters=iters)

    def check_columns(self, task: Task, names: list[Name]) -> None:
        """Raise an error unless the sampler can work with some columns of a method's task."""
        super().check_columns(task, names)
        if self.knockoff_fun is None:
            check_complete(self, task, names)

    def _given(self, features: list[Name], conditioning_set: Names | None) -> list[Name]:
        return [name for name in self.task.feature_names if name not in features]

    def _matrices(
        self,
        make: Callable[..., Any],
        table: Table,
        names: list[Name],
        count: int,
        rng: np.random.Generator,
    ) -> dict[Name, Column]:
        seeded = "random_state" in signature(make).parameters
        frame, made = table.frame[names].reset_index(drop=True), []
        for _ in range(count):
            seed = {"random_state": draw_seed(rng)} if seeded else {}
            result = make(frame.copy(deep=False), **seed)
            if np.shape(result) != frame.shape:
                raise InputError(
                    f"`knockoff_fun` returned shape {np.shape(result)}, not {frame.shape}."
                )
            result = pd.DataFrame(result)
            made.append(
                result if set(result.columns) == set(names) else result.set_axis(names, axis=1)
            )
        columns = {name: join_columns(column_values(each[name]) for each in made) for name in names}
        return {
            name: conform(name, values, table[name].dtype, rounds=True)
            for name, values in columns.items()
        }

    def _draw(self, request: Request) -> Draws:
        if self.knockoff_fun is None:
            return gaussian_knockoffs(self, request, self.param_set.in_force().get("method", "sdp"))
        wanted = {*request.features, *request.given}
        names = [name for name in request.table.position if name in wanted]
        columns = request.shared.get(
            "knockoffs",
            partial(self._matrices, self.knockoff_fun, request.table, names, request.n_repeats),
        )
        pool = {name: columns[name] for name in request.features}
        return Draws.fresh(pool, request.n_repeats, len(request.table))

    def sample(
        self,
        feature: Names,
        row_ids: Any = None,
        samples_per_row: int = 1,
        *,
        random_state: RandomState = None,
    ) -> pd.DataFrame:
        """Return rows of the task with some features replaced; see `MarginalSampler.sample`."""
        # The function may estimate from its input, so it gets all rows whichever are asked for.
        everything, ids = self._task_rows(None)
        drawn = self._sample(feature, everything, ids, None, samples_per_row, random_state)
        at = pd.Index(ids).get_indexer(self.task.check_rows(row_ids, "row_ids"))
        blocks = np.arange(0, len(drawn), len(ids))[:, None]
        return drawn.take((blocks + at).ravel()).reset_index(drop=True)

    @property
    def x_tilde(self) -> list[pd.DataFrame]:
        """`iters` knockoff matrices for all rows of the task, each with the column `..row_id`."""

        def make() -> list[pd.DataFrame]:
            names, rng = self.task.feature_names, self.fit_stream("x_tilde")
            draws = (self.sample(names, random_state=rng) for _ in range(self.param_set["iters"]))
            return [drawn[names].assign(**{"..row_id": self.task.row_ids}) for drawn in draws]

        return self.learned("x_tilde", make)


class KnockoffGaussianSampler(KnockoffSampler):
    """Replaces features by knockoffs that match their means and covariances.

    A knockoff stays correlated with its feature, the more so the better the other features
    predict that one, so importances are smaller than with a conditional sampler. They are meant
    for the `cpi` test. Integers are rounded, and singular correlations are shrunk.

    Parameters
    ----------
    task : Task
        Its features must be numbers, none missing.
    iters : int
        The number of matrices in `x_tilde`.
    method : {"sdp", "equi"}
        "sdp" makes the knockoffs least like their features in total, but may leave a few of them
        copies, with an importance of 0. "equi" treats all features alike.
    random_state : int, optional
        Seeds the sequence of draws.

    Examples
    --------
    >>> from xplainfi import CFI, KnockoffGaussianSampler, sim_dgp_correlated
    >>> task = sim_dgp_correlated(1000, random_state=1)
    >>> cfi = CFI(task, "regr.lm", sampler=KnockoffGaussianSampler(task), random_state=1).compute()
    >>> cfi.importance(ci_method="cpi").query("p_value < 0.001")["feature"].tolist()
    ['x1', 'x3']
    """

    label = "Gaussian knockoffs"
    feature_types = NUMBERS
    params: ClassVar[Mapping[str, Param]] = {
        **KnockoffSampler.params,
        "method": choice("sdp", "equi"),
    }

    def __init__(
        self, task: Task, iters: int = 1, *, method: str = "sdp", random_state: RandomState = None
    ) -> None:
        super().__init__(task, None, iters, random_state=random_state)
        self.param_set.set_values(method=method)
