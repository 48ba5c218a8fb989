"""Adding a built-in measure to the registry."""

from functools import partial
from typing import Any

from xplainfi.core.measure import Measure
from xplainfi.core.registry import mlr_measures


def _build(kind: type[Measure], key: str, declaration: dict[str, Any], /, **values: Any) -> Measure:
    task_type: Any = key.partition(".")[0]
    return kind(key, task_type, **declaration).configure(**values)


def add_measure(
    key: str,
    label: str,
    minimize: bool | None,
    range: tuple[float, float],
    kind: type[Measure] = Measure,
    **declaration: Any,
) -> None:
    """Register a measure; `declaration` holds the other arguments of its class, `kind`."""
    declaration |= {"label": label, "minimize": minimize, "range": range}
    mlr_measures.add(key, partial(_build, kind, key, declaration))
