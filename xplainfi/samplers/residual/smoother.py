"""Ridge regression that adds the terms which its residuals call for, if they predict better."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import Problem, clearly_lower
from xplainfi.samplers.residual.ridge import ridge
from xplainfi.samplers.residual.screening import Screening
from xplainfi.samplers.residual.terms import (
    Curve,
    LevelEffect,
    Linear,
    Link,
    Product,
    Summary,
    Switch,
    Term,
)

_ROUNDS = 6
#: More inputs than this enter as one `Summary`, beside those that stand out.
_MOST_LINEAR = 64
#: Products are sought among this many leading inputs, or fewer with several outputs.
_MOST_MULTIPLIED = 100


@frozen(eq=False)
class Smoother:
    """A fitted model of one or several outputs.

    Attributes
    ----------
    scale : str
        The scale of the inputs.
    terms : list of Term
        The first is `Linear`.
    intercepts, slopes
        An intercept per output, and for each term the slopes by output and column.
    held_out, fitted : ndarray of shape (n_outputs, n_rows)
        Each training row's prediction by a fit without its fold, and by the final slopes.
    error : float
        The sum of the squared errors of `held_out`.
    """

    scale: str
    terms: Sequence[Term]
    intercepts: Array
    slopes: Sequence[Array]
    held_out: Array
    fitted: Array
    error: float

    @classmethod
    def of(cls, problem: Problem, Y: Array, scale: str, terms: Sequence[Term]) -> "Smoother":
        """Fit given terms."""
        parts = [term.training_basis(problem, scale) for term in terms]
        basis = np.concatenate(parts) if len(parts) > 1 else parts[0]
        intercepts, slopes, held_out = ridge(basis, Y, problem.spans)
        fitted, errors = slopes @ basis + intercepts[:, None], Y - held_out
        by_term = np.hsplit(slopes, np.cumsum([len(part) for part in parts[:-1]], dtype=int))
        return cls(scale, terms, intercepts, by_term, held_out, fitted, np.vdot(errors, errors))

    @classmethod
    def constant(cls, problem: Problem, Y: Array) -> "Smoother":
        """Predict the mean."""
        means = np.broadcast_to(Y.mean(axis=1, keepdims=True), Y.shape)
        terms, slopes = [Linear(problem.usable[:0])], [np.zeros((len(Y), 0))]
        return cls("values", terms, means[:, 0], slopes, means, means, np.square(Y - means).sum())

    def predict(self, rows: Rows) -> Array:
        """Return the outputs by output, repeat and row."""
        parts = (t.dot(rows, self.scale, s) for t, s in zip(self.terms, self.slopes, strict=True))
        return np.asarray(sum(parts, self.intercepts[:, None, None]))

    def clearly_beats(self, other: "Smoother", Y: Array) -> bool:
        """Say whether it predicts held-out rows clearly better than another."""
        return clearly_lower(*np.square([Y - self.held_out, Y - other.held_out]).sum(axis=1))

    def reads(self, rows: Rows) -> Array:
        """Return the positions of the columns that it depends on."""
        return np.concatenate([term.reads(rows) for term in self.terms])

    def weights(self, n_inputs: int) -> Array:
        """Return how much each input matters; infinitely, in a curve or a product."""
        weights = np.zeros(n_inputs)
        for term, slopes in zip(self.terms, self.slopes, strict=True):
            if isinstance(term, Linear | Summary):
                own = term.slopes if isinstance(term, Summary) else slopes
                weights[term.sources] += np.abs(own).sum(axis=0)
            else:
                weights[term.sources] = np.inf
        return weights


def fit_smoother(problem: Problem, Y: Array, scale: str) -> Smoother:
    """Start from the inputs that stand out, or from all if that predicts better, and add terms."""
    model = Smoother.of(problem, Y, scale, [Linear(problem.usable[:0])])
    for _ in range(_ROUNDS):
        chosen = np.union1d(
            model.terms[0].sources, Screening(problem, scale, Y - model.held_out).correlated()
        )
        if len(chosen) == len(model.terms[0].sources):
            break
        model = Smoother.of(problem, Y, scale, [Linear(chosen)])
    link: list[Term] = []
    if len(model.terms[0].sources) > 1 and not problem.has_classes:
        terms = [model.terms[0], Link(model.terms[0].sources, model.slopes[0])]
        if (linked := Smoother.of(problem, Y, scale, terms)).clearly_beats(model, Y):
            model, link = linked, terms[1:]
    everything: list[Term] = [Linear(problem.usable)]
    if len(problem.usable) > _MOST_LINEAR:
        everything = [model.terms[0], Summary.of(problem, Y, scale)]
    dense = Smoother.of(problem, Y, scale, everything + link)
    weights = dense.weights(len(problem.rows.inputs.owners))[problem.usable]
    leading = np.argsort(-weights, kind="stable")[: int(_MOST_MULTIPLIED / len(Y) ** 0.5)]
    return extended(
        min(model, dense, key=lambda each: each.error), problem, Y, problem.usable[leading]
    )


def extended(model: Smoother, problem: Problem, Y: Array, multiplied: Array | None) -> Smoother:
    """Add rounds of terms for as long as they help; products only of some inputs."""
    for _ in range(_ROUNDS):
        residuals, (linear, *terms) = Y - model.held_out, model.terms
        tests = Screening(problem, model.scale, residuals)
        new = _curves(model, problem, tests) + _level_effects(problem, tests, residuals)
        if multiplied is not None:
            new += _interactions(model, problem, tests, multiplied)
        sources = np.concatenate([linear.sources, tests.correlated(), *(t.sources for t in new)])
        if not new and len(set(sources.tolist())) == len(linear.sources):
            break
        richer = Smoother.of(problem, Y, model.scale, [Linear(np.unique(sources)), *terms, *new])
        model, gain = min(model, richer, key=lambda each: each.error), model.error - richer.error
        if gain < 0.005 * model.error:
            break
    return model


def _taken(model: Smoother, kind: type[Term]) -> list[tuple[int, ...]]:
    return [tuple(term.sources.tolist()) for term in model.terms if isinstance(term, kind)]


def _curves(model: Smoother, problem: Problem, tests: Screening) -> list[Term]:
    Z = problem.rows.matrix(model.scale)
    return [Curve.of(Z[i], i) for i in tests.curved([i for (i,) in _taken(model, Curve)])]


def _level_effects(problem: Problem, tests: Screening, residuals: Array) -> list[Term]:
    effects = (LevelEffect.of(problem, name, residuals) for name in tests.with_level_effects()[:2])
    return [effect for effect in effects if effect.helps(residuals)]


def _interactions(model: Smoother, problem: Problem, tests: Screening, among: Array) -> list[Term]:
    """Return new products, and a switch for an earlier product that was not enough."""
    products, Z = _taken(model, Product), problem.rows.matrix(model.scale)
    pairs = [(a, b) for pair in products for a, b in (pair, pair[::-1])]
    new: list[Term] = [Product(np.array(p)) for p in tests.interacting(among) if p not in pairs]
    if problem.has_classes:  # A switch would only mimic the logistic link.
        return new
    n_bins, switched = problem.rows.inputs.n_bins, _taken(model, Switch)
    pairs = [(a, b) for a, b in pairs if a != b and n_bins[b] > 2 and (a, b) not in switched]
    return new + [
        Switch(np.array([a, b]), Curve.of(Z[b], b), cut) for a, b, cut in tests.switching(pairs)
    ]


def reduced(model: Smoother, problem: Problem, Y: Array) -> Smoother:
    """Refit a smoother with fewer conditioning columns, from the terms that remain."""
    rows, (linear, *others) = problem.rows, model.terms
    if problem.given[model.reads(rows)].all():
        return model
    terms: list[Term] = [Linear(linear.sources[problem.given[linear.reads(rows)]])]
    terms += [term for term in others if problem.given[term.reads(rows)].all()]
    if any(isinstance(term, Summary) and term not in terms for term in others):
        terms.append(Summary.of(problem, Y, model.scale))
    smaller = Smoother.of(problem, Y, model.scale, terms)
    # If what was dropped mattered, other columns may stand in for it.
    return fit_smoother(problem, Y, model.scale) if model.clearly_beats(smaller, Y) else smaller


def quick_fit(problem: Problem, Y: Array, scale: str) -> Array:
    """Return held-out predictions from the inputs that correlate most, to compare scales by."""
    best = np.argsort(-Screening(problem, scale, Y).correlations(), kind="stable")[:24]
    return ridge(problem.rows.matrix(scale)[problem.usable[best]], Y, problem.spans)[2]
