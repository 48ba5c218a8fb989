"""Reading XGBoost and LightGBM models into node arrays, with treelite as the parser."""

import json
import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from xplainfi.adapters.xgboost_survival import AFT, COX, objective_of
from xplainfi.base.types import Array
from xplainfi.kernels.nodes import Ensemble, InputFormat, build_trees, round_down

_LINKS = {
    "identity": "identity",
    "exponential": "exp",
    "signed_square": "square",
    "sigmoid": "logit",
    "softmax": "logit",
}
_SPLITS_ON_LEVELS = 2


def _read(parsed: Any, dtype: Any, strict: bool, input_format: InputFormat) -> Ensemble:
    """Read a model that rounds its input to `dtype` and, if `strict`, goes left only below."""
    header = parsed.get_header_accessor().get_field
    trees = [parsed.get_tree_accessor(i).get_field for i in range(parsed.num_tree)]
    if header("postprocessor") not in _LINKS or header("leaf_vector_shape").prod() > 1:
        raise NotImplementedError(f"its output ({header('postprocessor')}) is not supported")

    def joined(name: str) -> Array:
        return np.concatenate([tree(name) for tree in trees])

    sizes = [len(tree("cleft")) for tree in trees]
    fields = {
        "feature": joined("split_index"),
        "left": joined("cleft"),
        "right": joined("cright"),
        "threshold": round_down(joined("threshold"), dtype, strict),
        "missing_left": joined("default_left"),
    }
    level_sets = []
    for root, tree in zip(np.cumsum([0, *sizes]), trees, strict=False):
        if len(nodes := np.flatnonzero(tree("node_type") == _SPLITS_ON_LEVELS)):
            listed, to_right = tree("category_list").astype(int), tree("category_list_right_child")
            begin, end = tree("category_list_begin"), tree("category_list_end")
            level_sets += [(root + i, listed[begin[i] : end[i]], not to_right[i]) for i in nodes]
    base, outputs = header("base_scores"), header("class_id") + header("target_id")
    arrays = build_trees(sizes, fields, joined("leaf_value"), base, outputs, level_sets)
    rounds = len(sizes) / len(base) if header("average_tree_output")[0] else 1.0
    slope = float(header("sigmoid_alpha")[0]) if header("postprocessor") == "sigmoid" else 1.0
    return Ensemble(arrays, _LINKS[header("postprocessor")], rounds / slope, input_format)


def read_xgboost(model: Any, with_offset: bool = False) -> Ensemble:
    """Read one of XGBoost's scikit-learn estimators, or a `Booster`."""
    from treelite import frontend

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if booster is not model and hasattr(model, "best_iteration"):
        booster = booster[: model.best_iteration + 1]
    if json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear":
        raise NotImplementedError("it has no trees")
    levels = {}
    if "c" in (booster.feature_types or ()):
        # treelite refuses the table of category labels, so it is taken out and read here.
        document = json.loads(booster.save_raw("json"))
        trees = document["learner"]["gradient_booster"]
        table = trees.get("gbtree", trees)["model"].pop("cats", {}).get("enc", [])
        levels = {j: _labels(column) for j, column in enumerate(table) if column["values"]}
        parsed = frontend.from_xgboost_json(json.dumps(document))
    else:
        parsed = frontend.from_xgboost(booster)
    missing = np.float32(getattr(model, "missing", np.nan))
    ensemble = _read(
        parsed, np.float32, True, InputFormat(missing, sparse_is_missing=True, levels=levels)
    )
    if with_offset:  # That takes the place of the intercept.
        ensemble.trees.base[:] = 0
    if (objective := objective_of(booster)) in (COX, AFT):
        return evolve(ensemble, link="identity", divisor=-1.0 if objective == AFT else 1.0)
    return ensemble


def _labels(column: dict[str, Any]) -> pd.Index:
    if "offsets" not in column:
        return pd.Index(column["values"])
    text = np.array(column["values"]).astype(np.uint8).tobytes()
    if not text.isascii():
        raise NotImplementedError("XGBoost garbles category labels that are not ASCII")
    return pd.Index([text[start:end].decode() for start, end in pairwise(column["offsets"])])


def read_lightgbm(model: Any, example: Any) -> Ensemble:
    """Read a LightGBM estimator or `Booster`, given an example of its input."""
    from treelite import frontend

    if getattr(model, "pred_early_stop", False):
        raise NotImplementedError("with `pred_early_stop` it skips trees for some rows")
    booster = getattr(model, "booster_", model)
    settings = booster.model_to_string(num_iteration=1)
    if "[linear_tree: 1]" in settings:
        raise NotImplementedError("with `linear_tree` its leaves are linear models")
    # LightGBM keeps the labels of its categorical columns, but not which columns they are.
    dtypes = getattr(example, "dtypes", ())
    categorical = [j for j, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    labels = map(pd.Index, booster.pandas_categorical or ())
    levels, missing = dict(zip(categorical, labels, strict=False)), np.float64(np.nan)
    trees = booster
    if "[zero_as_missing: 1]" in settings:
        # treelite keeps the direction of missing values only for the splits that are about NaN,
        # so those about zero (types 4 and 6) are relabelled, and zeros are read as NaN.
        text = re.sub("tree_sizes=.*\n", "", booster.model_to_string())
        text = re.sub("decision_type=.*", _zero_splits_to_nan, text)
        trees, missing = type(booster)(model_str=text), np.float64(0)
    # It reads an array of anything but float64 as float32. Its estimators turn objects into
    # float64 first.
    given = getattr(example, "dtype", np.float64)
    double = given == np.float64 or (given == np.dtype(object) and booster is not model)
    dtype = np.float64 if double else np.float32
    return _read(frontend.from_lightgbm(trees), dtype, False, InputFormat(missing, levels=levels))


def _zero_splits_to_nan(line: re.Match[str]) -> str:
    return line[0].replace("4", "8").replace("6", "10")
