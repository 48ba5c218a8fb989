"""Comparing two results, feature by feature."""

import pandas as pd

from xplainfi.base.errors import InputError
from xplainfi.core.measure import Measure
from xplainfi.methods.method import FeatureImportanceMethod
from xplainfi.results.difference import difference_table
from xplainfi.results.result import Result
from xplainfi.results.table import checked_options


def compare(
    a: FeatureImportanceMethod | Result,
    b: FeatureImportanceMethod | Result,
    *,
    relation: str | None = None,
    measure: Measure | str | None = None,
    conf_level: float = 0.95,
    alternative: str = "two.sided",
    p_adjust: str = "none",
) -> pd.DataFrame:
    """Return how each feature's importance in one result differs from that in another.

    The comparison is paired if both were tested on the same rows, as two models can be, which
    makes the interval much narrower. Otherwise, as for this month's rows and last month's, it
    takes them as independent.

    Parameters
    ----------
    a, b : method or Result
        Computed methods, their results, or what `load` returns. They need the same measure. With
        several iterations, a method first makes the further fits of ``ci_method="auto"``.
    relation, measure, conf_level, alternative, p_adjust
        As in `FeatureImportanceMethod.importance`.

    Returns
    -------
    DataFrame
        For the features or groups that both have: `feature`; `a` and `b`, the `estimate` of
        ``ci_method="auto"`` in each; their `difference`, a - b, with `se`, `statistic`, `p_value`,
        `conf_lower` and `conf_upper`; and whether it is `paired`.

    Examples
    --------
    >>> from xplainfi import PFI, compare, sim_dgp_interactions
    >>> task = sim_dgp_interactions(1000, random_state=1)
    >>> forest = PFI(task, "regr.ranger", random_state=1).compute()
    >>> line = PFI(task, "regr.lm", random_state=1).compute()
    >>> compare(forest, line).query("difference > 1 and p_value < 0.001")["feature"].tolist()
    ['x1', 'x2']
    """
    options = checked_options(
        {"conf_level": conf_level, "alternative": alternative, "p_adjust": p_adjust}
    )
    for each in (a, b):
        if not isinstance(each, FeatureImportanceMethod | Result):
            raise InputError(
                f"compare takes computed methods or results, got {type(each).__name__}."
            )
    first, second = (each if isinstance(each, Result) else each.result for each in (a, b))
    relations = [each._relation(relation) for each in (a, b)]
    if first.unit(relations[0], measure) != second.unit(relations[1], measure):
        raise InputError(
            f"One result has the {first.scale(relations[0], measure)}, and the other the "
            f"{second.scale(relations[1], measure)}. Compute both with the same measure."
        )
    if first.parts(measure) or second.parts(measure):
        raise InputError("compare needs one target or time; choose its id with `measure`.")
    results = [each if isinstance(each, Result) else each._result_for("auto") for each in (a, b)]
    return difference_table(
        [each.features for each in results],
        [each.evidence(relations[0], measure) for each in results],
        options,
    )
