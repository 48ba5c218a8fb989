"""The base of the methods that compare a baseline with the score after each intervention."""

from typing import Self, cast

import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.core.measure import Measure
from xplainfi.engine.intervention import Intervention
from xplainfi.engine.recording import Record
from xplainfi.engine.run import run
from xplainfi.methods.checkpoint import Folder
from xplainfi.methods.method import FeatureImportanceMethod
from xplainfi.results.comparison import ComparisonResult
from xplainfi.samplers.knockoff import KnockoffSampler

_MOST_SCORES = 10**8


class ComparisonMethod(FeatureImportanceMethod):
    """The base of the perturbation and refit methods, and of your own of their kind.

    A subclass's `compute` makes an `Intervention` with one item per feature set, and passes it to
    `compute_with`. See `FeatureImportanceMethod` for the parameters.

    Examples
    --------
    >>> from xplainfi import LOCO, PFI, ComparisonMethod
    >>> issubclass(PFI, ComparisonMethod) and issubclass(LOCO, ComparisonMethod)
    True
    """

    def compute_with(
        self,
        intervention: Intervention[Record],
        n_repeats: int = 1,
        *,
        batch_size: int | None = None,
        store_models: bool = True,
        store_rows: bool | None = None,
        checkpoint: Folder = None,
        adds_features: bool = False,
        factor: float = 1.0,
    ) -> Self:
        """Run an intervention in every iteration, keep the result, and return the method.

        Parameters
        ----------
        intervention : Intervention
            Gives a `Record` for each of `feature_sets`.
        n_repeats : int
            The number of repeats in each record.
        batch_size, store_models, store_rows, checkpoint
            As in `PerturbationImportance.compute`.
        adds_features, factor
            As in `ComparisonResult`.
        """
        if (n_scores := len(intervention) * n_repeats * len(self.resampling)) > _MOST_SCORES:
            raise InputError(
                f"Features x repeats x iterations make {n_scores:,} scores; the limit is "
                f"{_MOST_SCORES:,}. Lower `n_repeats`: a few hundred leave hardly any noise."
            )
        store_rows = self._stores_rows(store_rows, len(intervention) * n_repeats)
        setup = self._setup(batch_size, store_models, store_rows, checkpoint, intervention)
        folds = run(setup, intervention, self.n_jobs, type(self).__name__)
        records = tuple(tuple(fold.records) for fold in folds)
        own = {"records": records, "adds_features": adds_features, "factor": factor}
        own["knockoffs"] = isinstance(getattr(self, "sampler", None), KnockoffSampler)
        return self._keep(ComparisonResult, setup, folds, **own)

    @property
    def result(self) -> ComparisonResult:
        """The result of the last `compute`."""
        return cast(ComparisonResult, super().result)

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the scores of every feature, iteration and repeat.

        Parameters
        ----------
        relation, measure
            As in `importance`.

        Returns
        -------
        DataFrame
            `feature`, `iter_rsmp`, `iter_repeat`, ``<measure id>_baseline``,
            ``<measure id>_post`` and `importance`.
        """
        return self.result.scores(self._relation(relation), measure=measure)

    def obs_loss(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the loss of every test row, before and after each intervention.

        Parameters
        ----------
        relation, measure
            As in `importance`. The measure needs a row-wise loss.

        Returns
        -------
        DataFrame
            `feature`, `iter_rsmp`, `iter_repeat`, `row_ids`, `loss_baseline`, `loss_post` and
            `obs_importance`.
        """
        return self.result.obs_loss(self._relation(relation), measure=measure)

    @property
    def predictions(self) -> pd.DataFrame:
        """A `Prediction` for every iteration, feature and repeat, after the intervention."""
        return self.result.predictions
