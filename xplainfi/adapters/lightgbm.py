"""LightGBM: its estimators, and the native `Booster`."""

from typing import Any

from xplainfi.adapters.boosters import Booster, by_objective
from xplainfi.adapters.library import LIBRARIES, Columns, Predictor, Rows
from xplainfi.base.classes import is_instance
from xplainfi.base.types import Array
from xplainfi.core.task import Task

# Each setting has these aliases, by LightGBM's list of parameters.
_CATEGORICAL = (
    "categorical_feature",
    "cat_feature",
    "categorical_column",
    "cat_column",
    "categorical_features",
)
_EARLY_STOPPING = (
    "early_stopping_round",
    "early_stopping_rounds",
    "early_stopping",
    "n_iter_no_change",
)


class LightGBM(Booster):
    """It reads columns by position, whatever their names, so they are put in its order."""

    package, oldest = "lightgbm", "4.7"
    classes = ("lightgbm.LGBMModel", "lightgbm.Booster")
    records_names = True
    positional = (
        *_CATEGORICAL,
        *("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc"),
        *("feature_contri", "feature_contrib", "feature_penalty", "fc", "fp"),
        *("cegb_penalty_feature_coupled", "cegb_penalty_feature_lazy"),
        *("interaction_constraints", "max_bin_by_feature"),
    )
    threads = ("n_jobs", "nthreads", "nthread", "num_thread", "num_threads")
    links = by_objective(
        identity="regression regression_l2 l2 mse regression_l1 l1 mae huber fair quantile mape",
        exp="poisson gamma tweedie",
        logit="binary cross_entropy xentropy",
    )

    def is_estimator(self, model: Any) -> bool:
        """The native booster is none."""
        return not is_instance(model, "lightgbm.Booster")

    def had_offset(self, model: Any) -> bool | None:
        """Its text shows an `init_score` under most settings."""
        return _had_init_score(getattr(model, "booster_", model))

    def link(self, model: Any) -> str | None:
        """That of its objective, unless a setting changes it."""
        values = model.get_params() if self.is_estimator(model) else model.params
        usual = "binary" if is_instance(model, "lightgbm.LGBMClassifier") else "regression"
        changed = float(values.get("sigmoid", 1)) != 1 or values.get("reg_sqrt") in (True, 1)
        averages = "rf" in (values.get("boosting_type"), values.get("boosting"))
        return None if changed or averages else self.links.get(values.get("objective") or usual)

    def raw_with_offset(self, model: Any, X: Any, offset: Array) -> Any:
        """Its `predict` takes none."""
        return model.predict(X, raw_score=True) + offset

    def predictor(self, model: Any, task: Task) -> Predictor:
        """It gives the probability of class 1, or a column for each of the classes 0, 1, ..."""
        n_classes = max(2, model.num_model_per_iteration())
        return Predictor(model.predict, self.columns(model), list(range(n_classes)))

    def columns(self, model: Any) -> Columns:
        """It calls the columns of an array Column_0, Column_1, ..."""
        names = getattr(model, "booster_", model).feature_name()
        made_up = names == [f"Column_{j}" for j in range(len(names))]
        return Columns(None if made_up else names, len(names))

    def snapshot(self, model: Any) -> Any:
        """A copy of a native booster forgets its best iteration, but predicts up to it."""
        twin = super().snapshot(model)
        if not self.is_estimator(model):
            twin.best_iteration = model.best_iteration
        return twin

    def unfitted(self, model: Any) -> Any:
        """Keep the columns that were declared categorical in the call of `fit`."""
        twin = super().unfitted(model)
        if self.is_fitted(model) and not set(_CATEGORICAL) & set(model.get_params()):
            params = model.booster_.params
            declared = next((params[name] for name in _CATEGORICAL if params.get(name)), ())
            if len(declared) > len(model.booster_.pandas_categorical or ()):
                twin.set_params(categorical_column=list(declared))
        return twin

    def stops_early(self, model: Any) -> bool:
        """It does with a positive `early_stopping_round`."""
        values = model.get_params()
        return any((values.get(name) or 0) > 0 for name in _EARLY_STOPPING)

    def fit(self, model: Any, training: Rows, validation: Rows | None) -> None:
        """Fit with an `init_score` or with `eval_X`."""
        extra: dict[str, Any] = {"sample_weight": training.weights, "init_score": training.offset}
        if validation is not None:
            extra |= {"eval_X": validation.X, "eval_y": validation.y}
            extra["eval_sample_weight"] = [validation.weights]
            extra["eval_init_score"] = [validation.offset]
        model.fit(training.X, training.y, **extra)


def _had_init_score(booster: Any) -> bool | None:
    """Tell an `init_score` from the model's text, which does not record it as such.

    Without one, LightGBM starts from the target's mean on the link scale. It adds that to the
    first tree, and sets that tree's shrinkage to 1, unless it is 0. That is common for centred
    targets and balanced classes, but then the root has the value 0 too.
    """
    lines = booster.model_to_string(num_iteration=1).splitlines()
    first_tree = dict(line.split("=", 1) for line in reversed(lines) if "=" in line)
    params = dict(line[1:-1].split(": ", 1) for line in lines if line[:1] == "[" and ": " in line)
    if params.get("boost_from_average") != "1" or "shrinkage" not in first_tree:
        return None
    if first_tree["shrinkage"] == "1":
        return None if params["learning_rate"] == "1" or first_tree["num_leaves"] == "1" else False
    if params["objective"] in ("poisson", "gamma", "tweedie"):
        return True
    all_rows_alike = params["scale_pos_weight"] == "1" and params["bagging_freq"] == "0"
    if params["objective"] not in ("regression", "binary") or not all_rows_alike:
        return None
    root, *others = map(abs, map(float, first_tree["internal_value"].split() or ["0"]))
    shifted = root > 1e-4 * max(others, default=1.0)
    return True if shifted and params["data_sample_strategy"] == "bagging" else None


LIBRARIES.append(LightGBM())
