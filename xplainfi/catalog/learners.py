"""The table of learners: R's keys, hyperparameters and defaults."""

from itertools import product
from typing import Any

from xplainfi.base.errors import InputError
from xplainfi.base.params import Param, choice, flag, integer, real
from xplainfi.catalog.table_learner import Recipe, add_learner
from xplainfi.core.learner import Learner
from xplainfi.forests.conditional_inference import parameters
from xplainfi.forests.ctree import CTREE_PARAMS

_PLAIN = ("multiclass",)
_WEIGHTED = (*_PLAIN, "weights")
_ROBUST = (*_WEIGHTED, "missings")
_SEED = integer(None, 0)
_EARLY_STOPPING = {"early_stopping_rounds": integer(None), "validate": real(None, 0, 1)}


def _share(default: float | None) -> Param:
    return real(default, 0, 1)


add_learner(
    "featureless",
    Recipe(
        "Featureless baseline",
        "simple.featureless",
        {"robust": flag(False), "link": choice("identity", "exp", "logit")},
        None,
        (*_ROBUST, "offset", "quantiles"),
    ),
    "regr",
)
add_learner(
    "featureless",
    Recipe(
        "Featureless baseline",
        "simple.featureless",
        {"method": choice("mode", "sample", "weighted.sample")},
        None,
        (*_ROBUST, "offset"),
        "A tie for the most frequent class goes to the first in sorted order, not a random one.",
    ),
    "classif",
)
add_learner(
    "lm",
    Recipe("Least squares", "linear.lm", {}, "dummies", ("weights", "offset", "multioutput")),
    "regr",
)
add_learner(
    "log_reg",
    Recipe(
        "Logistic regression",
        "linear.logistic",
        {"maxit": integer(100)},
        "dummies",
        ("weights", "offset"),
    ),
    "classif",
)
add_learner(
    "multinom",
    Recipe(
        "Multinomial logistic regression",
        "linear.logistic",
        {"decay": real(0.0), "maxit": integer(100), "trace": flag(False)},
        "dummies",
        _WEIGHTED,
        "`decay` spares the intercepts and treats all classes alike; R has a reference class.",
    ),
    "classif",
)
add_learner(
    "lda",
    Recipe(
        "Linear discriminant analysis",
        "linear.lda",
        {"prior": Param(list[float])},
        "dummies",
        _PLAIN,
    ),
    "classif",
)
for _task_type, _own in [("regr", {"family": choice("gaussian", "poisson")}), ("classif", {})]:
    _own |= {"alpha": _share(1.0), "standardize": flag(True)}
    add_learner(
        "glmnet",
        Recipe(
            "Elastic net",
            "glmnet.glmnet",
            _own | {"lambda_": real(None), "s": real(None)},
            "indicators",
            (*_WEIGHTED, "offset"),
            "Fits at exactly `s` or `lambda_` (0.01 without either), where R interpolates along "
            "its path. Takes factors, as indicators.",
        ),
        _task_type,
    )
    add_learner(
        "cv_glmnet",
        Recipe(
            "Cross-validated elastic net",
            "glmnet.cv_glmnet",
            {
                **_own,
                "s": Param(float, "lambda.1se", 0, levels=("lambda.1se", "lambda.min")),
                "nfolds": integer(10, 3),
                "nlambda": integer(100, 2),
                "lambda_min_ratio": real(None, 1e-12, 1),
            },
            "indicators",
            (*_WEIGHTED, "offset"),
            "Leaves the path once 15 strengths in a row have not lowered the error. Takes factors, "
            "as indicators.",
        ),
        _task_type,
    )
add_learner(
    "rpart",
    Recipe(
        "Decision tree",
        "rpart.rpart",
        {
            "cp": _share(0.01),
            "minsplit": integer(None),
            "minbucket": integer(None),
            "maxdepth": integer(30, 1, 30),
            "maxsurrogate": integer(5, 0),
            "usesurrogate": integer(2, 0, 2),
            "surrogatestyle": integer(0, 0, 1),
            "xval": integer(0, 0),
        },
        "positions",
        _ROBUST,
        "As in R, `xval` does not affect the tree. Of splits that tie exactly, the first wins; in "
        "R, rounding decides. With more than two classes, a factor of over 20 levels is cut along "
        "each class's share, not in every way. Rows of weight 0 are left out.",
    ),
)
_FOREST = {
    "num_trees": integer(500, 1, 10**6),
    "mtry": integer(None),
    "mtry_ratio": _share(None),
    "min_node_size": integer(None),
    "min_bucket": integer(1),
    "max_depth": integer(None, 0),
    "replace": flag(True),
    "sample_fraction": _share(None),
    "sample_groups": flag(False),
    "num_threads": integer(None, 0),
    "seed": _SEED,
}
add_learner(
    "ranger",
    Recipe(
        "Random forest",
        "ranger.ranger",
        {
            **_FOREST,
            "splitrule": Param(str, None, levels=("variance", "gini", "extratrees")),
            "num_random_splits": integer(1),
            "respect_unordered_factors": Param(bool, None, levels=("ignore", "order", "partition")),
            "importance": choice("none", "impurity", "impurity_corrected", "permutation"),
            "scale_permutation_importance": flag(False),
        },
        "positions",
        (*_ROBUST, "oob_error"),
        "A tied vote of the trees goes to the first class, not a random one. In regression, "
        "missing values go to the side that fits better, which ranger 0.18.0 does not always find. "
        '`"impurity_corrected"` grows a second forest, so predictions stay as they are. '
        '`"partition"` splits a factor of over 53 levels in its own order. `sample_groups` draws '
        "whole row groups.",
    ),
)
add_learner(
    "ranger",
    Recipe(
        "Random survival forest",
        "ranger.survival_ranger",
        _FOREST
        | {"min_node_size": integer(3), "min_bucket": integer(3), "splitrule": choice("logrank")},
        "positions",
        ("weights", "oob_error"),
        "Has only the log-rank rule, and splits factors in the order of their levels. A censored "
        "row leaves the risk set at its time; ranger 0.18.0 keeps it until the next event.",
    ),
    "surv",
)
add_learner(
    "coxph",
    Recipe(
        "Cox proportional hazards",
        "survival.coxph",
        {"ties": choice("efron", "breslow")},
        "dummies",
        ("weights",),
    ),
    "surv",
)
add_learner(
    "kaplan",
    Recipe(
        "Kaplan-Meier estimator",
        "survival.kaplan",
        {},
        None,
        ("weights", "missings"),
        "Its risk is 0.",
    ),
    "surv",
)
add_learner(
    "xgboost",
    Recipe(
        "XGBoost",
        "boosting.xgboost",
        {
            "nrounds": integer(1000),
            "eta": _share(0.3),
            "learning_rate": _share(None),
            **dict.fromkeys(["lambda_", "reg_lambda", "alpha", "reg_alpha"], real(None)),
            **dict.fromkeys(["gamma", "min_split_loss", "scale_pos_weight"], real(None)),
            "verbose": integer(0, 0, 2),
            "verbosity": integer(None, 0, 3),
            "nthread": integer(1),
            "seed": _SEED,
            **_EARLY_STOPPING,
            "booster": choice("gbtree", "gblinear", "dart"),
            "tree_method": Param(str, None, levels=("auto", "exact", "approx", "hist")),
            "grow_policy": Param(str, None, levels=("depthwise", "lossguide")),
            "objective": Param(Any),
            "eval_metric": Param(Any),
            "base_score": real(None, None),
            **dict.fromkeys(["max_depth", "max_leaves"], integer(None, 0)),
            **dict.fromkeys(["max_bin", "num_parallel_tree"], integer(None)),
            **dict.fromkeys(["min_child_weight", "max_delta_step", "huber_slope"], real(None)),
            "tweedie_variance_power": real(None, 1, 2),
            **dict.fromkeys(
                ["subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"],
                _share(None),
            ),
        },
        "indicators",
        (*_ROBUST, "offset", "quantiles"),
        "Takes factors, as indicators. Early stopping sets the share `validate` of the training "
        "rows aside (0.2 unless set), and never looks at test rows.",
        {
            "eta": "learning_rate",
            "lambda_": "reg_lambda",
            "alpha": "reg_alpha",
            "gamma": "min_split_loss",
        },
    ),
)
add_learner(
    "lightgbm",
    Recipe(
        "LightGBM",
        "boosting.lightgbm",
        {
            "num_iterations": integer(100),
            "learning_rate": real(0.1),
            "num_leaves": integer(31, 2),
            "max_depth": integer(-1, -1),
            "min_data_in_leaf": integer(20, 0),
            "min_sum_hessian_in_leaf": real(1e-3),
            "min_gain_to_split": real(0.0),
            "feature_fraction": _share(1.0),
            "bagging_fraction": _share(1.0),
            "bagging_freq": integer(0, 0),
            "lambda_l1": real(0.0),
            "lambda_l2": real(0.0),
            "max_bin": integer(255, 2),
            "boosting": choice("gbdt", "dart", "rf"),
            "objective": Param(Any),
            "num_threads": integer(1),
            "seed": _SEED,
            **_EARLY_STOPPING,
        },
        "codes",
        (*_ROBUST, "offset", "quantiles"),
        "Early stopping sets the share `validate` of the training rows aside (0.2 unless set).",
    ),
)
add_learner(
    "kknn",
    Recipe(
        "Weighted nearest neighbours",
        "simple.kknn",
        {
            "k": integer(7),
            "distance": real(2.0, 1),
            "kernel": choice("optimal", "rectangular"),
            "scale": flag(True),
        },
        "steps",
        _PLAIN,
        "Has two of R's kernels. Equally distant neighbours can come in another order.",
    ),
)
_SVM = {
    "cost": real(1.0),
    "kernel": choice("radial", "linear", "polynomial", "sigmoid"),
    "gamma": real(None),
    "degree": integer(3),
    "coef0": real(0.0, None),
    "tolerance": real(0.001),
    "scale": flag(True),
}
for _task_type, _own in [
    ("regr", {"type": choice("eps-regression"), "epsilon": real(0.1)}),
    ("classif", {"type": choice("C-classification")}),
]:
    add_learner(
        "svm",
        Recipe(
            "Support vector machine",
            "simple.svm",
            _SVM | _own,
            "indicators",
            _PLAIN,
            "Takes factors, as unscaled indicators. Probabilities of more than two classes are "
            "calibrated against the rest, not pair by pair.",
        ),
        _task_type,
    )
add_learner(
    "naive_bayes",
    Recipe(
        "Naive Bayes",
        "simple.naive_bayes",
        {"laplace": real(0.0), "threshold": real(0.001)},
        "codes",
        _PLAIN,
        "A density that underflows to 0 in R keeps its logarithm instead of becoming `threshold`.",
    ),
    "classif",
)
add_learner(
    "nnet",
    Recipe(
        "Single-layer neural network",
        "nnet.nnet",
        {
            "size": integer(3),
            "maxit": integer(100),
            "decay": real(0.0),
            "rang": real(0.7),
            "abstol": real(1e-4),
            "reltol": real(1e-8),
            "trace": flag(False),
        },
        "dummies",
        _WEIGHTED,
        "Starts from other random weights. Ordered factors become dummies, not polynomials.",
    ),
)
add_learner(
    "mlp",
    Recipe(
        "Multi-layer perceptron",
        "mlp.mlp",
        {
            "neurons": Param(int | list[int], 100),
            "epochs": integer(200),
            "patience": integer(0, 0),
            "validate": _share(None),
            "batch_size": integer(32),
            "opt_lr": real(0.001),
            "activation": choice("relu", "tanh", "logistic"),
            "scale": flag(True),
        },
        "indicators",
        _WEIGHTED,
        "This is scikit-learn's network, on z-scores and without dropout. `patience` stops on the "
        "share `validate` of the training rows (0.2 unless set) and keeps the best epoch.",
    ),
)
add_learner(
    "ctree",
    Recipe(
        "Conditional inference tree",
        "inference_trees.ctree",
        CTREE_PARAMS,
        "codes",
        _ROBUST,
        "In prediction, a missing value or an unseen level goes to the larger child, not a random "
        "one. print(learner.model[-1]) shows the tree.",
    ),
)
for _task_type, _name in product(["regr", "classif"], ["cit", "cif"]):
    _label = f"Permutation-test {'forest' if _name == 'cif' else 'tree'}"
    _params = parameters(_task_type == "classif", _name == "cif")
    _can = (*_PLAIN, "oob_error") if _name == "cif" else _PLAIN
    _recipe = Recipe(_label, "inference_trees.permutation_trees", _params, "indicators", _can)
    add_learner(_name, _recipe, _task_type)


def set_validate(learner: Learner, validate: float | None) -> Learner:
    """Set the share of its training rows that a learner uses for early stopping.

    Parameters
    ----------
    learner : Learner
        An xgboost, lightgbm or mlp learner; it is changed and returned.
    validate : float or None
        The share. R's "test" is refused, because the test rows would help to train the model.

    Examples
    --------
    >>> from xplainfi import lrn, set_validate
    >>> set_validate(lrn("regr.xgboost", early_stopping_rounds=10), 0.3).param_set["validate"]
    0.3
    """
    if isinstance(validate, str):
        raise InputError(
            f"`validate`={validate!r} is not supported: stopping on test rows leaks them into the "
            "model. Pass a share of the training rows, such as 0.2."
        )
    return learner.configure(validate=validate)
