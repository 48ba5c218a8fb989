"""The mean and covariance that the Gaussian samplers rest on."""

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.errors import InputError, listing
from xplainfi.base.standardise import Standardiser
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name
from xplainfi.core.task import Task
from xplainfi.samplers.sampler import FeatureSampler


def finite_matrix(sampler: FeatureSampler, table: Table, names: list[Name]) -> Array:
    """Return some columns as floats, having checked that none is missing."""
    matrix = table.matrix(names, sampler.codecs)
    if not np.isfinite(matrix).all():
        bad = [
            name
            for name, column in zip(names, matrix.T, strict=True)
            if not np.isfinite(column).all()
        ]
        raise InputError(
            f"{type(sampler).__name__} cannot handle the missing or infinite values in "
            f"{listing(bad)}. Use ConditionalResidualSampler, which takes missing values."
        )
    return matrix


def check_complete(sampler: FeatureSampler, task: Task, names: list[Name]) -> None:
    """Raise the error of `finite_matrix` before any work, if a task has missing values."""
    if suspects := [name for name in names if name in task.backend.missing_counts]:
        finite_matrix(sampler, task.table(task.row_ids, suspects), suspects)


@frozen(eq=False)
class Moments:
    """Sample moments of some columns.

    Attributes
    ----------
    position : dict of column label to int
        Where each column stands.
    mean, sd : ndarray
        Over n - 1; `sd` is 0 for a constant column.
    z : ndarray of shape (n_rows, n_columns)
        The z-scores.
    correlation : ndarray
        A constant column counts as uncorrelated with the others.
    """

    position: dict[Name, int]
    mean: Array
    sd: Array
    z: Array
    correlation: Array

    @classmethod
    def of(cls, sampler: FeatureSampler, names: list[Name]) -> "Moments":
        """Estimate from a sampler's training rows."""
        X = finite_matrix(sampler, sampler.training, names)
        standardiser = Standardiser.of(X, ddof=1)
        z = standardiser(X)
        correlation = z.T @ z / max(1, len(z) - 1)
        np.fill_diagonal(correlation, 1)
        return cls(
            {name: j for j, name in enumerate(names)},
            standardiser.mean,
            standardiser.sd,
            z,
            correlation,
        )

    def at(self, names: list[Name]) -> Array:
        """Return the positions of some columns."""
        return np.array([self.position[name] for name in names], dtype=np.intp)

    def scores(self, X: Array, at: Array) -> Array:
        """Return the z-scores of the columns at some positions; those of a constant one are 0."""
        return Standardiser(self.mean[at], self.sd[at])(X)

    def variance_of_variance(self, at: Array) -> float:
        """Return the relative variance of some columns' sample variances: (kurtosis - 1) / n."""
        return float(np.square(self.z[:, at]).var(axis=0).mean() / len(self.z))

    def shrunk(self, at: Array) -> Array:
        """Return the Ledoit-Wolf correlation of some columns, which is positive definite."""
        from sklearn.covariance import ledoit_wolf_shrinkage

        share = max(ledoit_wolf_shrinkage(self.z[:, at], assume_centered=True), 1e-6)
        return np.asarray((1 - share) * self.correlation[np.ix_(at, at)] + share * np.eye(len(at)))

    def covariance(self) -> pd.DataFrame:
        """Return the covariance matrix."""
        names = list(self.position)
        return pd.DataFrame(self.correlation * np.outer(self.sd, self.sd), names, names)


def square_root(covariance: Array) -> Array:
    """Return the symmetric square root of a matrix that may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.where(values > 1e-13, values, 0)) @ vectors.T)
