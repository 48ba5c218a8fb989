"""The same computations in other Python packages. Each returns one value per feature.

Those that have workers or threads get as many as xplainfi may use.
"""

import subprocess
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss

from simulations.runner import HERE, TINY
from simulations.workloads import Workload
from xplainfi.base.threads import count_threads

_SCORERS = {
    "regr.mse": "neg_mean_squared_error",
    "classif.logloss": "neg_log_loss",
    "classif.auc": "roc_auc",
    "classif.acc": "accuracy",
}


def sklearn_pfi(work: Workload, measure: str, n_repeats: int) -> np.ndarray:
    """Run scikit-learn's `permutation_importance`."""
    arguments = {"scoring": _SCORERS[measure], "n_repeats": n_repeats, "n_jobs": count_threads()}
    return permutation_importance(
        work.model, work.X_test, work.y_test, **arguments
    ).importances_mean


def _hidimstat(name: str, work: Workload, n_repeats: int) -> np.ndarray:
    import hidimstat

    classes = {"method": "predict_proba", "loss": log_loss} if is_classifier(work.model) else {}
    method = getattr(hidimstat, name)(
        work.model, n_permutations=n_repeats, n_jobs=count_threads(), **classes
    )
    # It is faster on arrays than on frames.
    X, y, n = work.X.to_numpy(dtype=float), work.y.to_numpy(), work.n_train
    return method.fit(X[:n], y[:n]).importance(X[n:], y[n:])


def hidimstat_pfi(work: Workload, n_repeats: int) -> np.ndarray:
    """Run hidimstat's PFI."""
    return _hidimstat("PFI", work, n_repeats)


def hidimstat_cfi(work: Workload, n_repeats: int) -> np.ndarray:
    """Run hidimstat's CFI, which permutes the residuals of a linear model."""
    return _hidimstat("CFI", work, n_repeats)


def sage_values(
    work: Workload, reference: pd.DataFrame, orderings: int | None = None, kernel: bool = False
) -> np.ndarray:
    """Run sage-importance until it converges, or for so many orderings per test row."""
    import sage

    imputer = sage.MarginalImputer(work.model, reference.to_numpy(dtype=float))
    loss = "cross entropy" if is_classifier(work.model) else "mse"
    estimator = (
        sage.KernelEstimator(imputer, loss, random_state=0)
        if kernel
        else sage.PermutationEstimator(imputer, loss, n_jobs=count_threads(), random_state=0)
    )
    budget: dict[str, Any] = {}
    if orderings is not None:
        budget = {"n_permutations": orderings * len(work.X_test), "detect_convergence": False}
    elif TINY:
        budget = {"thresh": 0.9}
    return estimator(
        work.X_test.to_numpy(dtype=float), work.y_test.to_numpy(), bar=False, **budget
    ).values


def ydf_pfi(work: Workload, n_repeats: int) -> Callable[[], Any]:
    """Fit YDF's own boosting with the settings of an XGBoost model, and return its PFI's call."""
    import ydf

    ydf.verbose(0)
    model = ydf.GradientBoostedTreesLearner(
        label="y",
        task=ydf.Task.REGRESSION,
        num_trees=work.model.n_estimators,
        max_depth=7,  # It counts the root, so this is XGBoost's 6.
        min_examples=1,
        shrinkage=0.3,
        validation_ratio=0.0,
    ).train(work.X.assign(y=work.y)[: work.n_train])
    return lambda: model.analyze(
        work.X_test.assign(y=work.y_test),
        partial_dependence_plot=False,
        conditional_expectation_plot=False,
        shap_values=False,
        permutation_variable_importance_rounds=n_repeats,
        num_threads=count_threads(),
        maximum_duration=None,
    )


def tree_shap(work: Workload) -> np.ndarray:
    """Return XGBoost's mean absolute SHAP values, which explain predictions and not losses."""
    from xgboost import DMatrix

    booster = work.model.get_booster().copy()
    booster.set_param("nthread", count_threads())
    return np.abs(booster.predict(DMatrix(work.X_test), pred_contribs=True)[:, :-1]).mean(axis=0)


def fippy_values(
    work: Workload, method: str, n_repeats: int, n_permutations: int, n_samples: int
) -> np.ndarray:
    """Run fippy's "PFI", "CFI", "Marginal SAGE" or (Gaussian) "Conditional SAGE"."""
    from fippy import Explainer
    from fippy.losses import squared_error
    from fippy.samplers import GaussianSampler

    training = work.X[: work.n_train]
    sampler = GaussianSampler(training) if method.startswith("C") else None
    explainer = Explainer(work.model.predict, training, loss=squared_error, sampler=sampler)
    rows = work.X_test, work.y_test.to_numpy()
    with redirect_stderr(StringIO()):  # Its progress bars have no switch.
        if "SAGE" in method:
            budget = {"n_samples": n_samples, "n_permutations": n_permutations}
            result = explainer.sage(*rows, distribution=method.split()[0].lower(), **budget)
        else:
            result = getattr(explainer, method.lower())(*rows, n_repeats=n_repeats)
    return result.importance()["importance"][work.X.columns].to_numpy()


def r_pfi(work: Workload, n_repeats: int, seed: int, rscript: str) -> dict[str, np.ndarray]:
    """Run R's iml and vip on a linear model, which R fits to the same rows."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        pd.concat([work.y, work.X], axis=1).to_csv(path, index=False)
        arguments = map(str, [HERE / "pfi.R", path, work.n_train, n_repeats, seed])
        lines = subprocess.check_output([rscript, *arguments], text=True).splitlines()
    return dict(zip(["iml", "vip"], np.loadtxt(lines), strict=True))


def hidimstat_knockoffs(X: np.ndarray, y: np.ndarray, fdr: float, seed: int) -> np.ndarray:
    """Mark the features that hidimstat's model-X knockoff filter selects."""
    from hidimstat import ModelXKnockoff

    knockoffs = ModelXKnockoff(random_state=seed)
    knockoffs.fit_importance(X, y)
    return np.asarray(knockoffs.fdr_selection(fdr), dtype=bool)


def knockpy_filter(X: np.ndarray, y: np.ndarray, fdr: float, seed: int) -> np.ndarray:
    """Mark the features that knockpy's filter selects."""
    from knockpy import KnockoffFilter

    np.random.seed(seed)  # noqa: NPY002  (it has no other way to be seeded)
    return KnockoffFilter(ksampler="gaussian", fstat="lasso").forward(X, y, fdr=fdr) > 0
