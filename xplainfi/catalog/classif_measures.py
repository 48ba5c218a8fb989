"""mlr3's classification measures. Class 0 is the positive one."""

from functools import partial
from itertools import permutations
from typing import Self

import numpy as np
from numpy import inf

from xplainfi.base.params import real
from xplainfi.base.types import Array
from xplainfi.catalog.curves import precision_recall_area, roc_area, roc_linearised
from xplainfi.catalog.measure_table import add_measure
from xplainfi.core.measure import Measure
from xplainfi.core.truth import Truth

_LEAST_PROBABILITY = 1e-15


def _wrong(truth: Truth, x: Array) -> Array:
    return np.asarray(x != truth.values)


def _right(truth: Truth, x: Array) -> Array:
    return np.asarray(x == truth.values)


def _logloss(truth: Truth, prob: Array) -> Array:
    own = prob[..., 0].copy()
    for k in range(1, truth.n_classes):
        own = np.where(truth.values == k, prob[..., k], own)
    return np.asarray(-np.log(own.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY, out=own)))


def _brier(truth: Truth, prob: Array, k: int = 0) -> Array:
    errors: Array = prob[..., k] - (truth.values == k)
    errors *= errors
    return errors


def _mbrier(truth: Truth, prob: Array) -> Array:
    return np.asarray(sum(_brier(truth, prob, k) for k in range(truth.n_classes)))


def _margins(truth: Truth, x: Array) -> tuple[Array, Array, Array]:
    """Count by class, in the first axis: rows predicted rightly, rows predicted, and true rows."""
    classes, right = range(truth.n_classes), x == truth.values
    return (
        np.array([truth.total(right & (truth.values == k)) for k in classes]),
        np.array([truth.total(x == k) for k in classes]),
        np.array([truth.total(truth.values == k) for k in classes])[:, None],
    )


def _bacc(truth: Truth, x: Array) -> Array:
    right, _, actual = _margins(truth, x)
    return np.asarray((right / actual)[actual[:, 0] > 0].sum(axis=0) / (actual > 0).sum())


def _mcc(truth: Truth, x: Array) -> Array:
    right, predicted, actual = (counts.astype(float) for counts in _margins(truth, x))
    n = actual.sum()
    spread = (n**2 - (predicted**2).sum(axis=0)) * (n**2 - (actual**2).sum())
    covariance = n * right.sum(axis=0) - (predicted * actual).sum(axis=0)
    return np.where(spread > 0, covariance / np.sqrt(spread), 0)


def _cell(name: str, truth: Truth, x: Array) -> Array:
    """Count one cell of the two-class confusion matrix: "tp", "fp", "tn" or "fn"."""
    predicted = int(name[1] == "n")
    actual = predicted if name[0] == "t" else 1 - predicted
    return truth.total((x == predicted) & (truth.values == actual)).astype(float)


def _share(part: str, rest: str, truth: Truth, x: Array) -> Array:
    count = _cell(part, truth, x)
    return np.asarray(count / (count + _cell(rest, truth, x)))


def _fbeta(truth: Truth, x: Array, beta: float) -> Array:
    """Return the F-score, which is 0 if no positive row is found, and NaN if there is none."""
    tp, fp, fn = (_cell(name, truth, x) for name in ("tp", "fp", "fn"))
    score = (1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp)
    return np.where(tp + fn > 0, score, np.nan)


def _fbeta_if_predicted(truth: Truth, x: Array, beta: float) -> Array:
    return np.where(truth.total(x == 0) > 0, _fbeta(truth, x, beta), np.nan)


class _FScore(Measure):
    """The F-score, which as in mlr3 is NaN if no row is predicted as positive."""

    def for_importance(self) -> Self:
        """Return a copy that is 0 there, or an importance would leave out its largest losses."""
        twin = self.clone()
        twin._score = _fbeta
        return twin


def _dor(truth: Truth, x: Array) -> Array:
    tp, tn, fp, fn = (_cell(name, truth, x) for name in ("tp", "tn", "fp", "fn"))
    return np.where(fp * fn > 0, tp * tn / (fp * fn), np.nan)


def _auc(truth: Truth, prob: Array, k: int = 0) -> Array:
    return roc_area(prob[..., k], truth.values == k, truth.weights)


def _auc_linearised(truth: Truth, prob: Array) -> Array:
    return np.array([roc_linearised(p, truth.values == 0, truth.weights) for p in prob[..., 0]])


def _prauc(truth: Truth, prob: Array) -> Array:
    positive = truth.values == 0
    return np.array([precision_recall_area(p, positive, truth.weights) for p in prob[..., 0]])


def _class_weights(truth: Truth, by_size: bool) -> Array:
    sizes = np.bincount(truth.values, truth.weights, truth.n_classes)
    return np.asarray(sizes / sizes.sum()) if by_size else np.full(len(sizes), 1 / len(sizes))


def _against_rest(by_size: bool, truth: Truth, prob: Array) -> Array:
    areas = [_auc(truth, prob, k) for k in range(truth.n_classes)]
    return np.asarray(_class_weights(truth, by_size) @ areas)


def _against_each(by_size: bool, contrast: bool, truth: Truth, prob: Array) -> Array:
    """Average over pairs of classes; `contrast` ranks by the difference of their probabilities."""
    shares, total = _class_weights(truth, by_size), np.zeros(len(prob))
    for j, k in permutations(range(truth.n_classes), 2):
        rows = np.flatnonzero((truth.values == j) | (truth.values == k))
        scores = (1 + prob[:, rows, j] - prob[:, rows, k]) / 2 if contrast else prob[:, rows, j]
        pair = truth.take(rows)
        total += (shares[j] + shares[k]) / 2 * roc_area(scores, pair.values == j, pair.weights)
    return total / (truth.n_classes - 1)


_UNIT = (0, 1)
_ANY, _TWO = ["weights"], ["weights", "twoclass"]
_prob = partial(add_measure, predict_type="prob")
_area = partial(_prob, minimize=False, range=_UNIT, properties=_ANY)
_one_class = partial(add_measure, properties=[*_TWO, "positive"])

add_measure("classif.ce", "Classification error", True, _UNIT, loss=_wrong)
add_measure("classif.acc", "Accuracy", False, _UNIT, loss=_right)
add_measure("classif.bacc", "Balanced accuracy", False, _UNIT, score=_bacc, properties=_ANY)
add_measure("classif.mcc", "Matthews correlation", False, (-1, 1), score=_mcc, properties=_ANY)
add_measure("classif.dor", "Diagnostic odds ratio", False, (0, inf), score=_dor, properties=_TWO)
_prob("classif.logloss", "Log loss", True, (0, inf), loss=_logloss)
_prob("classif.bbrier", "Binary Brier score", True, _UNIT, loss=_brier, properties=_TWO)
_prob("classif.mbrier", "Multiclass Brier score", True, (0, 2), loss=_mbrier)
_area(
    "classif.auc",
    "Area under the ROC curve",
    score=_auc,
    linearised=_auc_linearised,
    properties=_TWO,
)
_area("classif.prauc", "Precision-recall area", score=_prauc, properties=[*_TWO, "positive"])
_area("classif.mauc_aunu", "AUC against the rest", score=partial(_against_rest, False))
_area("classif.mauc_aunp", "AUC against the rest, by size", score=partial(_against_rest, True))
_area("classif.mauc_au1u", "Pairwise AUC", score=partial(_against_each, False, False))
_area("classif.mauc_au1p", "Pairwise AUC, by size", score=partial(_against_each, True, False))
_area("classif.mauc_mu", "AUC mu", score=partial(_against_each, False, True))
_one_class(
    "classif.fbeta",
    "F-beta score",
    False,
    _UNIT,
    kind=_FScore,
    score=_fbeta_if_predicted,
    params={"beta": real(1.0)},
)
for _key, _label in [
    ("tp", "True positives"),
    ("tn", "True negatives"),
    ("fp", "False positives"),
    ("fn", "False negatives"),
]:
    _one_class(f"classif.{_key}", _label, _key[0] == "f", (0, inf), score=partial(_cell, _key))
for _key, _label, _part, _rest in [
    ("tpr", "True positive rate", "tp", "fn"),
    ("recall", "Recall", "tp", "fn"),
    ("sensitivity", "Sensitivity", "tp", "fn"),
    ("tnr", "True negative rate", "tn", "fp"),
    ("specificity", "Specificity", "tn", "fp"),
    ("ppv", "Positive predictive value", "tp", "fp"),
    ("precision", "Precision", "tp", "fp"),
    ("npv", "Negative predictive value", "tn", "fn"),
    ("fpr", "False positive rate", "fp", "tn"),
    ("fnr", "False negative rate", "fn", "tp"),
    ("fdr", "False discovery rate", "fp", "tp"),
    ("fomr", "False omission rate", "fn", "tn"),
]:
    _score = partial(_share, _part, _rest)
    _one_class(f"classif.{_key}", _label, _part[0] == "f", _UNIT, score=_score)
