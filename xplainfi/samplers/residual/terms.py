"""The terms of a `Smoother`. Each gives it some columns to regress on."""

import numpy as np
from attrs import frozen

from xplainfi.base.types import Array, Name
from xplainfi.samplers.residual.inputs import Rows
from xplainfi.samplers.residual.problem import N_FOLDS, Problem, clearly_lower
from xplainfi.samplers.residual.ridge import Design, ridge

_KNOTS = np.array([0.02, 0.08, 0.18, 0.29, 0.4, 0.5, 0.6, 0.71, 0.82, 0.92, 0.98])
#: A level's mean is shrunk as if it had so many more rows, all 0.
_PRIOR_ROWS = (0.03, 0.3, 1.0, 3.0, 10.0, 30.0)


@frozen(eq=False)
class Term:
    """Some inputs as they are; the base of the other terms.

    Attributes
    ----------
    sources : ndarray
        The inputs that it is made from.
    """

    sources: Array

    def basis(self, rows: Rows, scale: str) -> Array:
        """Return its columns by column, repeat and row."""
        return rows.take(scale, self.sources)

    def training_basis(self, problem: Problem, scale: str) -> Array:
        """Return its columns for the training rows, none of which may depend on its own `y`."""
        return self.basis(problem.rows, scale)[:, 0]

    def dot(self, rows: Rows, scale: str, slopes: Array) -> Array:
        """Return what it adds to the outputs; `slopes` is by output and column."""
        return np.tensordot(slopes, self.basis(rows, scale), 1)

    def reads(self, rows: Rows) -> Array:
        """Return the positions of the columns that it depends on."""
        return np.asarray(rows.inputs.owners[self.sources])


@frozen(eq=False)
class Linear(Term):
    """Some inputs as they are."""

    def dot(self, rows: Rows, scale: str, slopes: Array) -> Array:
        """Return what it adds, without repeating the inputs that were not drawn."""
        return rows.dot(scale, self.sources, slopes)


@frozen(eq=False)
class Curve(Term):
    """A linear spline of one input: max(0, x - knot) for each knot."""

    knots: Array

    @classmethod
    def of(cls, values: Array, source: int) -> "Curve":
        """Put the knots at quantiles."""
        ordered, shares = np.sort(values), _KNOTS if len(values) >= 500 else _KNOTS[1::2]
        knots = np.unique(ordered[(shares * len(values)).astype(int)])
        return cls(np.array([source]), knots[(knots > ordered[0]) & (knots < ordered[-1])])

    def basis(self, rows: Rows, scale: str) -> Array:
        """Return the hinges."""
        hinges = rows.input(scale, self.sources[0]) - self.knots[:, None, None]
        return np.asarray(np.maximum(hinges, 0, out=hinges))


@frozen(eq=False)
class Product(Term):
    """The product of two inputs, or the square of one."""

    def basis(self, rows: Rows, scale: str) -> Array:
        """Return the one column."""
        first, second = (rows.input(scale, i) for i in self.sources)
        return np.asarray(np.multiply(first, second, dtype=float)[None])


@frozen(eq=False)
class Link(Term):
    """The square and the cube of a linear predictor, for a mean such as that of a count."""

    slopes: Array

    def basis(self, rows: Rows, scale: str) -> Array:
        """Return the two columns."""
        index = rows.dot(scale, self.sources, self.slopes)[0]
        return np.array([index * index, index * index * index])


@frozen(eq=False)
class Switch(Term):
    """A second curve of one input, which applies where another input is above a bin."""

    curve: Curve
    cut: int

    def basis(self, rows: Rows, scale: str) -> Array:
        """Return a constant, the input and its hinges, all 0 where the switch is off."""
        on, x = rows.input("bins", self.sources[0]) > self.cut, rows.input(scale, self.sources[1])
        return np.asarray(np.vstack([[np.ones(x.shape), x], self.curve.basis(rows, scale)]) * on)


@frozen(eq=False)
class Fitted(Term):
    """A term that was itself fitted, so that the training rows get held-out values."""

    held_out: Array

    def training_basis(self, problem: Problem, scale: str) -> Array:
        """Return the held-out values."""
        return self.held_out


@frozen(eq=False)
class Summary(Fitted):
    """The predictions of a ridge regression on very many inputs."""

    intercepts: Array
    slopes: Array

    @classmethod
    def of(cls, problem: Problem, Y: Array, scale: str) -> "Summary":
        """Fit it on all usable inputs."""
        Z, usable, spans = problem.rows.matrix(scale), problem.usable, problem.spans
        if len(Z) <= min(2 * len(usable), len(problem.y)):  # Then all features can share the work.
            shared = problem.rows.kept(f"design {scale}", lambda: Design.of(Z, spans))
            intercepts, slopes, held_out = shared.fit(Y, usable)
        else:
            intercepts, slopes, held_out = ridge(Z[usable], Y, spans)
        # Each fold has an intercept of its own, from which the rows' own mean could be worked out.
        for span in problem.spans:
            held_out[:, span] += (Y[:, span] - Y.mean(axis=1, keepdims=True)).sum(
                axis=1, keepdims=True
            ) / max(1, Y.shape[1] - (span.stop - span.start))
        return cls(problem.usable, held_out, intercepts, slopes)

    def basis(self, rows: Rows, scale: str) -> Array:
        """Return the predictions."""
        return np.asarray(
            rows.dot(scale, self.sources, self.slopes) + self.intercepts[:, None, None]
        )


@frozen(eq=False)
class LevelEffect(Fitted):
    """The mean residual of each level of a column, shrunk to 0 like a random effect.

    It costs one number per level and output, so a column may have any number of levels.

    Attributes
    ----------
    name : column label
        The column.
    effects : ndarray of shape (n_outputs, n_levels + 1)
        The last level stands for missing and new values.
    prior : float
        The shrinkage, in rows.
    """

    name: Name
    effects: Array
    prior: float

    @classmethod
    def of(cls, problem: Problem, name: Name, residuals: Array) -> "LevelEffect":
        """Fit it, with the shrinkage that predicts held-out rows best."""
        sums, others = _by_level(problem, name, np.vstack([residuals, np.ones(len(problem.y))]))
        errors = [np.square(residuals - others[:-1] / (others[-1] + k)).sum() for k in _PRIOR_ROWS]
        prior = _PRIOR_ROWS[int(np.argmin(errors))]
        held_out, effects = (each[:-1] / (each[-1] + prior) for each in (others, sums))
        return cls(np.zeros(0, dtype=np.intp), held_out, name, effects, prior)

    def helps(self, residuals: Array) -> bool:
        """Say whether it clearly predicts the held-out rows of what it was fitted to."""
        return clearly_lower(*np.square([residuals - self.held_out, residuals]).sum(axis=1))

    def uncertainty(self, problem: Problem, n_rows: int) -> "LevelEffect":
        """Return, for the first rows, the term for the share of an effect that is left unknown."""
        counts = _by_level(problem, self.name, np.ones((1, len(problem.y))))
        effects, held_out = (self.prior / (each + self.prior) for each in counts)
        return LevelEffect(self.sources, held_out[:, :n_rows], self.name, effects, self.prior)

    def basis(self, rows: Rows, scale: str) -> Array:
        """Return the effects of the rows' levels."""
        return np.asarray(self.effects.take(rows.levels(self.name), axis=1))

    def reads(self, rows: Rows) -> Array:
        """Return the position of the column."""
        return np.array([rows.inputs.position[self.name]])


def _by_level(problem: Problem, name: Name, values: Array) -> tuple[Array, Array]:
    """Sum values by level, and give each row the sum of its level in the other folds."""
    column = problem.rows.inputs.columns[name]
    levels, size = problem.rows.levels(name)[0], len(column.distinct) + 1
    cells = levels * N_FOLDS + problem.folds
    by_fold = np.array([np.bincount(cells, each, size * N_FOLDS) for each in values])
    by_fold[:, -N_FOLDS:] = 0
    sums = by_fold.reshape(len(values), size, N_FOLDS).sum(axis=2)
    return sums, sums[:, levels] - by_fold[:, cells]
