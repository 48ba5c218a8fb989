"""CatBoost: its classifier and regressor, and the native `CatBoost`."""

from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from xplainfi.adapters.boosters import Booster, by_objective
from xplainfi.adapters.library import LIBRARIES, Columns, Predictor, Rows
from xplainfi.base.classes import is_instance
from xplainfi.base.columns import NUMBERS
from xplainfi.base.errors import InputError
from xplainfi.base.types import Array, Name
from xplainfi.core.task import Task

_EARLY_STOPPING = ("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model")
_VERBOSITY = {"verbose", "silent", "logging_level", "verbose_eval"}
#: The losses for which `boost_from_average` is on, unless there is a `baseline`.
_FROM_AVERAGE = ("RMSE", "MAE", "Quantile", "MAPE")


class CatBoost(Booster):
    """It keeps only the settings that were given, and scikit-learn cannot clone all of them."""

    package, oldest = "catboost", "1.2.10"
    classes = ("catboost.CatBoost",)
    positional = (
        *("cat_features", "text_features", "embedding_features", "ignored_features"),
        *("feature_weights", "first_feature_use_penalties", "per_object_feature_penalties"),
        *("monotone_constraints", "per_float_feature_quantization"),
    )
    threads = ("thread_count",)
    links = by_objective(
        identity="RMSE MAE Quantile MAPE Huber Expectile LogCosh",
        exp="Poisson Tweedie",
        logit="Logloss CrossEntropy",
    )

    def is_estimator(self, model: Any) -> bool:
        """The class that `catboost.train` returns is none, since it predicts raw scores."""
        return is_instance(model, "catboost.CatBoostClassifier", "catboost.CatBoostRegressor")

    def check_fitted(self, model: Any) -> None:
        """Refuse the native class unless it is fitted."""
        if not model.is_fitted():
            raise InputError(
                "`learner` is not fitted. Use CatBoostRegressor or CatBoostClassifier."
            )

    def had_offset(self, model: Any) -> bool | None:
        """Some losses show a `baseline`, since they start from the average without one."""
        if _loss(model) not in _FROM_AVERAGE or "boost_from_average" in model.get_params():
            return None
        if model.get_all_params().get("boost_from_average", True):
            return False
        # A model that continues another does not use it either, but has that one's bias.
        return None if np.any(model.get_scale_and_bias()[1]) else True

    def link(self, model: Any) -> str | None:
        """That of its loss."""
        if model.is_fitted():
            return self.links.get(_loss(model))
        values = model.get_params()
        usual = "Logloss" if is_instance(model, "catboost.CatBoostClassifier") else "RMSE"
        loss = values.get("objective") or values.get("loss_function") or usual
        return self.links.get(str(loss).partition(":")[0])

    def raw_with_offset(self, model: Any, X: Any, offset: Array) -> Any:
        """Add it to what the trees give."""
        return model.predict(X, prediction_type="RawFormulaVal") + offset

    def predictor(self, model: Any, task: Task) -> Predictor:
        """Ask for what its classifier or its regressor would give."""
        labels = model.classes_.tolist() or None
        kind = "Exponent" if _loss(model) in ("Poisson", "Tweedie") else "RawFormulaVal"
        if labels or _loss(model) == "CrossEntropy":
            kind, labels = "Probability", labels or [0, 1]
        return Predictor(partial(model.predict, prediction_type=kind), self.columns(model), labels)

    def is_fitted(self, model: Any) -> bool:
        """It has a method for that."""
        return bool(model.is_fitted())

    def columns(self, model: Any) -> Columns:
        """It calls the columns of an array "0", "1", ..."""
        names = model.feature_names_
        made_up = names == [str(j) for j in range(len(names))]
        return Columns(None if made_up else names, len(names))

    def dtypes(self, model: Any, task: Task, features: list[Name]) -> dict[Name, Any]:
        """It reads text and categories itself, but no missing number other than NaN."""
        gappy = (name for name in features if name in task.backend.missing_counts)
        return {
            name: float
            for name in gappy
            if task.backend.type_of(name) in NUMBERS | {"logical"}
            and task.backend.dtypes[name] not in (np.float32, np.float64)
        }

    def threshold(self, model: Any) -> tuple[int, float] | None:
        """The second of two classes is predicted above the probability threshold."""
        if len(model.classes_) != 2 or (value := model.get_probability_threshold()) == 0.5:
            return None
        return 1, float(np.nextafter(value, 1))

    def unfitted(self, model: Any) -> Any:
        """Build it from its settings, with the kinds of columns that `fit` was told."""
        values = model.get_params()
        if model.is_fitted():
            declared = {
                "cat_features": model.get_cat_feature_indices(),
                "text_features": model.get_text_feature_indices(),
                "embedding_features": model.get_embedding_feature_indices(),
            }
            values = {name: columns for name, columns in declared.items() if columns} | values
        return type(model)().set_params(**values)

    def parameter_names(self, model: Any) -> list[str]:
        """`get_params` lists only those that are set."""
        return list(signature(type(model)).parameters)

    def prepare_fit(self, model: Any, seed: int) -> None:
        """Unless told otherwise, seed it, and keep it from printing and from writing files."""
        given = set(model.get_params())
        if not given & {"random_seed", "random_state"}:
            model.set_params(random_seed=seed)
        if not given & _VERBOSITY:
            model.set_params(verbose=False)
        if not given & {"allow_writing_files", "train_dir"}:
            model.set_params(allow_writing_files=False)

    def thread_settings(self, model: Any, most: int) -> dict[str, int]:
        """The settings of a fitted model cannot be changed."""
        return {} if model.is_fitted() else super().thread_settings(model, most)

    def stops_early(self, model: Any) -> bool:
        """It does with an overfitting detector, or with `use_best_model`."""
        values = model.get_params()
        return any(values.get(name) for name in _EARLY_STOPPING)

    def fit(self, model: Any, training: Rows, validation: Rows | None) -> None:
        """Fit with a `baseline` or an `eval_set`, which has to be a `Pool` to have weights."""
        from catboost import Pool

        values = model.get_params()
        kinds = {f"{k}_features": values.get(f"{k}_features") for k in ("cat", "text", "embedding")}
        train, held_out = (
            rows and Pool(rows.X, rows.y, weight=rows.weights, baseline=rows.offset, **kinds)
            for rows in (training, validation)
        )
        model.fit(train, eval_set=held_out)


def _loss(model: Any) -> str:
    """Return the name of a fitted model's loss, without its parameters."""
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


LIBRARIES.append(CatBoost())
