"""The learners ctree, cit and cif."""

from math import ceil, log2
from typing import Any

import numpy as np

from xplainfi.base.columns import Codec
from xplainfi.catalog.estimators.fit import Fit
from xplainfi.catalog.estimators.tree_model import TreeModel
from xplainfi.forests import conditional_inference as estimators
from xplainfi.forests.ctree import CTree


def ctree(fit: Fit, **values: Any) -> TreeModel:
    """Grow partykit's tree."""
    data, tree = fit.data, CTree(**values, random_state=fit.data.seed)
    classes, codec = None, Codec("numeric", float)
    if data.labels is not None:
        classes, codec = np.unique(data.y), Codec("factor", object, data.labels)
    inputs = dict(zip(data.features, fit.encoder.codecs_, strict=True))
    weights = np.ones(len(fit.X)) if data.weights is None else data.weights
    tree.grow(fit.X, data.codes[:, None], weights, inputs, {data.task.target_names[0]: codec})
    return TreeModel.of(tree.trees_, classes, description_=tree)


def permutation_trees(fit: Fit, **values: Any) -> Any:
    """Grow a permutation-test tree or, given `n_estimators`, a forest."""
    size = "Forest" if "n_estimators" in values else "Tree"
    kind = getattr(
        estimators, f"ConditionalInference{size}{'Classifier' if fit.classifies else 'Regressor'}"
    )
    p, counted, wanted = fit.X.shape[1], fit.data.n_counted, values["max_features"]
    if counted > p and wanted in ("sqrt", "log2"):
        values["max_features"] = min(p, ceil(counted**0.5 if wanted == "sqrt" else log2(counted)))
    elif counted > p and isinstance(wanted, float):
        values["max_features"] = min(1.0, wanted * counted / p)
    return kind(**values, random_state=fit.data.seed).fit(fit.X, fit.data.y)
