"""Conditional draws from an adversarial random forest."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.columns import ENCODABLE, Codec, observed_levels
from xplainfi.base.params import Param, choice, flag, integer, real
from xplainfi.base.table import Draws, refuse_infinite
from xplainfi.base.types import Array, Name, Names, RandomState
from xplainfi.core.task import Task
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.request import Request

_FOREST_PARAMS = {
    "num_trees": integer(10),
    "min_node_size": integer(20),
    "finite_bounds": choice("no", "local", "global"),
    "epsilon": real(1e-15),
    "delta": real(0.0, 0, 0.5),
    "max_iters": integer(10, 0),
}
_MOST_INTEGER_LEVELS = 5


@frozen(eq=False)
class _Fitted:
    forest: Any
    codecs: dict[Name, Codec]
    decimals: list[int | None]
    #: The columns without a single value, which stay missing.
    empty: set[Name]


class ConditionalARFSampler(ConditionalSampler):
    """Draws from an adversarial random forest (Watson et al. 2023); the default of R's xplainfi.

    One forest models all columns. A draw picks a leaf that fits the conditioning values, then
    draws each feature within it. Leaves are wide, so the conditioning is weak and importances of
    dependent features are overstated. No draw is missing, and draws can leave the observed range.

    Parameters
    ----------
    task : Task
        The data.
    conditioning_set, random_state
        See `ConditionalSampler`.
    num_trees : int
        The number of trees.
    min_node_size : int
        The fewest real rows in a leaf.
    finite_bounds : {"no", "local", "global"}
        Limit draws to the range of the leaf's rows, or of all rows.
    epsilon : float
        The share by which finite bounds are widened.
    round : bool
        Round draws to as many decimals as the column has. Integer columns always stay whole.
    verbose : bool
        Print each round's accuracy.
    delta : float
        Training stops once the accuracy is at most 0.5 plus this.
    max_iters : int
        The most rounds.

    Examples
    --------
    >>> from xplainfi import ConditionalARFSampler, tsk
    >>> drawn = ConditionalARFSampler(tsk("penguins")).sample("body_mass", row_ids=[0, 19, 39])
    >>> drawn["island"].tolist(), drawn["body_mass"].dtype
    (['Torgersen', 'Torgersen', 'Dream'], Int64Dtype())
    """

    label = "Adversarial random forest"
    params: ClassVar[Mapping[str, Param]] = {
        **_FOREST_PARAMS,
        "round": flag(True),
        "verbose": flag(False),
    }
    feature_types = ENCODABLE

    def __init__(
        self,
        task: Task,
        conditioning_set: Names | None = None,
        num_trees: int = 10,
        min_node_size: int = 20,
        finite_bounds: str = "no",
        epsilon: float = 1e-15,
        round: bool = True,
        *,
        verbose: bool = False,
        delta: float = 0.0,
        max_iters: int = 10,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            task, conditioning_set, random_state=random_state, num_trees=num_trees,
            min_node_size=min_node_size, finite_bounds=finite_bounds, epsilon=epsilon, round=round,
            verbose=verbose, delta=delta, max_iters=max_iters,
        )  # fmt: skip

    def _codec(self, name: Name) -> Codec:
        codec, values = self.codecs[name], self.training[name]
        if codec.type == "integer" and len(pd.unique(values)) <= _MOST_INTEGER_LEVELS:
            return Codec("ordered", codec.dtype, observed_levels(values))
        return codec

    def _fit(self, names: tuple[Name, ...]) -> _Fitted:
        from xplainfi.forests.adversarial import AdversarialForest

        codecs = {name: self._codec(name) for name in names}
        X = self.training.matrix(names, codecs)
        refuse_infinite(X, names)
        forest = AdversarialForest.fit(
            X,
            np.array([codec.n_levels for codec in codecs.values()]),
            np.array([codec.nominal and codec.n_levels > 0 for codec in codecs.values()]),
            self.fit_stream(),
            print if self.param_set["verbose"] else lambda line: None,
            **{name: self.param_set[name] for name in _FOREST_PARAMS},
        )
        empty = {name for name, column in zip(names, X.T, strict=True) if np.isnan(column).all()}
        return _Fitted(forest, codecs, [_decimals(column) for column in X.T], empty)

    def _fitted(self, needed: list[Name]) -> _Fitted:
        names = self.in_order([*self.task.feature_names, *needed])
        return self.learned(names, lambda: self._fit(names))

    @property
    def arf_model(self) -> Any:
        """The forest, with the `accuracies` of its training rounds."""
        return self._fitted([]).forest

    @property
    def psi(self) -> dict[str, pd.DataFrame]:
        """The leaves' `coverage` ("forest"), truncated normals ("cnt") and level shares ("cat").

        A level that a leaf does not have has no row.
        """
        fitted = self._fitted([])
        found, ranks = fitted.forest.densities, fitted.forest.forest.ranks
        leaves, quantities, shares = np.arange(len(found.mean)), [], []
        for j, (name, codec) in enumerate(fitted.codecs.items()):
            keys = {"leaf": leaves, "variable": name}
            if codec.levels is None:
                fields = ("lower", "upper", "mean", "sd")
                quantities.append(pd.DataFrame(keys | {f: getattr(found, f)[:, j] for f in fields}))
            else:
                at = slice(found.starts[j, 0], found.starts[j, -1])
                codes = found.levels[at].astype(int)
                own = {
                    "leaf": leaves.repeat(np.diff(found.starts[j])),
                    "level": codec.levels[np.argsort(ranks[j])[codes] if j in ranks else codes],
                    "prob": np.exp(found.log_shares[at]),
                }
                shares.append(pd.DataFrame(keys | own))
        coverage = np.exp(found.log_weight) * self.param_set["num_trees"]
        return {
            "forest": pd.DataFrame({"leaf": leaves, "coverage": coverage}),
            "cnt": pd.concat(quantities or [pd.DataFrame()], ignore_index=True),
            "cat": pd.concat(shares or [pd.DataFrame()], ignore_index=True),
        }

    def _draw(self, request: Request) -> Draws:
        fitted, table = self._fitted(request.given), request.table
        position = {name: j for j, name in enumerate(fitted.codecs)}
        evidence = np.full((len(table), len(position)), np.nan)
        for name in request.given:
            codes = table.codes(name, fitted.codecs[name])
            evidence[:, position[name]] = np.where(
                np.isnan(codes) & ~pd.isna(table[name]), -1, codes
            )
        leaves, pool = fitted.forest.choose(evidence, request.n_repeats, request.rng).ravel(), {}
        for name in request.features:
            drawn = fitted.forest.draw(position[name], leaves, request.rng)
            decimals = fitted.decimals[position[name]]
            if name in fitted.empty:
                drawn[:] = np.nan
            if self.param_set["round"] and decimals is not None:
                drawn = drawn.round(decimals)
            pool[name] = fitted.codecs[name].decode(drawn)
        # As for a normal distribution, half of an importance rests on the fitted variance.
        return evolve(
            Draws.fresh(pool, request.n_repeats, len(table)), fit_variance=0.5 / len(self.rows)
        )


def _decimals(values: Array) -> int | None:
    """Return the fewest decimals that hold all values to 15 digits; None if there is no such."""
    fits = (d for d in range(15) if np.allclose(values.round(d), values, 1e-15, 0, equal_nan=True))
    return next(fits, None)
