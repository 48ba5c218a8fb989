"""Reading CatBoost's symmetric trees into node arrays.

All nodes on one level of such a tree have the same split, and a leaf's number has a bit per level.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from xplainfi.adapters.library import library_of
from xplainfi.kernels.nodes import Ensemble, build_trees

_MULTI = {"MultiClass": "logit", "MultiRMSE": "identity", "MultiQuantile": "identity"}


def read_catboost(model: Any) -> Ensemble:
    """Read a model whose features are all numbers."""
    loss = str(model.get_all_params().get("loss_function")).partition(":")[0]
    if (link := _MULTI.get(loss) or library_of(model).link(model)) is None:
        raise NotImplementedError(f"its loss {loss} is not supported")
    if (
        model.get_cat_feature_indices()
        + model.get_text_feature_indices()
        + model.get_embedding_feature_indices()
    ):
        raise NotImplementedError("it has features that are no numbers")
    with TemporaryDirectory() as folder:  # It can only write its splits to a file.
        model.save_model(str(path := Path(folder) / "model.json"), format="json")
        document = json.loads(path.read_bytes())
    if "oblivious_trees" not in document:
        raise NotImplementedError("its trees are not symmetric")
    features, (scale, bias) = (
        document["features_info"]["float_features"],
        document["scale_and_bias"],
    )
    column = np.array([each["flat_feature_index"] for each in features])
    missing_left = np.array([each["nan_value_treatment"] != "AsTrue" for each in features])
    trees = document["oblivious_trees"]
    # The root takes the last split, whose bit is the highest. Node i has children 2i + 1, 2i + 2.
    levels = [(tree["splits"] or [])[::-1] for tree in trees]
    sizes = np.array([2 ** (len(own) + 1) - 1 for own in levels])
    widths = [2**depth for own in levels for depth in range(len(own) + 1)]
    splits = [split for own in levels for split in (*own, {"float_feature_index": -1, "border": 0})]
    feature = np.repeat([split["float_feature_index"] for split in splits], widths)
    place = np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
    fields = {
        "feature": column[feature],
        "threshold": np.array([split["border"] for split in splits], np.float32).repeat(widths),
        "missing_left": missing_left[feature],
        "left": np.where(feature < 0, -1, 2 * place + 1),
        "right": 2 * place + 2,
    }
    leaves = np.hstack([tree["leaf_values"] for tree in trees]).reshape(
        np.count_nonzero(feature < 0), -1
    )
    values = np.zeros((len(feature), leaves.shape[1]))
    values[feature < 0] = scale * leaves
    return Ensemble(
        build_trees(sizes.tolist(), fields, values, np.zeros(leaves.shape[1]) + (bias or 0)), link
    )
