"""Needs: what an intervention declares, so that the engine need not know who calls it."""

from collections.abc import Sequence

from attrs import frozen

from xplainfi.base.types import Name


@frozen
class Needs:
    """What an intervention needs of each iteration.

    Attributes
    ----------
    predictions_per_row : float
        How many perturbed copies of each test row it passes to the iteration's evaluator. This
        decides whether a fast one is worth its set-up; with 0 there is none.
    averages_draws : bool
        Whether it averages a row's predictions over draws. The evaluator then gives only what can
        be averaged, such as probabilities, and a model that reads other rows is refused.
    features : list of column labels or None
        The features of the iteration's model; None for all.
    columns : list of column labels
        Columns that it reads besides the task's features.
    like_for_like : bool
        Whether a model of fewer features keeps the full one's `mtry`, and that of none predicts
        each measure's best constant.
    marginalises : bool
        Whether it calls the evaluator's `marginalise` rather than its `replace`.

    Examples
    --------
    >>> from xplainfi import Needs
    >>> Needs(predictions_per_row=100, averages_draws=True).features is None
    True
    """

    predictions_per_row: float = 0
    averages_draws: bool = False
    features: list[Name] | None = None
    columns: Sequence[Name] = ()
    like_for_like: bool = False
    marginalises: bool = False
