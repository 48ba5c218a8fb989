"""Second-order Gaussian knockoffs (Candès et al. 2018)."""

import numpy as np

from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name
from xplainfi.samplers.gaussian import normal_draws
from xplainfi.samplers.knockoff_solvers import equicorrelated, semidefinite
from xplainfi.samplers.moments import Moments, finite_matrix
from xplainfi.samplers.request import Request
from xplainfi.samplers.sampler import FeatureSampler


def _solve(sampler: FeatureSampler, names: list[Name], method: str) -> tuple[Moments, Array, Array]:
    moments = Moments.of(sampler, names)
    correlation = moments.correlation
    if np.linalg.eigvalsh(correlation)[0] <= 1e-8:
        correlation = moments.shrunk(np.arange(len(names)))
    s = (semidefinite if method == "sdp" else equicorrelated)(correlation)
    return moments, s, s[:, None] * np.linalg.inv(correlation)


def gaussian_knockoffs(sampler: FeatureSampler, request: Request, method: str) -> Draws:
    """Draw knockoffs that match the means and covariances of a sampler's rows."""
    names = list(sampler.in_order(request.features + request.given))
    moments, s, pull = sampler.learned(("solution", *names), lambda: _solve(sampler, names, method))
    at = moments.at(request.features)
    z = moments.scores(finite_matrix(sampler, request.table, names), np.arange(len(names))).T
    covariance = 2 * np.diag(s[at]) - pull[np.ix_(at, at)] * s[at]
    # With s = 1 a knockoff is an independent draw. The smaller s is, the more the fit decides it.
    return normal_draws(
        sampler, request, moments, z[at] - pull[at] @ z, covariance, 1 - s[at].mean() / 2
    )
