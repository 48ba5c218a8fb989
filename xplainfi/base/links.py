"""The links between a linear or tree model's raw outputs and its predictions."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from xplainfi.base.types import Array

#: The name of a link, or a function of the raw outputs.
Link = str | Callable[[Array], Array]


def apply_link(raw: Array, link: Link) -> Array:
    """Turn raw outputs, with the output first, into numbers or into probabilities by class.

    A regressor with the logit link predicts the last of these. "hazards" keeps the first output, a
    risk, and turns the others from cumulative hazards into a survival curve.
    """
    if callable(link):
        return link(raw)
    with np.errstate(over="ignore"):
        if link == "exp":
            return np.asarray(np.exp(raw))
        if link == "hazards":
            return np.concatenate([raw[:1], np.exp(-raw[1:])])
        if link == "square":
            return np.asarray(raw * np.abs(raw))
        if link != "logit":
            return raw
        if len(raw) > 1:
            return np.asarray(softmax(raw, axis=0))
        prob = np.empty((2, *raw.shape[1:]), dtype=raw.dtype)
        np.exp(np.negative(raw[0], out=prob[1]), out=prob[1])
        prob[1] += 1
        np.reciprocal(prob[1], out=prob[1])
        np.subtract(1, prob[1], out=prob[0])
        return prob
