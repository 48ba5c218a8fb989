"""What gradient boosters share: they take categories but no text, and all cores by default."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.adapters.composites import settings
from xplainfi.adapters.library import Library
from xplainfi.base.classes import package_of
from xplainfi.base.columns import NUMBERS
from xplainfi.base.frames import ColumnarContainer, Container
from xplainfi.base.links import apply_link
from xplainfi.base.types import Array, Name
from xplainfi.core.task import Task


def numbers_and_categories(task: Task, features: list[Name]) -> dict[Name, Any]:
    """Return categories for text, and floats for numbers in object and extension dtypes."""
    dtypes: dict[Name, Any] = {}
    for name in features:
        kind, dtype = task.backend.type_of(name), task.backend.dtypes[name]
        plain = dtype.kind in "fiub" and not isinstance(dtype, pd.api.extensions.ExtensionDtype)
        if kind == "character":
            dtypes[name] = pd.CategoricalDtype(task.levels(name)[name])
        elif kind in NUMBERS | {"logical"} and not plain:
            dtypes[name] = float
    return dtypes


def by_objective(identity: str, exp: str, logit: str) -> dict[str, str]:
    """Return the link of each objective, from those that have each link."""
    named = {"identity": identity, "exp": exp, "logit": logit}
    return {objective: link for link, text in named.items() for objective in text.split()}


class Booster(Library):
    """The base of the adapters for XGBoost, LightGBM and CatBoost."""

    #: The settings that refer to columns by position.
    positional: tuple[str, ...] = ()
    #: The names for the number of threads, the usual one first.
    threads: tuple[str, ...] = ()
    #: The link of each objective that takes an offset.
    links: Mapping[str, str]

    def takes_offset(self, model: Any) -> bool:
        """It does under an objective whose link is known."""
        return self.link(model) is not None

    def with_offset(self, model: Any, X: Any, offset: Array) -> Any:
        """Apply the link to the raw output with the offset."""
        raw = np.asarray(self.raw_with_offset(model, X, offset), dtype=float)
        return apply_link(raw[None], str(self.link(model)))[-1]

    def raw_with_offset(self, model: Any, X: Any, offset: Array) -> Any:
        """Return the output before the link."""
        raise NotImplementedError

    def is_row_wise(self, model: Any) -> bool:
        """The library's own classes are."""
        return package_of(model) == self.package

    def container(self, model: Any, task: Task) -> Container:
        """Give the library's own classes pandas: polars' and Arrow's categories crash some."""
        columnar = isinstance(task.container, ColumnarContainer)
        return Container() if columnar and package_of(model) == self.package else task.container

    def dtypes(self, model: Any, task: Task, features: list[Name]) -> dict[Name, Any]:
        """Turn text into categories, which the model matches by label."""
        return numbers_and_categories(task, features)

    def positional_settings(self, model: Any) -> list[str]:
        """Return those of `positional` that are set."""
        values = settings(model)
        return [name for name in self.positional if values.get(name) is not None]

    def thread_settings(self, model: Any, most: int) -> dict[str, int]:
        """Limit the threads, also if their number is not set."""
        values = settings(model)
        name = next((n for n in self.threads[::-1] if values.get(n) is not None), self.threads[0])
        return {} if 0 < (values.get(name) or 0) <= most else {name: most}
