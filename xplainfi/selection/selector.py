"""A scikit-learn selector that keeps the most important, or the significant, features."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from xplainfi.base.checks import check_choice, check_count
from xplainfi.base.errors import InputError, XplainfiWarning
from xplainfi.base.frames import read_column
from xplainfi.base.params import real
from xplainfi.base.seeds import draw_seed
from xplainfi.base.types import Array, RandomState
from xplainfi.core.as_learner import as_learner
from xplainfi.core.task import Task
from xplainfi.core.task_types.classification import as_task_classif
from xplainfi.core.task_types.regression import as_task_regr
from xplainfi.core.task_types.survival import as_task_surv
from xplainfi.methods.cfi import CFI
from xplainfi.methods.method import FeatureImportanceMethod

_ADJUSTMENTS = {"fdr": "BH", "fwer": "holm"}


class ImportanceSelector(SelectorMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Keeps the top `k` features, or those that are significant.

    `fit` runs an importance method on held-out folds of the data that it is given, so the selector
    can stand in a pipeline under cross-validation. Significance is a one-sided `cpi` t test on all
    folds. With the default method it asks whether a feature adds to the others, so of two
    near copies it keeps neither; use `k` with `PFI` or `MarginalSAGE` if that is not wanted.

    It also predicts, with the estimator trained on *all* the columns given to `fit`. So `RFE` and
    `RFECV` can eliminate features by its importances.

    Parameters
    ----------
    estimator : estimator, Learner or str
        The regressor, classifier or survival model whose importances count. It is trained in each
        fold.
    method : class or callable
        A method such as `PFI`; by default `CFI`. It is called with the task, the learner, the
        measure and the resampling, and with `n_jobs`, `random_state` and `method_params`.
    k : int, optional
        How many features to keep. By default, the significant ones.
    alpha : float
        The level.
    control : {"fdr", "fwer"}
        The false discovery rate (Benjamini-Hochberg), or the family-wise error rate (Holm).
    cv : int, Resampling or splitter
        The folds.
    measure : Measure, str or scorer, optional
        As in the method.
    method_params : dict, optional
        More arguments of the method, such as `n_repeats`. A `sampler` is given as its class.
    n_jobs, random_state
        As in the method.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        The importances, with 0 for negative ones, which `RFE` would otherwise square.
    importance_ : DataFrame
        The method's table, with adjusted p-values unless `k` is given.
    learner_ : Learner
        The estimator, trained on all rows and columns.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from xplainfi import ImportanceSelector, sim_dgp_correlated
    >>> data = sim_dgp_correlated(500, random_state=1).data()
    >>> selector = ImportanceSelector(LinearRegression(), random_state=1)
    >>> selector.fit(data.drop(columns="y"), data["y"]).get_feature_names_out().tolist()
    ['x1', 'x3']
    """

    def __init__(
        self,
        estimator: Any,
        method: Callable[..., FeatureImportanceMethod] | None = None,
        *,
        k: int | None = None,
        alpha: float = 0.05,
        control: str = "fdr",
        cv: Any = 5,
        measure: Any = None,
        method_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.k = k
        self.alpha = alpha
        self.control = control
        self.cv = cv
        self.measure = measure
        self.method_params = method_params
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _task(self, X: Any, y: Any, task_type: str | None, groups: Any) -> Task:
        if task_type not in ("regr", "classif", "surv"):
            raise InputError("`estimator` must say that it is for numbers, classes or survival.")
        if not is_into_dataframe(X) or y is None:
            finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
            X, y = check_X_y(X, y, ensure_all_finite=finite, ensure_min_samples=2, estimator=self)
        task: Task
        if task_type == "surv":
            task = as_task_surv(X, y)
        elif task_type == "regr":
            task = as_task_regr(X, np.asarray(y))
        else:
            task = as_task_classif(X, read_column(np.ravel(y)))
        if groups is not None:
            return task.cbind({"..group": read_column(groups)}).set_col_roles("..group", "group")
        return task.set_col_roles(
            task.target_names,
            add_to="stratum" if task.n_classes and isinstance(self.cv, int) else [],
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Compute the importances. `groups` keeps dependent rows in one fold, and in the test."""
        adjustment = _ADJUSTMENTS[check_choice("control", self.control, _ADJUSTMENTS)]
        if self.k is not None and (self.alpha, self.control) != (0.05, "fdr"):
            raise InputError("Pass `k`, or `alpha` and `control`, but not both.")
        k = None if self.k is None else check_count("k", self.k)
        alpha = real(None, 0, 1).check("alpha", self.alpha)
        learner = as_learner(clone(self.estimator, safe=False)).reset()
        task = self._task(X, y, learner.task_type, groups)
        validate_data(self, X if is_into_dataframe(X) else np.asarray(X), skip_check_array=True)
        extra = dict(self.method_params or {})
        if isinstance(extra.get("sampler"), type):
            extra["sampler"] = extra["sampler"](task)
        extra |= {"n_jobs": self.n_jobs, "random_state": self.random_state}
        # The concordance, which is the default for survival, has no test on rows.
        measure = self.measure or (
            "surv.graf" if k is None and learner.task_type == "surv" else None
        )
        method = (self.method or CFI)(task, learner, measure, self.cv, **extra)
        if method.groups is not None or len(method.features) < task.n_features:
            raise InputError("The selector assesses every feature; drop `groups` and `features`.")
        if k is None and "cpi" not in method.ci_methods:
            raise InputError(
                f"{type(method).__name__} has no test of whether a feature is relevant (comparing "
                "refitted models is not one). Pass `k`, or use CFI."
            )
        test: dict[str, Any] = {
            "ci_method": "cpi",
            "alternative": "greater",
            "p_adjust": adjustment,
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*folds are pooled", XplainfiWarning)
            self.importance_ = method.compute().importance(**test if k is None else {})
        importances = self.importance_["importance"].to_numpy()
        self.feature_importances_ = importances.clip(min=0)
        if k is None:
            self.support_ = self.importance_["p_value"].to_numpy() <= alpha
        else:
            self.support_ = np.argsort(np.argsort(-importances, kind="stable")) < k
        if task.n_classes:
            self.classes_ = np.unique(np.ravel(y))
            learner.predict_type = "prob" if self._has_probabilities() else "response"
        self.learner_ = learner.fitted(task, task.row_ids, draw_seed(self.random_state))
        return self

    def _has_probabilities(self) -> bool:
        return "prob" in as_learner(self.estimator).predict_types

    def _predicted(self, X: Any) -> Any:
        check_is_fitted(self)
        as_it_is = is_into_dataframe(X) and hasattr(self, "feature_names_in_")
        finite = "allow-nan" if get_tags(self).input_tags.allow_nan else True
        checks = {} if as_it_is else {"ensure_all_finite": finite}
        X = validate_data(self, X, reset=False, skip_check_array=as_it_is, **checks)
        names = self.importance_["feature"].tolist()
        return self.learner_.predict_newdata(X if as_it_is else pd.DataFrame(X, columns=names))

    def predict(self, X: Any) -> Array:
        """Return the estimator's predictions from all columns."""
        return np.asarray(self._predicted(X).response)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """Return the estimator's probabilities from all columns, in the order of `classes_`."""
        return np.asarray(self._predicted(X).prob[self.classes_.tolist()])

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy of `predict`, or its R²."""
        from sklearn.metrics import accuracy_score, r2_score

        return float((accuracy_score if is_classifier(self) else r2_score)(y, self.predict(X)))

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.asarray(self.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if as_learner(self.estimator).task_type == "classif":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tagged = hasattr(self.estimator, "__sklearn_tags__")
        tags.input_tags.allow_nan = not tagged or get_tags(self.estimator).input_tags.allow_nan
        return tags
