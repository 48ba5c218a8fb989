"""FeatureSampler: what all samplers share."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from xplainfi.base.checks import check_count, check_names
from xplainfi.base.columns import ENCODABLE, Codec
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, listing
from xplainfi.base.params import Param, Parameterised, ParamSet
from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.table import Draws, Table, as_frame
from xplainfi.base.types import Array, Name, Names, RandomState
from xplainfi.core.as_task import copy_of_task
from xplainfi.core.task import Task
from xplainfi.samplers.request import Request, SharedDraws

T = TypeVar("T")
_MOST_LEARNED = 512


class FeatureSampler(Parameterised, Described):
    """Draws new values for features. Subclass `MarginalSampler` or `ConditionalSampler`.

    A subclass fills the hook ``_draw(request)``, which returns `Draws`. It learns from
    `training`, never from the target, and only when it is first asked: a method usually refits
    it on other rows.

    Parameters
    ----------
    task : Task
        The data to learn from.
    random_state : int, optional
        Seeds the fit and the sequence of draws.
    **values
        The sampler's parameters.

    Examples
    --------
    >>> from xplainfi import MarginalPermutationSampler, tsk
    >>> sampler = MarginalPermutationSampler(tsk("penguins"))
    >>> sampler.sample("island", row_ids=[0, 100, 200], samples_per_row=2).shape
    (6, 8)
    """

    label: ClassVar[str] = "Feature sampler"
    params: ClassVar[Mapping[str, Param]] = {}
    #: The column types that the sampler can draw and condition on.
    feature_types: frozenset[str] = ENCODABLE | {"other"}
    #: Whether the draws depend on rows other than those they are for.
    learns: bool = True

    def __init__(self, task: Task, *, random_state: RandomState = None, **values: Any) -> None:
        self.task = copy_of_task(task)
        self.param_set = ParamSet(self.params, **values)
        self.check_types(self.task, self.task.feature_names)
        self.seed = None if random_state is None else draw_seed(random_state)
        self._rng = None if self.seed is None else stream(self.seed, "draws")
        self._learn_from(self.task.row_ids, self.seed)

    def _learn_from(self, rows: Array, seed: int | None) -> None:
        self.rows = rows
        self._fit_seed = seed
        self._learned: dict[Any, Any] = {}
        self._learned_with = self.param_set.in_force()

    def _settings(self) -> Any:
        """Return what tells samplers apart, for a checkpoint: all but what is learned or drawn."""
        return {k: v for k, v in vars(self).items() if k not in ("_learned", "_rng", "_fit_seed")}

    def _draw(self, request: Request) -> Draws:
        """Draw values."""
        raise NotImplementedError

    def check_types(self, task: Task, names: list[Name]) -> None:
        """Raise an error unless the sampler can handle some columns."""
        types = {name: task.backend.type_of(name) for name in names}
        if refused := [name for name, kind in types.items() if kind not in self.feature_types]:
            encodable = all(types[name] in ENCODABLE for name in refused)
            other = "ConditionalResidualSampler" if encodable else "MarginalReferenceSampler"
            raise InputError(
                f"{type(self).__name__} cannot handle {listing(refused)} ({types[refused[0]]}). "
                f"Use {other}, or leave the column out with task.select(...)."
            )

    def check_columns(self, task: Task, names: list[Name]) -> None:
        """Raise an error unless the sampler can work with some columns of a method's task."""
        self.check_types(task, names)
        known = self.task.backend.frame.columns
        if self.learns and (lacking := [name for name in names if name not in known]):
            raise InputError(
                f"`sampler` was built on a task without {listing(lacking)}. Build it on one that "
                "has all of the method's features."
            )

    def check_given(self, task: Task, names: list[Name]) -> None:
        """Warn of any of some columns that the sampler cannot condition on."""

    def learned(self, key: Any, learn: Callable[[], T]) -> T:
        """Return what `learn` gives, which is called once per key, set of rows and parameters."""
        if self._learned_with != self.param_set.in_force():
            self._learn_from(self.rows, self._fit_seed)
        value: T = self._learned.pop(key) if key in self._learned else learn()
        self._learned[key] = value
        if len(self._learned) > _MOST_LEARNED:  # The one that has been unused longest goes.
            del self._learned[next(iter(self._learned))]
        return value

    def in_order(self, names: Iterable[Name]) -> tuple[Name, ...]:
        """Return distinct columns in the order of the task."""
        return tuple(sorted(set(names), key=self.task.backend.position.__getitem__))

    @property
    def training(self) -> Table:
        """The rows to learn from, with every column but the target."""
        names = self.task.backend.frame.columns
        return self.learned("rows", lambda: self.task.table(self.rows, self._usable(names)))

    def _usable(self, names: pd.Index) -> list[Name]:
        targets = self.task.target_names
        return [name for name in names if name not in targets]

    @property
    def codecs(self) -> Mapping[Name, Codec]:
        """The encoding of each training column, made when it is first needed."""
        return self.learned("codecs", lambda: _Codecs(self.training))

    def fit_stream(self, *key: object) -> np.random.Generator:
        """Return random numbers for learning, which do not depend on what was learned before."""
        if self._fit_seed is None:
            self._fit_seed = draw_seed(None)
        return stream(self._fit_seed, "fit", *key)

    def refitted(self, task: Task, rows: Array, seed: int) -> Self:
        """Return a copy that learns from some rows, with `seed` unless it has its own."""
        twin = self.clone()
        twin.task = task
        twin._learn_from(rows, seed if self.seed is None else self.seed)
        return twin

    def seeded(self, seed: int) -> Self:
        """Return a copy that keeps what it has learned, and takes `seed` if it has none."""
        twin = self.clone()
        twin._fit_seed = seed if self._fit_seed is None else self._fit_seed
        return twin

    def clone(self, deep: bool = True) -> Self:
        """Return a sampler that can be changed without affecting this one."""
        twin = super().clone()
        twin._rng = deepcopy(self._rng)
        return twin

    def draw(self, request: Request) -> Draws:
        """Return checked draws."""
        draws = self._draw(request)
        shape = (request.n_repeats, len(request.table))
        if draws.index.shape != shape or set(draws.pool) != set(request.features):
            raise InputError(
                f"{type(self).__name__}._draw must return draws of {listing(request.features)} "
                f"with an index of shape {shape}."
            )
        return draws

    def _sample(
        self,
        feature: Names,
        data: pd.DataFrame,
        row_ids: Array | None,
        conditioning_set: Names | None,
        samples_per_row: int,
        random_state: RandomState,
    ) -> pd.DataFrame:
        features = check_names("feature", feature, self.task.feature_names, "feature")
        n_repeats = check_count("samples_per_row", samples_per_row)
        given = self._given(features, conditioning_set)
        self.check_given(self.task, given)
        drawn = [name for name in features if name not in given]
        if lacking := [name for name in (*given, *features) if name not in data.columns]:
            raise InputError(f"`newdata` lacks {listing(lacking)}; add these columns.")
        shown = [name for name in self.task.data([]).columns if name in data.columns]
        result = data[shown].iloc[np.tile(np.arange(len(data)), n_repeats)]
        if drawn and len(data):
            own = self._rng is not None and random_state is None
            rng = self._rng if own and self._rng else stream(draw_seed(random_state), "draws")
            shared = SharedDraws(draw_seed(rng))
            request = Request(drawn, given, Table(data), row_ids, n_repeats, rng, shared)
            values = self.draw(request).values()
            for name, series in as_frame(values, len(result)).items():
                result[name] = series.set_axis(result.index)
        return result.reset_index(drop=True)

    def _given(self, features: list[Name], conditioning_set: Names | None) -> list[Name]:
        return []

    def _task_rows(self, row_ids: Any) -> tuple[pd.DataFrame, Array]:
        rows = self.task.check_rows(row_ids, "row_ids")
        return self.task.backend.frame.take(rows), rows

    def _describe(self) -> tuple[str, dict[str, object]]:
        return f"{type(self).__name__}: {self.label}", {
            "Task": f"{self.task.id} ({self.task.nrow} x {self.task.ncol})",
            "Parameters": self.param_set,
        }


def sampler_of_kind(
    sampler: Any, kinds: tuple[type[FeatureSampler], ...], method: str
) -> FeatureSampler:
    """Return a copy of a sampler, if it is of a kind that a method can use."""
    if not isinstance(sampler, kinds):
        got = (
            f"the class {sampler.__name__}; call it with the task"
            if isinstance(sampler, type)
            else type(sampler).__name__
        )
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise InputError(f"`sampler` must be a {wanted} for {method}, got {got}.")
    return sampler.clone()


class _Codecs(dict[Name, Codec]):
    def __init__(self, table: Table) -> None:
        self._table = table

    def __missing__(self, name: Name) -> Codec:
        return self.setdefault(name, Codec.for_drawing(name, self._table[name]))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Codecs, (self._table,)
