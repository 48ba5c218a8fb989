"""From a result to what its file holds: the evidence of every test, and its other tables."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from attrs import asdict

from xplainfi.base.errors import InputError, XplainfiWarning
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.inference.auto import is_for_learner
from xplainfi.inference.evidence import Evidence
from xplainfi.results import file_format
from xplainfi.results.result import Result


def _label(value: Any) -> Any:
    """Return a name as JSON can hold it: a plain number or else text."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is pd.NA else value if isinstance(value, str | int | float) else str(value)


def _described(measure: Measure) -> dict[str, Any]:
    names = ("id", "title", "same_as", "minimize", "is_mean_loss", "has_influence")
    part = measure.part and {**asdict(measure.part), "value": _label(measure.part.value)}
    ends = [float(end) if np.isfinite(end) else None for end in measure.range]
    return {name: getattr(measure, name) for name in names} | {"range": ends, "part": part}


def _of_relation(evidence: Evidence) -> Iterator[tuple[str, Any]]:
    """Yield the arrays of a measure that depend on the relation."""
    yield "by_iteration", evidence.by_iteration
    splits = evidence.splits
    if is_for_learner(splits):
        with suppress(InputError):  # They have not been fitted.
            yield "halves", evidence.halves_of_data()
    elif (
        not evidence.measure.is_mean_loss and evidence.has_predictions and splits.n_tested_units > 1
    ):
        yield "halves", evidence.halves_of_test_rows()


def _of_measure(evidence: Evidence) -> Iterator[tuple[str, Any]]:
    """Yield its other arrays."""
    for i, (variance, df) in enumerate(evidence.monte_carlo()):
        yield f"monte_carlo/{i}", np.array(np.broadcast_arrays(variance, df), dtype=float)
    measure, refits = evidence.measure, evidence.family in ("refit", "spvim")
    kinds = ["mean"] * (measure.is_mean_loss or (refits and measure.has_influence))
    if measure.is_mean_loss:
        kinds += ["first"] * (evidence.family == "perturbation")
        kinds += ["orthogonal"] * evidence.has_orthogonal
    for kind in kinds:
        with suppress(InputError):  # The method has no values for single rows.
            rows = asdict(evidence.by_row(kind=kind), recurse=False)
            yield from (
                (f"rows/{kind}/{name}", own) for name, own in rows.items() if own is not None
            )


def save(result: Result, path: Path) -> None:
    """Write a result's file."""
    arrays: dict[str, Array] = {}
    with warnings.catch_warnings(action="ignore", category=XplainfiWarning):
        for (k, measure), relation in product(enumerate(result.measures), result.relations):
            evidence = result.evidence(relation, measure)
            arrays |= {f"{k}/{relation}/{name}": own for name, own in _of_relation(evidence)}
            if relation == "difference":
                arrays |= {f"{k}/{name}": np.asarray(own) for name, own in _of_measure(evidence)}
        tables = result.tables()
    arrays["sampler_variance"] = np.array(
        [evidence.sampler_variance(only) for only in (False, True)]
    )
    place = {name: j for j, name in enumerate(result.features)}
    for name, table in tables.items():
        for j, (column, values) in enumerate(table.items()):
            own = [place[each] for each in values] if column == "feature" else values
            arrays[f"tables/{name}/{j}"] = np.asarray(own)
    splits, budget = evidence.splits, getattr(result, "budget", None)
    document = {
        "format": file_format.FORMAT,
        "format_version": file_format.VERSION,
        **{
            name: getattr(result, name)
            for name in ("method", "family", "seed", "relation", "relations", "evaluator")
        },
        "versions": dict(result.versions),
        "settings": dict(result.settings),
        "features": list(map(_label, result.features)),
        "measures": list(map(_described, result.measures)),
        "splits": asdict(splits, recurse=False)
        | {"n_train": splits.n_train.tolist(), "n_test": splits.n_test.tolist()}
        | {"has_groups": splits.groups is not None, "has_units": splits.units is not None},
        "rows_digest": evidence.rows_digest(),
        **{
            name: getattr(evidence, name)
            for name in ("usual_loss", "reads_neighbours", "has_orthogonal", "has_predictions")
        },
        "tables": {name: list(table) for name, table in tables.items()},
        "budget": None
        if budget is None
        else {name: _label(own[0]) for name, own in budget.items()},
    }
    file_format.write(path, file_format.Document.model_validate(document), arrays)
