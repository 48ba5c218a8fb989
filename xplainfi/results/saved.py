"""A result that has been read from its file."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
from attrs import fields, frozen

from xplainfi.base.errors import InputError
from xplainfi.base.types import Array, Names
from xplainfi.core.measure import Measure, Part
from xplainfi.inference.evidence import Evidence, RowGains, Splits
from xplainfi.results.convergence import last_checkpoint, plot_history
from xplainfi.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from xplainfi.results.file_format import Document, SavedMeasure


def _cannot_score(*arguments: Any) -> NoReturn:
    raise InputError("The measure of a saved result only describes; use msr(...) to score.")


class _Described(Measure):
    """Has a saved measure's properties, and none of its functions."""

    def __init__(self, saved: "SavedMeasure") -> None:
        low, high = saved.range
        super().__init__(
            saved.id,
            loss=_cannot_score,
            score=None if saved.is_mean_loss else _cannot_score,
            linearised=_cannot_score if saved.has_influence else None,
            minimize=saved.minimize,
            range=(-np.inf if low is None else low, np.inf if high is None else high),
        )
        self._saved = saved
        self.part = None if saved.part is None else Part(**saved.part.model_dump())

    @property
    def title(self) -> str:
        return self._saved.title

    @property
    def same_as(self) -> str:
        return self._saved.same_as


@frozen(eq=False, repr=False, kw_only=True)
class SavedResult(Result):
    """What `load` returns; see `Result` for the attributes.

    It gives the tables, intervals and plots of the method that was saved, and can be compared. It
    has no rows, so it has no `obs_loss`, `predictions` or ``by=``.

    Examples
    --------
    >>> from xplainfi import Result, SavedResult
    >>> issubclass(SavedResult, Result)
    True
    """

    _document: "Document"
    _arrays: Mapping[str, Array]

    @property
    def relations(self) -> tuple[str, ...]:
        """The ways in which it can compare scores."""
        return tuple(self._document.relations)

    @property
    def evaluator(self) -> str:
        """Which evaluator ran."""
        return self._document.evaluator

    @property
    def _has_halves(self) -> bool:
        return "0/difference/halves" in self._arrays

    def _array(self, name: str, remedy: str = "Compute it again.") -> Array:
        if name not in self._arrays:
            raise InputError(f"The saved result does not have what this needs. {remedy}")
        return self._arrays[name].copy()

    def _rows(self, number: int, measure: Measure, kind: str) -> RowGains:
        prefix = f"{number}/rows/{kind}/"
        self._array(prefix + "weights", 'Use ci_method="auto".')
        names = (field.name for field in fields(RowGains))
        return RowGains(**{name: self._arrays.get(prefix + name) for name in names})  # type: ignore[arg-type]

    def evidence(self, relation: str | None, measure: Measure | str | None) -> Evidence:
        """Return what a `ci_method` works from."""
        number, relation, saved = (
            self._measure_number(measure),
            self._relation(relation),
            self._document,
        )
        halves = partial(
            self._array, f"{number}/{relation}/halves", "Save the method with halves=True."
        )
        random = sorted(name for name in self._arrays if name.startswith(f"{number}/monte_carlo/"))
        return Evidence(
            self.measures[number],
            relation,
            self._splits,
            self.seed,
            saved.usual_loss,
            saved.reads_neighbours,
            saved.has_orthogonal,
            saved.has_predictions,
            self.family,
            halves,
            halves,
            lambda: [(self._arrays[name][0], self._arrays[name][1, 0]) for name in random],
            lambda only_knockoffs=False: self._array("sampler_variance")[int(only_knockoffs)],
            lambda: saved.rows_digest,
            partial(self._array, f"{number}/{relation}/by_iteration"),
            partial(self._rows, number),
        )

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self._document.tables:
            raise InputError(f"The result of {self.method} has no {name.partition('/')[0]}.")
        columns: dict[str, Any] = {
            column: self._array(f"tables/{name}/{j}")
            for j, column in enumerate(self._document.tables[name])
        }
        if "feature" in columns:
            columns["feature"] = pd.Series(list(self.features)).array.take(columns["feature"])
        return pd.DataFrame(columns)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables that its file keeps whole."""
        return {name: self._table(name) for name in self._document.tables}

    def _reference_scores(self) -> pd.DataFrame:
        return self._table("baseline")

    def scores(
        self, relation: str | None = None, *, measure: Measure | str | None = None
    ) -> pd.DataFrame:
        """Return the method's `scores`."""
        return self._table(f"scores/{self._measure_number(measure)}/{self._relation(relation)}")

    def coalition_scores(self, *, measure: Measure | str | None = None) -> pd.DataFrame:
        """Return those of SAGE or SPVIM."""
        return self._table(f"coalition_scores/{self._measure_number(measure)}")

    @property
    def budget(self) -> pd.DataFrame | None:
        """That of SAGE; None for other methods."""
        row = self._document.budget
        return (
            None
            if row is None
            else pd.DataFrame([{k: pd.NA if v is None else v for k, v in row.items()}])
        )

    @property
    def convergence_history(self) -> pd.DataFrame | None:
        """That of SAGE; None for the exact estimator and for other methods."""
        return (
            self._table("convergence_history")
            if "convergence_history" in self._document.tables
            else None
        )

    def convergence(self) -> pd.DataFrame | None:
        """Return the last checkpoint of `convergence_history`."""
        return last_checkpoint(self.convergence_history)

    def plot_convergence(self, features: Names | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw `convergence_history`, and return the axes."""
        unit = (self._document.budget or {}).get("unit")
        return plot_history(self, self.convergence_history, str(unit), features, ax)


def load(path: str | PathLike[str]) -> SavedResult:
    """Read a result that a method's `save` has written, in this or any earlier release.

    It needs neither the data, the model nor the model's library, and runs no code from the file.

    Parameters
    ----------
    path : path
        The file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from xplainfi import PFI, load, tsk
    >>> pfi = PFI(tsk("mtcars"), "regr.lm").compute()
    >>> with TemporaryDirectory() as folder:
    ...     pfi.save(Path(folder) / "cars.xplainfi")
    ...     saved = load(Path(folder) / "cars.xplainfi")
    >>> saved.importance(ci_method="auto").equals(pfi.importance(ci_method="auto"))
    True
    """
    from xplainfi.results.file_format import read

    document, arrays = read(Path(path).expanduser())
    splits, nothing = document.splits.model_dump(), np.zeros(0, dtype=np.intp)
    splits |= {name: nothing if splits.pop(f"has_{name}") else None for name in ("groups", "units")}
    splits |= {name: np.array(splits[name]) for name in ("n_train", "n_test")}
    return SavedResult(
        **{
            name: getattr(document, name)
            for name in ("method", "family", "relation", "seed", "settings", "versions")
        },
        features=tuple(document.features),
        measures=tuple(map(_Described, document.measures)),
        splits=Splits(**splits, n_ids=0),
        document=document,
        arrays=arrays,
    )
