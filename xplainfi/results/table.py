"""From the arguments of `importance` to its table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xplainfi.base.checks import check_choice
from xplainfi.base.errors import InputError
from xplainfi.base.types import Name
from xplainfi.inference.ci_method import TEST_OPTIONS, ci_methods_for
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis
from xplainfi.inference.statistics.multiplicity import ADJUSTMENTS, adjust_p_values


def importance_table(
    features: Sequence[Name],
    evidence: Evidence,
    family: str,
    ci_method: str,
    options: Mapping[str, Any],
    standardize: bool,
) -> pd.DataFrame:
    """Run a `ci_method` with some options, of which None means the default."""
    available = ci_methods_for(family)
    name = check_choice("ci_method", ci_method, available)
    chosen, given = available[name], checked_options(options)
    for option, value in given.items():
        if option not in chosen.options and value != TEST_OPTIONS.get(option):
            raise InputError(
                f"`{option}` has no effect with ci_method={name!r}; change one of them."
            )
    if "p_adjust" in chosen.options and evidence.splits.tests_seen_rows:
        raise InputError(
            f"ci_method={name!r} is not valid on rows that the model was trained on, where "
            "whatever it has memorised looks important. Test on other rows, for example with an "
            'untrained learner and resampling="holdout".'
        )
    values = {**TEST_OPTIONS, **chosen.options, **given}
    hypothesis, adjustment = hypothesis_of(values, len(features)), values["p_adjust"]
    values = {name: value for name, value in values.items() if name not in TEST_OPTIONS}
    return _lay_out(
        features, chosen.estimate(evidence, hypothesis, **values), adjustment, standardize
    )


def hypothesis_of(options: Mapping[str, Any], n_features: int) -> Hypothesis:
    """Return what checked options stand for. Only Bonferroni has simultaneous intervals."""
    alpha = (1 - options["conf_level"]) / (n_features if options["p_adjust"] == "bonferroni" else 1)
    return Hypothesis(alpha, options["alternative"] == "two.sided")


def checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are given, with those that all tests share checked."""
    given = {name: value for name, value in options.items() if value is not None}
    if "p_adjust" in given:
        given["p_adjust"] = check_choice("p_adjust", given["p_adjust"], ADJUSTMENTS)
    if "alternative" in given:
        spelled = "two.sided" if given["alternative"] == "two-sided" else given["alternative"]
        given["alternative"] = check_choice("alternative", spelled, ("two.sided", "greater"))
    level = given.get("conf_level", 0.95)
    if not (isinstance(level, float) and 0 < level < 1):
        raise InputError(f"`conf_level` must be between 0 and 1, like 0.95; got {level!r}.")
    return given


def _lay_out(
    features: Sequence[Name], found: Estimates, adjustment: str, standardize: bool
) -> pd.DataFrame:
    importance = found.estimate if found.importance is None else found.importance
    largest = np.abs(importance).max(initial=0, where=np.isfinite(importance))
    scale = largest if standardize and largest > 0 else 1.0
    columns = {
        "importance": importance,
        "estimate": None if found.importance is None else found.estimate,
        "se": found.se,
        "statistic": found.statistic,
        "p_value": None if found.p_value is None else adjust_p_values(found.p_value, adjustment),
        "conf_lower": found.lower,
        "conf_upper": found.upper,
    }
    scaled = {
        name: values if name in ("statistic", "p_value") else values / scale
        for name, values in columns.items()
        if values is not None
    }
    return pd.DataFrame({"feature": list(features), **scaled, **found.notes})


def stacked(tables: Mapping[Any, pd.DataFrame], name: Name) -> pd.DataFrame:
    """Put tables under each other, with their keys in a first column."""
    table = pd.concat(tables.values(), ignore_index=True)
    keys = pd.Series(list(tables)).repeat([len(each) for each in tables.values()])
    table.insert(0, name, keys.array)
    return table
