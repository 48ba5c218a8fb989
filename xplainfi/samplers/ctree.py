"""Copying values from rows in the same leaf of a conditional inference tree."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from attrs import frozen

from xplainfi.base.columns import ENCODABLE, Codec
from xplainfi.base.params import Param, flag
from xplainfi.base.table import Draws, Table
from xplainfi.base.types import Array, Name, Names, RandomState
from xplainfi.core.task import Task
from xplainfi.forests.ctree import CTREE_PARAMS, CTree
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.donors import complete_donors, copy_from_cells
from xplainfi.samplers.request import Request

_TREE_PARAMS = ("mincriterion", "minsplit", "minbucket")
#: A feature with more levels is a random point per level, in so many dimensions.
_MOST_INDICATORS, _DIMENSIONS = 256, 32


@frozen(eq=False)
class _Grown:
    tree: CTree
    donors: Table
    leaves: Array


class ConditionalCtreeSampler(ConditionalSampler):
    """Copies features, jointly, from a random other row in the same leaf of a `CTree`.

    There is one tree per set of features and conditioning set. Its tests see monotone relations,
    so it misses symmetric ones and pure interactions. A feature with over 256 levels is tested on
    32 random contrasts of them.

    Parameters
    ----------
    task : Task
        The data.
    conditioning_set, random_state
        See `ConditionalSampler`.
    mincriterion, minsplit, minbucket
        See `CTree`.
    use_cache : bool
        Keep the trees between calls, in `tree_cache`.

    Examples
    --------
    >>> from xplainfi import ConditionalCtreeSampler, tsk
    >>> sampler = ConditionalCtreeSampler(tsk("iris"))
    >>> bool((sampler.sample("Petal.Length", row_ids=range(40))["Petal.Length"] < 2).all())
    True
    """

    label = "Conditional inference tree"
    params: ClassVar[Mapping[str, Param]] = {
        **{name: CTREE_PARAMS[name] for name in _TREE_PARAMS},
        "use_cache": flag(True),
    }
    feature_types = ENCODABLE

    def __init__(
        self,
        task: Task,
        conditioning_set: Names | None = None,
        mincriterion: float = 0.95,
        minsplit: int = 20,
        minbucket: int = 7,
        use_cache: bool = True,
        *,
        random_state: RandomState = None,
    ) -> None:
        super().__init__(
            task, conditioning_set, random_state=random_state, mincriterion=mincriterion,
            minsplit=minsplit, minbucket=minbucket, use_cache=use_cache,
        )  # fmt: skip

    @property
    def tree_cache(self) -> dict[tuple[tuple[Name, ...], tuple[Name, ...]], CTree]:
        """The trees grown so far, by their features and conditioning set."""
        return {
            key: grown.tree for key, grown in self._learned.items() if isinstance(grown, _Grown)
        }

    def _grow(self, features: tuple[Name, ...], given: tuple[Name, ...]) -> _Grown:
        donors = complete_donors(self.training, list(features))
        rng = self.fit_stream(features, given)
        X, inputs = donors.matrix(given, self.codecs), {name: self.codecs[name] for name in given}
        columns: list[Array] = []
        responses: dict[Name, Codec] = {}
        for name in features:
            codec = self.codecs[name]
            codes = np.nan_to_num(donors.codes(name, codec))
            if codec.nominal and codec.n_levels > _MOST_INDICATORS:
                columns += list(
                    rng.normal(size=(_DIMENSIONS, codec.n_levels))[:, codes.astype(int)]
                )
                responses |= {f"{name}[{k}]": Codec("numeric", float) for k in range(_DIMENSIONS)}
            else:
                columns.append(codes)
                responses[name] = codec
        tree = CTree(*(self.param_set[name] for name in _TREE_PARAMS), random_state=rng)
        tree.grow(X, np.array(columns).T, np.ones(len(X)), inputs, responses)
        return _Grown(tree, donors, tree.leaves(X, rng))

    def _draw(self, request: Request) -> Draws:
        if not request.given:
            return copy_from_cells(request, complete_donors(self.training, request.features))
        key = self.in_order(request.features), self.in_order(request.given)
        cached = self.param_set["use_cache"]
        grown = self.learned(key, lambda: self._grow(*key)) if cached else self._grow(*key)
        leaves = grown.tree.leaves(request.table.matrix(key[1], self.codecs), request.rng)
        return copy_from_cells(request, grown.donors, leaves, grown.leaves)
