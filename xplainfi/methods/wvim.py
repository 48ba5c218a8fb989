"""The methods that refit the learner: WVIM, and LOCO as its special case."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from xplainfi.base.checks import as_names, check_choice, check_names
from xplainfi.base.params import ParamSet, choice, flag, integer
from xplainfi.base.types import Names, RandomState
from xplainfi.core.measure import Measure
from xplainfi.core.task import Task
from xplainfi.engine.refit import Refit
from xplainfi.methods.checkpoint import Folder
from xplainfi.methods.comparison import ComparisonMethod
from xplainfi.results.result import RELATIONS

_DIRECTIONS = ("leave-out", "leave-in")
_PARAMS = {
    "relation": choice(*RELATIONS),
    "n_repeats": integer(1, 1, 10_000),
    "batch_size": integer(None),
    "like_for_like": flag(True),
}


def wvim_design_matrix(
    all_features: Names, feature_names: Any = None, direction: str = "leave-out"
) -> pd.DataFrame:
    """Return which features are in the model of each refit.

    Parameters
    ----------
    all_features : list of column labels
        The columns of the result.
    feature_names : list of column labels, or dict of name to list of them, optional
        The features or groups that get a row; by default all features.
    direction : {"leave-out", "leave-in"}
        Whether a row's model has all but its features, or only these.

    Examples
    --------
    >>> from xplainfi import wvim_design_matrix
    >>> wvim_design_matrix(["a", "b", "c"], {"ab": ["a", "b"], "c": "c"})
            a      b      c
    ab  False  False   True
    c    True   True  False
    """
    columns = as_names(all_features)
    leave_in = check_choice("direction", direction, _DIRECTIONS) == "leave-in"
    if not isinstance(feature_names, Mapping):
        feature_names = {
            name: name for name in as_names(columns if feature_names is None else feature_names)
        }
    sets = [
        set(check_names("feature_names", names, columns, "feature"))
        for names in feature_names.values()
    ]
    rows = [[(name in each) == leave_in for name in columns] for each in sets]
    return pd.DataFrame(rows, index=list(feature_names), columns=columns)


class WVIM(ComparisonMethod):
    """Williamson's variable importance: compare models trained with and without some features.

    For a user's estimator a left-out column is held constant, so that every setting keeps its
    column. Only a plain linear, discriminant, kernel or neighbour model loses the column.

    Parameters
    ----------
    task, learner, measure, resampling, features, groups, n_jobs, random_state
        See `FeatureImportanceMethod`. A fitted learner is refitted from its settings.
    direction : {"leave-out", "leave-in"}
        Compare the model without a feature with the full model, or the model of only that feature
        with the featureless learner.
    label : str, optional
        A readable name.
    n_repeats : int
        The number of refits per feature and iteration, each with another seed.
    batch_size : int, optional
        The most rows per call of a model.
    like_for_like : bool
        A forest of fewer features keeps the full one's number of candidates per split, and the
        model of no feature predicts the constant that is best for the measure. Otherwise noise can
        look important. False gives R's behaviour.

    Examples
    --------
    >>> from xplainfi import WVIM, sim_dgp_correlated
    >>> task = sim_dgp_correlated(5000, random_state=1)
    >>> groups = {"correlated": ["x1", "x2"], "independent": ["x3", "x4"]}
    >>> WVIM(task, "regr.lm", groups=groups, random_state=1).compute().importance().round(0)
           feature  importance
    0   correlated         4.0
    1  independent         1.0
    """

    family = "refit"
    refits = True

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        groups: Any = None,
        direction: str = "leave-out",
        label: str = "Williamson's variable importance",
        n_repeats: int = 1,
        batch_size: int | None = None,
        *,
        like_for_like: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._direction = check_choice("direction", direction, _DIRECTIONS)
        param_set = ParamSet(
            _PARAMS,
            n_repeats=n_repeats,
            batch_size=batch_size,
            like_for_like=None if like_for_like is True else like_for_like,
        )
        super().__init__(
            task, learner, measure, resampling, features, groups, param_set, label,
            n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip

    @property
    def direction(self) -> str:
        """Whether features are left out or left in."""
        return self._direction

    @property
    def design(self) -> pd.DataFrame:
        """Which features are in the model of each refit."""
        return wvim_design_matrix(self.task.feature_names, self.feature_sets, self.direction)

    def compute(
        self,
        store_models: bool = True,
        *,
        store_rows: bool | None = None,
        checkpoint: Folder = None,
    ) -> Self:
        """Do the work, and return the method. If it fails, the earlier result stays.

        Parameters
        ----------
        store_models : bool
            Keep the baseline models in `resample_result`.
        store_rows : bool, optional
            Keep every refit's predictions, as `obs_loss` and `predictions` need. By default they
            are kept up to about 130 MB. All tests work either way.
        checkpoint : path, optional
            A folder that keeps finished work. After an interruption, the same call does only what
            is missing. It holds pickles, so use only your own.
        """
        values, design, leave_in = self._values(), self.design, self.direction == "leave-in"
        subsets = [design.columns[row].tolist() for row in design.to_numpy()]
        return self.compute_with(
            Refit(subsets, values["n_repeats"], [] if leave_in else None, values["like_for_like"]),
            values["n_repeats"],
            batch_size=values["batch_size"],
            store_models=store_models,
            store_rows=store_rows,
            checkpoint=checkpoint,
            adds_features=leave_in,
        )

    def importance(  # type: ignore[override]
        self,
        relation: str | None = None,
        standardize: bool = False,
        ci_method: str = "none",
        conf_level: float = 0.95,
        alternative: str = "two.sided",
        test: str | None = None,
        B: int | None = None,
        aggregator: Any = None,
        p_adjust: str = "none",
        *,
        measure: Measure | str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return each feature's importance; see `FeatureImportanceMethod.importance`.

        "lei" compares two fitted models, which is not a test of relevance.

        Parameters
        ----------
        ci_method : {"none", "auto", "raw", "nadeau_bengio", "quantile", "lei", "influence"}
            "lei" tests the loss differences of the test rows (Lei et al. 2018), and adds the
            column `estimate`, which the interval is for. "influence" gives the cross-fitted
            interval of Williamson et al. (2023), for a mean loss, R² or AUC, with a floor on the
            variance that keeps it valid at 0.
        test : {"wilcoxon", "t", "fisher", "binomial"}
            For "lei". They estimate the pseudo-median, the mean, the mean and the median. "t" and
            "fisher" honour weights and row groups; the other two refuse them, and drop zeros.
        B : int
            The number of sign flips for "fisher"; 1999 by default.
        aggregator : {"median", "mean"} or callable
            For "lei": turns a feature's loss differences into its `importance`.
        """
        options |= {"test": test, "B": B, "aggregator": aggregator, "measure": measure}
        return super().importance(
            relation, standardize, ci_method, conf_level, alternative, p_adjust, **options
        )

    def _describe(self) -> tuple[str, dict[str, object]]:
        title, facts = super()._describe()
        return title, facts | {"Direction": self.direction, "Evaluator": None}


class LOCO(WVIM):
    """Leave one covariate out: how much worse the learner does without a feature.

    Parameters
    ----------
    task, learner, measure, resampling, features, n_repeats, batch_size, n_jobs, random_state
        See `WVIM`.
    like_for_like : bool
        See `WVIM`.

    Examples
    --------
    >>> from xplainfi import LOCO, sim_dgp_independent
    >>> task = sim_dgp_independent(5000, random_state=1)
    >>> loco = LOCO(task, "regr.lm", features=["important1", "important2"], random_state=1)
    >>> loco.compute().importance().round(0)
          feature  importance
    0  important1         4.0
    1  important2         1.0
    """

    def __init__(
        self,
        task: Task,
        learner: Any,
        measure: Any = None,
        resampling: Any = None,
        features: Names | None = None,
        n_repeats: int = 1,
        batch_size: int | None = None,
        *,
        like_for_like: bool = True,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            task, learner, measure, resampling, features, None, "leave-out",
            "Leave one covariate out", n_repeats, batch_size,
            like_for_like=like_for_like, n_jobs=n_jobs, random_state=random_state,
        )  # fmt: skip
