"""Conditional draws from a multivariate normal distribution."""

import numpy as np
import pandas as pd
from attrs import evolve

from xplainfi.base.columns import NUMBERS
from xplainfi.base.table import Draws
from xplainfi.base.types import Array, Name
from xplainfi.core.task import Task
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.moments import Moments, check_complete, finite_matrix, square_root
from xplainfi.samplers.request import Request
from xplainfi.samplers.sampler import FeatureSampler

_SINGULAR = 1e-10


def normal_draws(
    sampler: FeatureSampler,
    request: Request,
    moments: Moments,
    centres: Array,
    covariance: Array,
    fitted_share: float,
) -> Draws:
    """Draw normal z-scores around centres by feature and row, and return them as columns.

    `fitted_share` is how much of the squared distance between a draw and the real value, to which
    an importance is about proportional, is set by the fitted covariance.
    """
    at, shape = moments.at(request.features), (request.n_repeats, len(request.table))
    scaled, noise = square_root(covariance) * moments.sd[at, None], request.normals()
    values = noise * scaled if len(at) == 1 else scaled @ noise
    values = values.reshape(len(at), *shape)
    values += (moments.mean[at, None] + moments.sd[at, None] * centres)[:, None]
    columns = zip(request.features, values.reshape(len(at), -1), strict=True)
    draws = Draws.fresh({name: sampler.codecs[name].decode(x) for name, x in columns}, *shape)
    return evolve(draws, fit_variance=fitted_share**2 * moments.variance_of_variance(at))


class ConditionalGaussianSampler(ConditionalSampler):
    """Draws features from a multivariate normal distribution, given the conditioning columns.

    This is least squares plus normal noise: fast, and right if the features are jointly normal.
    Integers are rounded. Collinear and constant columns work; with more columns than rows, the
    correlations are shrunk.

    Parameters
    ----------
    task : Task
        Its features must be numbers, none missing.
    conditioning_set, random_state
        See `ConditionalSampler`.

    Examples
    --------
    >>> from xplainfi import ConditionalGaussianSampler, sim_dgp_correlated
    >>> sampler = ConditionalGaussianSampler(sim_dgp_correlated(5000, r=0.8, random_state=1))
    >>> drawn = sampler.sample("x1", conditioning_set="x2", random_state=1)
    >>> print(round(drawn["x1"].corr(drawn["x2"]), 1))
    0.8
    """

    label = "Multivariate normal"
    feature_types = NUMBERS

    def check_columns(self, task: Task, names: list[Name]) -> None:
        """Raise an error unless the sampler can work with some columns of a method's task."""
        super().check_columns(task, names)
        check_complete(self, task, names)

    def _moments(self, names: list[Name]) -> Moments:
        columns = list(self.in_order([*self.task.feature_names, *names]))
        return self.learned(("moments", *columns), lambda: Moments.of(self, columns))

    @property
    def mu(self) -> pd.Series:
        """The features' means."""
        return pd.Series(self._moments([]).mean, self.task.feature_names)

    @property
    def sigma(self) -> pd.DataFrame:
        """The features' covariance matrix."""
        return self._moments([]).covariance()

    def _draw(self, request: Request) -> Draws:
        moments = self._moments(request.features + request.given)
        drawn, given = moments.at(request.features), moments.at(request.given)
        both = np.sort(np.append(drawn, given))
        # One inverse serves every feature that is conditioned on all the others.
        precision = self.learned(("precision", both.tobytes()), lambda: _precision(moments, both))
        if precision is None:
            block = moments.correlation[np.ix_(given, given)]
            cross = moments.correlation[np.ix_(drawn, given)]
            slopes = cross @ np.linalg.pinv(block, _SINGULAR, hermitian=True)
            covariance = moments.correlation[np.ix_(drawn, drawn)] - slopes @ cross.T
        else:
            rows = precision[np.searchsorted(both, drawn)]
            covariance = np.linalg.inv(rows[:, np.searchsorted(both, drawn)])
            slopes = -covariance @ rows[:, np.searchsorted(both, given)]
        centres = (
            slopes @ moments.scores(finite_matrix(self, request.table, request.given), given).T
        )
        return normal_draws(self, request, moments, centres, covariance, 0.5)


def _precision(moments: Moments, at: Array) -> Array | None:
    """Return the inverse of some columns' correlation matrix; None if they are collinear."""
    wide = len(at) >= len(moments.z)
    correlation = moments.shrunk(at) if wide else moments.correlation[np.ix_(at, at)]
    values, vectors = np.linalg.eigh(correlation)
    return vectors / values @ vectors.T if values[0] > _SINGULAR * values[-1] else None
