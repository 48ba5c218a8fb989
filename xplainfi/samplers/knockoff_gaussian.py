"""Second-order Gaussian knockoffs (Candès et al. 2018)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from xplainfi.base.columns import NUMBERS
from xplainfi.base.params import Param, choice
from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name, RandomState
from xplainfi.core.task import Task
from xplainfi.samplers.gaussian import normal_draws
from xplainfi.samplers.knockoff import KnockoffSampler
from xplainfi.samplers.knockoff_solvers import equicorrelated, semidefinite
from xplainfi.samplers.moments import Moments, check_complete, finite_matrix
from xplainfi.samplers.request import Request
from xplainfi.samplers.sampler import FeatureSampler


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
    params: ClassVar[Mapping[str, Param]] = {
        **KnockoffSampler.params,
        "method": choice("sdp", "equi"),
    }
    feature_types = NUMBERS
    learns = True

    def __init__(
        self, task: Task, iters: int = 1, *, method: str = "sdp", random_state: RandomState = None
    ) -> None:
        FeatureSampler.__init__(self, task, random_state=random_state, iters=iters, method=method)

    def check_columns(self, task: Task, names: list[Name]) -> None:
        """Raise an error unless the sampler can work with some columns of a method's task."""
        super().check_columns(task, names)
        check_complete(self, task, names)

    def _solve(self, names: list[Name]) -> tuple[Moments, Array, Array]:
        moments = Moments.of(self, names)
        correlation = moments.correlation
        if np.linalg.eigvalsh(correlation)[0] <= 1e-8:
            correlation = moments.shrunk(np.arange(len(names)))
        s = (semidefinite if self.param_set["method"] == "sdp" else equicorrelated)(correlation)
        return moments, s, s[:, None] * np.linalg.inv(correlation)

    def _draw(self, request: Request) -> Draws:
        names = list(self.in_order(request.features + request.given))
        moments, s, pull = self.learned(("solution", *names), lambda: self._solve(names))
        at = moments.at(request.features)
        z = moments.scores(finite_matrix(self, request.table, names), np.arange(len(names))).T
        covariance = 2 * np.diag(s[at]) - pull[np.ix_(at, at)] * s[at]
        return normal_draws(self, request, moments, z[at] - pull[at] @ z, covariance)
