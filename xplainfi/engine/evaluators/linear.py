"""The evaluator for linear models: a replaced column moves the linear predictor."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from xplainfi.adapters.statsmodels import cox_coefficients
from xplainfi.base.classes import class_key
from xplainfi.base.links import apply_link
from xplainfi.base.types import Array, Name
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.columnwise import sources
from xplainfi.engine.evaluators.design import Design
from xplainfi.engine.evaluators.evaluator import Evaluator, evaluators
from xplainfi.engine.evaluators.fast import FastEvaluator, last_step
from xplainfi.kernels.nodes import InputFormat

_NAMES_BY_LINK = {
    "identity": "ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV "
    "Lasso LassoCV LassoLars LassoLarsCV LassoLarsIC LinearRegression LinearSVR "
    "OrthogonalMatchingPursuit QuantileRegressor Ridge RidgeCV SGDRegressor SVR TheilSenRegressor",
    "exp": "GammaRegressor PoissonRegressor TweedieRegressor",
    "logit": "LinearDiscriminantAnalysis LinearSVC LogisticRegression LogisticRegressionCV "
    "Perceptron RidgeClassifier RidgeClassifierCV SGDClassifier",
}
#: The link of each class, with its usual settings.
LINKS = {
    f"sklearn.{name}": link for link, names in _NAMES_BY_LINK.items() for name in names.split()
} | dict.fromkeys(
    [
        *("sklearn.MultiTaskElasticNet", "sklearn.MultiTaskLasso"),
        *("sksurv.CoxPHSurvivalAnalysis", "sksurv.CoxnetSurvivalAnalysis"),
        *("statsmodels.PHRegResults", "xplainfi.CoxModel", "xplainfi.LifelinesModel"),
        *("xplainfi.GLM", "xplainfi.GLMClassifier"),
    ],
    "identity",
)
_CHUNK_CELLS = 2**17


def _link(estimator: Any, kinds: Collection[str]) -> str:
    """Return the link that an estimator has under its settings."""
    key = class_key(estimator)
    if key == "sklearn.SVR" and estimator.kernel != "linear":
        raise NotImplementedError("its kernel is not linear")
    if key.startswith("xplainfi.GLM"):
        return str(estimator.link)
    if key == "sklearn.TweedieRegressor":
        logs = estimator.link == "log" or (estimator.link == "auto" and estimator.power > 0)
        return "exp" if logs else "identity"
    if "prob" in kinds:
        # With several classes, these normalise one logistic function per class.
        against_rest = (
            key == "sklearn.SGDClassifier"
            or getattr(estimator, "solver", None) == "liblinear"
            or getattr(estimator, "multi_class", None) == "ovr"
        )
        other_loss = key == "sklearn.SGDClassifier" and estimator.loss != "log_loss"
        if other_loss or (against_rest and len(estimator.classes_) > 2):
            raise NotImplementedError("its probabilities are no softmax")
    return LINKS[key]


def _coefficients(estimator: Any, columns: list[str]) -> tuple[Array, Any]:
    """Return the coefficients and intercepts; models with a formula match them to `columns`."""
    key = class_key(estimator)
    if key == "sksurv.CoxnetSurvivalAnalysis":  # It predicts at the end of its path.
        return estimator.coef_[:, -1], -estimator.offset_[-1]
    if key == "statsmodels.PHRegResults":
        return cox_coefficients(estimator, columns)
    if key == "xplainfi.LifelinesModel":
        return estimator.linear_predictor(columns)  # type: ignore[no-any-return]
    found = estimator.coef_.toarray() if issparse(estimator.coef_) else estimator.coef_
    return found, getattr(estimator, "intercept_", 0.0)


class LinearEvaluator(FastEvaluator):
    """Evaluates an estimator with `coef_` and `intercept_`.

    Every product of a value and a coefficient is rounded to one fine grid, on which sums are
    exact. Equal rows then get equal predictions however they came about, as ranks and ties need.
    """

    name, max_sets = "linear", _CHUNK_CELLS

    def __init__(self, black_box: BlackBox, n_predictions: float | None = None) -> None:
        steps, estimator = last_step(black_box, LINKS)
        link, design = _link(estimator, black_box.kinds), Design(black_box, steps, InputFormat())
        coefficients, intercepts = _coefficients(estimator, list(map(str, black_box.position)))
        coefficients = np.atleast_2d(coefficients)
        single = np.float32 in (coefficients.dtype, design.X.dtype)
        super().__init__(black_box, design, link, len(coefficients), 1e-4 if single else 1e-9)
        intercepts = np.zeros(len(coefficients)) + np.ravel(intercepts)
        sizes = np.abs(design.X[:255]) @ np.abs(coefficients).max(axis=0)
        typical = np.sort(sizes)[len(sizes) // 2] + np.abs(intercepts).max()
        self._grid = 2.0 ** (np.frexp(typical)[1] - 49)
        self._coefficients = coefficients.astype(float) / self._grid
        self._intercepts = np.rint(intercepts / self._grid) * self._grid

    def sets_per_call(self, cells_per_set: int) -> int:
        """Return how many sets of draws `replace` should get: few, to stay in the cache."""
        return max(1, _CHUNK_CELLS // cells_per_set)

    @cached_property
    def _used(self) -> Array:
        return np.asarray(self._coefficients.any(axis=0))

    @property
    def _steps_per_coalition(self) -> float:
        return 30 * len(self._coefficients) if self._linked else 0

    def terms(self, columns: Array, values: Array) -> Array:
        """Return what some columns, given as rows of `values`, add to each output."""
        total = np.zeros((len(self._coefficients), values.shape[1]))
        step = max(1, _CHUNK_CELLS // total.size)
        for start in range(0, len(columns), step):
            chunk = slice(start, start + step)
            products = self._coefficients[:, columns[chunk], None] * values[chunk]
            total += np.rint(products, out=products).sum(axis=1)
        total *= self._grid
        return total

    def _raw(self, X: Array) -> Array:
        return np.asarray(self.terms(np.arange(X.shape[1]), X.T) + self._intercepts[:, None])

    def _raw_replaced(
        self, columns: Sequence[Array], pools: Sequence[Array], index: Sequence[Array]
    ) -> Sequence[Array]:
        raws = []
        for replaced, pool, chosen in zip(columns, pools, index, strict=True):
            raw = self.terms(replaced, pool).take(chosen, axis=1, mode="clip")
            raw -= self.terms(replaced, self.design.X[:, replaced].T)[:, None]
            raw += self.raw_baseline[:, None]
            raws.append(raw)
        return raws

    def _parts(self, X: Array, marked: Array, paired: bool) -> Array:
        """Return what the marked columns add, by output, coalition and row."""
        products = np.rint(self._coefficients[:, :, None] * X.T) * self._grid
        if paired:
            return np.asarray(np.einsum("kjc,cj->kc", products, marked)[..., None])
        return np.asarray(marked.astype(float) @ products)

    def _halves(
        self, X: Array, reference: Array, absent: Array, paired: bool
    ) -> tuple[Array, Array]:
        """Return what the test rows and what the reference rows add to the raw outputs."""
        present = self._parts(X, ~absent, paired) + self._intercepts[:, None, None]
        return present, self._parts(reference, absent, False)

    def _raw_pairs(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        present, drawn = self._halves(X, reference, absent, paired)
        return np.asarray(present[..., None] + drawn[:, :, None])

    def _raw_totals(self, X: Array, reference: Array, absent: Array, paired: bool) -> Array:
        present, drawn = self._halves(X, reference, absent, paired)
        return np.asarray(len(reference) * present + drawn.sum(axis=-1, keepdims=True))

    def _totals(
        self, X: Array, reference: Array, absent: Array, paired: bool, offsets: Array | None
    ) -> Array:
        if self.link == "exp":  # The exponential of a sum is the product of its halves'.
            own, drawn = self._halves(X, reference, absent, paired)
            middle = drawn.mean(axis=-1, keepdims=True)
            own = own + middle if offsets is None else own + middle + offsets
            total = apply_link(drawn - middle, "exp").sum(axis=-1, keepdims=True)
            return np.asarray(apply_link(own, "exp") * total)
        if self.link == "logit" and offsets is None:
            # The softmax of a sum is the normalised product of its halves' softmaxes, so a pair
            # needs no exponential. That holds in floating point unless a factor underflows.
            own, drawn = map(_probabilities, self._halves(X, reference, absent, paired))
            if min(own.min(), drawn.min()) > 1e-150:
                shares = own.transpose(1, 2, 0) @ drawn.transpose(1, 0, 2)
                np.reciprocal(shares, out=shares)
                return np.asarray(own * (shares @ drawn.transpose(1, 2, 0)).transpose(2, 0, 1))
        return super()._totals(X, reference, absent, paired, offsets)


def count_coefficients(evaluator: BlackBox | Evaluator, sets: Sequence[list[Name]]) -> list[float]:
    """Return a model's number of free coefficients for each set of features.

    A model that is not known to be linear has infinitely many.
    """
    box = evaluator.black_box if isinstance(evaluator, Evaluator) else evaluator
    try:
        steps, estimator = last_step(box, LINKS)
        _link(estimator, ())
        widths = np.bincount(sources(steps, len(box.position)), minlength=len(box.position))
    except NotImplementedError:
        return [np.inf] * len(sets)
    widths *= max(1, len(getattr(estimator, "classes_", ())) - 1)
    return [sum(widths[box.position[n]] for n in names if n in box.position) for names in sets]


def _probabilities(raw: Array) -> Array:
    """Return class probabilities from raw outputs, with even the smallest at full precision."""
    return apply_link(raw if len(raw) > 1 else np.concatenate([0 * raw, raw]), "logit")


evaluators.add(LinearEvaluator.name, LinearEvaluator)
