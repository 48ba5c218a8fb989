"""Evidence: what a result offers a `ci_method`, for one measure and relation."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.inference.statistics.skewed import Component


@frozen(eq=False)
class Splits:
    """What tests need to know about the rows of a computation.

    Attributes
    ----------
    id : str
        The resampling's name, for messages only.
    n_train, n_test : ndarray of shape (n_iterations,)
        The sizes of the sets.
    bootstrapped : bool
        Whether some training set has a row several times.
    are_folds : bool
        Whether all tested rows are tested equally often, as in cross-validation.
    repeats_test_rows : bool
        Whether some row is tested several times.
    shares_rows : bool
        Whether some tested row trains the model that predicts other rows.
    tests_seen_rows : bool
        Whether a model is known to have been trained on some of its test rows.
    groups : ndarray or None
        By row id, a number for the row's group.
    units : ndarray or None
        By row id, a number for its independent unit; None if that is the row.
    unit_name : {"rows", "groups", "stretches of time"}
        What the units are.
    n_ids : int
        All row ids are below this.
    n_units, n_tested_units : int
        How many the task has, and the test sets.
    """

    id: str
    n_train: Array
    n_test: Array
    bootstrapped: bool
    are_folds: bool
    repeats_test_rows: bool
    shares_rows: bool
    tests_seen_rows: bool
    groups: Array | None
    units: Array | None
    unit_name: str
    n_ids: int
    n_units: int
    n_tested_units: int

    def __len__(self) -> int:
        return len(self.n_test)

    def clusters(self, rows: Array) -> Array | None:
        """Number the units among some rows from 0; None if each row is one."""
        return None if self.units is None else np.asarray(pd.factorize(self.units[rows])[0])


@frozen(eq=False)
class RowGains:
    """One value per feature and row, for the rows that were tested and have a weight above 0.

    Attributes
    ----------
    gain : ndarray of shape (n_features, n_rows)
        The row's difference in loss, signed so that larger is more important.
    subtracted : ndarray of shape (n_features, n_rows) or (1, n_rows)
        The term of that difference which is subtracted; the denominator of a ratio.
    weights : ndarray of shape (n_rows,)
        The weights for scoring.
    clusters : ndarray of shape (n_rows,) or None
        The independent units.
    extra_variance : ndarray of shape (n_features,)
        What other sources than these rows add to the variance of the weighted sum of `gain`.
    variance_factor : ndarray of shape (n_features,) or float
        By how much dependence between the rows multiplies their own share of that variance.
    """

    gain: Array
    subtracted: Array
    weights: Array
    clusters: Array | None
    extra_variance: Array
    variance_factor: Array | float = 1.0


@frozen(eq=False, slots=False)
class Evidence:
    """What `CIMethod.estimate` gets.

    Attributes
    ----------
    measure : Measure
        The measure.
    relation : {"difference", "ratio"}
        How scores are compared.
    splits : Splits
        The sizes and the kind of the resampling.
    seed : int
        The computation's seed.
    usual_loss : str
        A mean of row-wise losses for this task type, which messages suggest.
    reads_neighbours : bool
        Whether the model's prediction for a row depends on other rows.
    has_orthogonal : bool
        Whether `by_row` can give the terms of the orthogonal estimate.
    has_predictions : bool
        Whether the predictions were stored, which `halves_of_test_rows` needs.
    family : str
        That of the method.
    halves_of_test_rows, halves_of_data : callable
        Each returns the importances by division, half and feature: for halves of one model's test
        rows, or of all rows with the method run again.
    monte_carlo : callable
        Returns a variance and its degrees of freedom for each random choice of SAGE and SPVIM.
    sampler_variance : callable
        Returns each importance's relative variance from a sampler's fitted parameters.
    rows_digest : callable
        Returns a text that is equal for results that rest on the same rows.
    variance_like_whole : callable or None
        For a segment, returns the variance that it would have if its rows varied as all rows do.
    """

    measure: Measure
    relation: str
    splits: Splits
    seed: int
    usual_loss: str
    reads_neighbours: bool
    has_orthogonal: bool
    has_predictions: bool
    family: str
    halves_of_test_rows: Callable[[], Array]
    halves_of_data: Callable[[], Array]
    monte_carlo: Callable[[], list[Component]]
    sampler_variance: Callable[..., Array]
    rows_digest: Callable[[], str]
    _by_iteration: Callable[[], Array]
    _by_row: Callable[[Measure, str], RowGains]
    variance_like_whole: Callable[[], Array] | None = None

    @property
    def null(self) -> float:
        """The importance of a feature that does not matter."""
        return 1.0 if self.relation == "ratio" else 0.0

    @cached_property
    def by_iteration(self) -> Array:
        """The importances by feature and iteration; NaN where a measure is undefined."""
        return self._by_iteration()

    @property
    def importance(self) -> Array:
        """Their mean over the iterations."""
        return mean_of_defined(self.by_iteration)

    def by_row(self, measure: Measure | None = None, kind: str = "mean") -> RowGains:
        """Return each row's gain.

        Parameters
        ----------
        measure : Measure, optional
            Another form of the measure, as its `as_mean` gives.
        kind : {"mean", "first", "orthogonal"}
            The mean over repeats and iterations, the very first repeat, or the mean less its
            control (`xplainfi.inference.orthogonal`).
        """
        return self._by_row(measure or self.measure, kind)


def mean_of_defined(values: Array) -> Array:
    """Average over the last axis, leaving out NaN."""
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis=-1, where=defined) / defined.sum(axis=-1))
