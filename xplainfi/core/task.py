"""Task: data, the role of each column, and the rows in use."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from attrs import evolve

from xplainfi.base.checks import as_names, check_names
from xplainfi.base.columns import LEVELLED, NUMBERS, as_floats, identity_codes, observed_levels
from xplainfi.base.display import Described
from xplainfi.base.errors import InputError, listing
from xplainfi.base.frames import SequenceContainer, read_frame
from xplainfi.base.table import Table
from xplainfi.base.types import Array, Name, Names, TaskType
from xplainfi.core.backend import Backend, hash_frame
from xplainfi.core.measure import Measure
from xplainfi.core.model import Model
from xplainfi.core.truth import Truth

_WEIGHT_ROLES = ("weights_learner", "weights_measure")
_ROLES = ("feature", "target", "name", "order", "stratum", "group", "offset", *_WEIGHT_ROLES)
_ONE_COLUMN_ROLES = ("name", "group", "offset", *_WEIGHT_ROLES)


class Task(Described):
    """Data with the roles of its columns; the base of `TaskRegr`, `TaskClassif` and `TaskSurv`.

    Row ids are positions in the frame given, count from 0 and survive `filter`. Methods that
    change the task do so in place and return it; the caller's frame is never changed.

    Parameters
    ----------
    id : str
        A short name.
    backend : DataFrame
        A pandas, polars or Arrow table with the features and the target.
    target : column label
        The column to predict.
    label : str, optional
        A longer name.

    Examples
    --------
    >>> from xplainfi import tsk
    >>> task = tsk("penguins").select(["island", "body_mass"]).filter(range(200))
    >>> task.data(rows=[0, 19])
       species  body_mass     island
    0   Adelie       3750  Torgersen
    19  Adelie       4200  Torgersen
    """

    task_type: ClassVar[TaskType]
    #: The class of its models, and the kinds of `Output` that they can give.
    model_class: ClassVar[type[Model]]
    output_kinds: ClassVar[tuple[str, ...]]
    #: The number of target columns; None for one or more.
    n_targets: ClassVar[int | None] = 1
    #: The learner that stands in for a model without features.
    featureless_key: ClassVar[str]

    def __init__(self, id: str, backend: Any, target: Names, label: str | None = None) -> None:
        frame, self.container = read_frame(backend, "backend")
        columns = frame.columns.tolist()
        targets = check_names("target", target, columns, "column")
        if len(targets) != (max(1, len(targets)) if self.n_targets is None else self.n_targets):
            raise InputError(
                f"`target` names {len(targets)} columns, but this kind of task has one target. "
                "Make one task per target."
            )
        if not len(frame):
            raise InputError("The data has no rows. Check the step that read or filtered it.")
        self.id = id
        self.label = label
        self._roles: dict[str, list[Name]] = {role: [] for role in _ROLES}
        self._roles["target"] = targets
        self._roles["feature"] = [name for name in columns if name not in targets]
        self._rows = np.arange(len(frame))
        self._adopt(Backend(frame, backend.index if isinstance(backend, pd.DataFrame) else None))

    def _adopt(self, backend: Backend) -> None:
        """Check new data and make it the task's."""
        for target in self.target_names:
            if len(missing := np.flatnonzero(pd.isna(backend[target]))):
                raise InputError(
                    f"The target {target!r} is missing in {len(missing)} rows (first: row "
                    f"{missing[0]}). Drop them, for example with frame.dropna(subset=[{target!r}])."
                )
        self._check_roles(self._roles, backend)
        self._truth = self._read_target(backend)
        self.backend = backend

    def _read_target(self, backend: Backend) -> Truth:
        """Check the target, and return it for all rows."""
        raise NotImplementedError("Use as_task_regr or as_task_classif to make a task.")

    def check_learner(self, id: str, properties: Collection[str]) -> None:
        """Raise an error unless a learner of this task type can learn this target."""

    def takes_models_for(self, task_type: TaskType | None) -> bool:
        """Say whether the models of a learner for some task type can predict this task."""
        return task_type in (None, self.task_type)

    @property
    def takes_offset(self) -> bool:
        """Whether a column can have the role "offset"."""
        return False

    def offset_sign(self, labels: Any) -> float:
        """Return what the offset is multiplied by, for a model with some classes or with None."""
        return 1.0

    def for_measures(self, measures: Sequence[Measure]) -> Self:
        """Return the task as a method scores it with some measures, which this may configure."""
        return self

    @property
    def row_ids(self) -> Array:
        """The ids of the rows in use."""
        return self._rows.copy()

    @property
    def nrow(self) -> int:
        """The number of rows in use."""
        return len(self._rows)

    @property
    def ncol(self) -> int:
        """The number of features and targets."""
        return self.n_features + len(self._roles["target"])

    @property
    def n_features(self) -> int:
        """The number of features."""
        return len(self._roles["feature"])

    @property
    def feature_names(self) -> list[Name]:
        """The features, in the order of the frame."""
        return list(self._roles["feature"])

    @property
    def target_names(self) -> list[Name]:
        """The target columns."""
        return list(self._roles["target"])

    @property
    def offset_name(self) -> Name | None:
        """The column with the role "offset", if there is one."""
        return next(iter(self._roles["offset"]), None)

    @property
    def input_names(self) -> list[Name]:
        """The columns that a prediction needs: the features, and then any offset."""
        return self._roles["feature"] + self._roles["offset"]

    @property
    def channels(self) -> dict[Name, list[Name]]:
        """For sequences, the features of each channel; otherwise empty."""
        if not isinstance(self.container, SequenceContainer):
            return {}
        return self._among_features(
            zip(self.container.channels, self.container.columns.T, strict=True)
        )

    @property
    def steps(self) -> dict[Name, list[Name]]:
        """For sequences, the features of each step, to pass as `groups`; otherwise empty."""
        if not isinstance(self.container, SequenceContainer):
            return {}
        return self._among_features(enumerate(self.container.columns))

    def _among_features(self, sets: Iterable[tuple[Name, Array]]) -> dict[Name, list[Name]]:
        features = set(self._roles["feature"])
        kept = ((key, [name for name in names if name in features]) for key, names in sets)
        return {key: names for key, names in kept if names}

    def with_channels_spelled(self, names: Names) -> list[Name]:
        """Return some names, with the features of a channel in the place of its name."""
        channels, given = self.channels, as_names(names)
        return (
            [each for name in given for each in channels.get(name, [name])] if channels else given
        )

    @property
    def feature_types(self) -> pd.DataFrame:
        """A table of each feature's `id` and `type`."""
        names = self.feature_names
        return pd.DataFrame({"id": names, "type": [self.backend.type_of(name) for name in names]})

    @property
    def classes(self) -> pd.Index | None:
        """The class labels; None for regression."""
        return self._truth.classes

    @property
    def n_classes(self) -> int:
        """The number of classes; 0 for regression."""
        return self._truth.n_classes

    @property
    def col_roles(self) -> dict[str, list[Name]]:
        """The columns in each role. Change them with `set_col_roles`."""
        return {role: list(names) for role, names in self._roles.items()}

    @property
    def hash(self) -> str:
        """A digest of the data, the rows in use and the roles."""
        used = list(dict.fromkeys(name for names in self._roles.values() for name in names))
        classes = None if self.classes is None else list(self.classes)
        return hash_frame(self.data(cols=used).reset_index(names=[None]), self._roles, classes)

    def data(
        self, rows: Any = None, cols: Names | None = None, ordered: bool = False
    ) -> pd.DataFrame:
        """Return a copy of the data, indexed by row id.

        Parameters
        ----------
        rows : list of int, optional
            Row ids in any order, repeats included. By default all in use.
        cols : list of column labels, optional
            By default the target and then the features.
        ordered : bool
            Sort by the columns with the role "order".
        """
        if cols is None:
            cols = self.target_names + self.feature_names
        names = check_names("cols", cols, self.backend.frame.columns, "column")
        ids = self.check_rows(rows, "rows")
        return self.table(ids[self.in_order(ids)] if ordered else ids, names).frame

    def head(self, n: int = 6) -> pd.DataFrame:
        """Return the first rows."""
        return self.data(self._rows[:n])

    def truth(self, rows: Any = None) -> pd.Series | pd.DataFrame:
        """Return the target, or a frame of several, indexed by row id."""
        targets = self.data(rows, self.target_names)
        return targets.iloc[:, 0] if targets.shape[1] == 1 else targets

    def levels(self, cols: Names | None = None) -> dict[Name, list[Any]]:
        """Return the levels of each column that has any."""
        names = self.data([], cols).columns
        return {
            name: list(observed_levels(self.backend[name]))
            for name in names
            if self.backend.type_of(name) in LEVELLED
        }

    def missings(self, cols: Names | None = None) -> pd.Series:
        """Return the number of missing values in each column."""
        return self.data(cols=cols).isna().sum()

    def select(self, cols: Names) -> Self:
        """Keep only some features. Their order stays that of the frame."""
        cols = self.with_channels_spelled(cols)
        kept = set(check_names("cols", cols, self.feature_names, "feature"))
        self._roles = {**self._roles, "feature": [n for n in self.feature_names if n in kept]}
        return self

    def filter(self, rows: Any) -> Self:
        """Keep only some rows, given by id or by a mask with one entry per row in use."""
        ids = pd.unique(self.check_rows(rows, "rows"))
        if not len(ids):
            raise InputError("`rows` selects no row; a task needs at least one.")
        self._rows = ids
        return self

    def set_col_roles(
        self,
        cols: Names,
        roles: Names | None = None,
        add_to: Names | None = None,
        remove_from: Names | None = None,
    ) -> Self:
        """Change the roles of columns.

        Parameters
        ----------
        cols : column label or list of them
            The columns.
        roles : str or list of str, optional
            Replaces the columns' roles, so they stop being features unless "feature" is listed.
            "stratum": resample within each combination of values. "group": keep rows with one
            value on one side of every split. "weights_learner", "weights_measure": weights for
            fitting and for scoring. "order": the time, by which time-series splits and
            ``data(ordered=True)`` sort the rows, and along which intervals allow for dependence.
            "offset": is added to a model's prediction on the scale of its link, such as the
            logarithm of an exposure, and is never perturbed. "name": labels the rows. A group
            counts for the stratum that most of its rows have.
        add_to, remove_from : str or list of str, optional
            Roles to add or to take away, keeping the others.
        """
        columns = self.backend.frame.columns
        names = set(check_names("cols", cols, columns, "column"))
        if roles is None and add_to is None and remove_from is None:
            raise InputError("Pass `roles`, `add_to` or `remove_from`.")
        replacing, adding, removing = (
            [] if value is None else check_names(argument, value, _ROLES, "role")
            for argument, value in [
                ("roles", roles),
                ("add_to", add_to),
                ("remove_from", remove_from),
            ]
        )
        changed = {}
        for role, current in self._roles.items():
            members = set(current) if roles is None else set(current) - names
            if role in replacing or role in adding:
                members |= names
            if role in removing:
                members -= names
            unchanged = role == "target" and members == set(current)  # Their order is the user's.
            changed[role] = current if unchanged else [name for name in columns if name in members]
        self._check_roles(changed, self.backend)
        self._roles = changed
        return self

    def _check_roles(self, roles: dict[str, list[Name]], backend: Backend) -> None:
        target = self.target_names
        if roles["target"] != target or set(target) & set(roles["feature"]):
            raise InputError(
                f"The task must keep {listing(target) or 'nothing'} as its only target, which "
                'cannot be a feature. To stratify by it, use add_to="stratum"; for another target, '
                "make a new task."
            )
        for role in _ONE_COLUMN_ROLES:
            if len(roles[role]) > 1:
                raise InputError(
                    f"The role {role!r} takes one column, got {listing(roles[role])}. "
                    "Combine them, or remove the role from the others."
                )
        for name in roles["offset"]:
            self._check_offset(name, roles, backend)
        for name in roles["group"]:
            if pd.isna(backend[name]).any():
                raise InputError(f"The group column {name!r} has missing values; fill them in.")
        for name in (name for role in _WEIGHT_ROLES for name in roles[role]):
            numbers = backend.type_of(name) in NUMBERS | {"logical"}
            weights = as_floats(backend[name]) if numbers else np.array([np.nan])
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
                raise InputError(
                    f"The weights in {name!r} must be finite numbers, none negative or missing "
                    "and not all 0. Give a row the weight 0 to leave it out."
                )

    def _check_offset(self, name: Name, roles: dict[str, list[Name]], backend: Backend) -> None:
        if not self.takes_offset:
            raise InputError(
                "An offset needs one numeric target, or two classes with `positive=`. Otherwise "
                f"keep {name!r} as a feature."
            )
        if name in roles["feature"] + roles["target"]:
            raise InputError(
                f"The offset {name!r} cannot be a feature or the target too. Pass "
                'roles="offset"; for a feature with the same values, add a copy of the column.'
            )
        if backend.type_of(name) not in NUMBERS or not np.isfinite(as_floats(backend[name])).all():
            raise InputError(
                f"The offset {name!r} must be finite numbers, none missing. If it is the logarithm "
                "of an exposure, drop the rows whose exposure is 0."
            )

    def cbind(self, data: Any) -> Self:
        """Add features, or overwrite columns, from a table with one row per row in use."""
        added, container = read_frame(data, "data")
        if len(added) != self.nrow:
            raise InputError(f"`data` must have the task's {self.nrow} rows, got {len(added)}.")
        frame = self.backend.frame.copy(deep=False)
        new = [name for name in added.columns if name not in frame.columns]
        for name, series in added.set_axis(self._rows).items():
            # Rows out of use repeat the first value, so that the column keeps its dtype.
            filled = series if name in new else pd.concat([series, frame[name].drop(self._rows)])
            frame[name] = filled.reindex(frame.index, fill_value=series.iloc[0])
        self._adopt(Backend(frame, self.backend.index, self.backend))
        self.container = self.container.with_columns(container)
        self._roles = {**self._roles, "feature": self.feature_names + new}
        return self

    def rbind(self, data: Any) -> Self:
        """Add rows, which get the next free ids."""
        added, _ = read_frame(data, "data")
        old = self.backend.frame
        check_names("data", added.columns, old.columns, "column")
        needed = dict.fromkeys(name for names in self._roles.values() for name in names)
        if lacking := [name for name in needed if name not in added.columns]:
            raise InputError(f"`data` lacks the task's columns {listing(lacking)}; add them.")
        frame = pd.concat([old, added], ignore_index=True)
        for name, dtype in old.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                levels = dtype.categories.union(frame[name].dropna().unique(), sort=False)
                frame[name] = pd.Categorical(frame[name], levels, dtype.ordered)
        labelled = self.backend.has_labels and isinstance(data, pd.DataFrame)
        index = self.backend.index.append(data.index) if labelled else None
        self._adopt(Backend(frame, index, self.backend))
        self._rows = np.concatenate([self._rows, np.arange(len(old), len(frame))])
        return self

    def clone(self, deep: bool = True) -> Self:
        """Return a task that can be changed without affecting this one, whatever `deep` is."""
        return copy(self)

    def check_rows(self, rows: Any, argument: str) -> Array:
        """Return `rows` as an array of ids that are in use; None means all of them."""
        if rows is None:
            return self._rows
        ids = np.atleast_1d(np.asarray(as_names(rows) if isinstance(rows, set) else rows))
        if ids.dtype == bool and ids.shape == self._rows.shape:
            return np.asarray(self._rows[ids])
        whole = ids.dtype.kind in "iu" or (ids.dtype.kind == "f" and (ids % 1 == 0).all())
        if ids.ndim != 1 or not (whole or ids.size == 0):
            raise InputError(
                f"`{argument}` must be row ids, which are whole numbers, or a mask of length "
                f"{self.nrow}; got {ids.dtype} values of shape {ids.shape}."
            )
        ids = ids.astype(np.intp)
        outside = (ids < 0) | (ids >= len(self.backend))
        if self.nrow < len(self.backend):
            outside |= ~np.isin(ids, self._rows)
        if outside.any():
            raise InputError(
                f"`{argument}` has ids that are not in the task: {listing(ids[outside].tolist())}. "
                "Row ids are positions in the frame and count from 0; see task.row_ids."
            )
        return ids

    def table(self, rows: Array, names: list[Name]) -> Table:
        """Return checked rows of some columns, for use inside the package."""
        columns = np.array([self.backend.position[name] for name in names], dtype=np.intp)
        return Table(self.backend.frame.take(columns, axis=1).take(rows))

    def ground_truth(self, rows: Array) -> Truth:
        """Return the target of checked rows, as measures need it."""
        weights = self.role_values("weights_measure", rows)
        return evolve(self._truth, values=self._truth.values[rows], weights=weights)

    def apply(self, model: Model) -> Model:
        """Return a model as it applies to the task's features and targets."""
        if model.offset != self.offset_name:
            if None in (model.offset, self.offset_name):
                raise InputError(
                    f"The model was fitted {'without' if model.offset is None else 'with'} an "
                    'offset, unlike the task. Give the same column the role "offset" in both.'
                )
            model = evolve(model, offset=self.offset_name)
        dtypes = {name: self.backend.dtypes[name] for name in self.input_names}
        return model.for_data(dtypes, self.container, self._truth)

    def in_order(self, rows: Array) -> Array:
        """Return the positions that sort checked rows by the columns with the role "order"."""
        keys = self.table(rows, self._roles["order"]).frame.reset_index(drop=True)
        return np.asarray(keys.sort_values(self._roles["order"], kind="stable").index)

    def role_values(self, role: str, rows: Array) -> Array | None:
        """Return the weights or the offsets of checked rows, if a column has that role."""
        names = self._roles[role]
        return as_floats(self.backend[names[0]])[rows] if names else None

    def role_codes(self, role: str, rows: Array) -> Array | None:
        """Number the combinations that the "group" or "stratum" columns have in checked rows."""
        codes = None
        for name in self._roles[role]:
            own = pd.factorize(self.backend[name].take(rows), use_na_sentinel=False)[0]
            codes = own if codes is None else pd.factorize(codes * len(rows) + own)[0]
        return codes

    def split_strata(self, rows: Array) -> Array | None:
        """Number the strata within which checked rows are resampled, if there are any."""
        return self.role_codes("stratum", rows)

    def varies(self, names: list[Name], rows: Array) -> bool:
        """Say whether any of some columns has more than one value in checked rows."""
        return any(
            (codes := identity_codes(self.backend[name].take(some))).min() < codes.max()
            for some in (rows[:16], rows)
            for name in names
        )

    def units(self, rows: Array) -> Array:
        """Number the independent units among checked rows: groups, or else distinct rows."""
        groups = self.role_codes("group", rows)
        return np.asarray(pd.factorize(rows)[0]) if groups is None else groups

    def independent_units(self, rows: Array) -> Array:
        """Number what tests take as independent: `units` or, with an order, stretches of time.

        The means of a few long stretches are nearly independent, however the rows within depend on
        each other (Ibragimov and Müller 2010).
        """
        if self._roles["group"] or not self._roles["order"]:
            return self.units(rows)
        count = min(max(round(1.2 * len(rows) ** (1 / 3)), 10), 30, len(rows))
        return np.asarray(np.argsort(self.in_order(rows)) * count // len(rows))

    def _settings(self) -> Any:
        return (
            type(self).__name__,
            self.hash,
            self._truth,
            list(map(str, self.backend.dtypes.values())),
        )

    def _target_facts(self) -> dict[str, object]:
        return {"Target": ", ".join(map(str, self.target_names))}

    def _describe(self) -> tuple[str, dict[str, object]]:
        facts = self._target_facts()
        for kind, ids in self.feature_types.groupby("type", sort=False)["id"]:
            facts[f"Features, {kind} ({len(ids)})"] = listing(ids)
        facts |= {role.capitalize(): listing(self._roles[role]) for role in _ROLES[2:]}
        label = f": {self.label}" if self.label else ""
        return f"{type(self).__name__} {self.id} ({self.nrow} x {self.ncol}){label}", facts
