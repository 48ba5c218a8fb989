"""From importances and tests to the table that `importance` returns."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from xplainfi.base.checks import check_choice, check_count
from xplainfi.base.errors import InputError, warn
from xplainfi.base.types import Array, Name
from xplainfi.core.resampling import Resampling
from xplainfi.inference.estimates import Estimates, Question
from xplainfi.inference.iterations import corrected_t, quantiles
from xplainfi.inference.multiplicity import ADJUSTMENTS, adjust_p_values

_DEFAULT_TESTS = {"cpi": "t", "lei": "wilcoxon"}
_TESTS = ("t", "wilcoxon", "fisher", "binomial")
#: R's xplainfi takes this for the ratio of test to training rows in a bootstrap.
_BOOTSTRAP_RATIO = 0.632


@frozen
class Asked:
    """The checked arguments of `importance` that concern uncertainty."""

    ci_method: str
    question: Question
    p_adjust: str
    test: str | None
    n_flips: int
    aggregator: Any

    @classmethod
    def checked(
        cls,
        ci_methods: Collection[str],
        ci_method: str,
        conf_level: float,
        alternative: str,
        p_adjust: str,
        test: str | None = None,
        n_flips: int | None = None,
        aggregator: Any = None,
    ) -> "Asked":
        """Check the arguments, and refuse any that would have no effect."""
        ci_method = check_choice("ci_method", ci_method, ci_methods)
        p_adjust = check_choice("p_adjust", p_adjust, ADJUSTMENTS)
        spelled = "two.sided" if alternative == "two-sided" else alternative
        two_sided = check_choice("alternative", spelled, ("two.sided", "greater")) == "two.sided"
        if not (isinstance(conf_level, float) and 0 < conf_level < 1):
            raise InputError(
                f"`conf_level` must be between 0 and 1, like 0.95; got {conf_level!r}."
            )
        chosen = (
            _DEFAULT_TESTS.get(ci_method) if test is None else check_choice("test", test, _TESTS)
        )
        for argument, given, applies in [
            ("conf_level", conf_level != 0.95, ci_method != "none"),
            ("alternative", not two_sided, ci_method != "none"),
            ("p_adjust", p_adjust != "none", ci_method not in ("none", "quantile")),
            ("test", test is not None, ci_method in _DEFAULT_TESTS),
            ("B", n_flips is not None, chosen == "fisher"),
            ("aggregator", aggregator is not None, ci_method == "lei"),
        ]:
            if given and not applies:
                context = (
                    f"test={chosen!r}" if argument == "B" and chosen else f"ci_method={ci_method!r}"
                )
                raise InputError(f"`{argument}` has no effect with {context}; change one of them.")
        n_flips = 1999 if n_flips is None else check_count("B", n_flips)
        return cls(
            ci_method, Question(1 - conf_level, two_sided), p_adjust, chosen, n_flips, aggregator
        )

    @property
    def by_rows(self) -> bool:
        """Whether the evidence comes from test rows rather than from iterations."""
        return self.ci_method in ("cpi", "lei", "influence")

    def for_features(self, count: int) -> "Asked":
        """Share the error rate of the intervals among the features, if Bonferroni is asked for."""
        if self.p_adjust != "bonferroni":
            return self
        return evolve(self, question=evolve(self.question, alpha=self.question.alpha / count))


def mean_of_defined(values: Array) -> Array:
    """Average over the last axis, leaving out NaN."""
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis=-1, where=defined) / defined.sum(axis=-1))


def over_iterations(
    values: Array, null: float, asked: Asked, resampling: Resampling
) -> tuple[Array, Estimates | None]:
    """Average importances by feature and iteration, and test them against `null` if asked."""
    means, n_iterations = mean_of_defined(values), values.shape[1]
    if asked.ci_method == "none":
        return means, None
    if n_iterations == 1:
        warn(
            f"ci_method={asked.ci_method!r} needs several resampling iterations, so the intervals "
            'are NaN. Use rsmp("subsampling", repeats=15), or a test on the rows of one split.'
        )
    if asked.ci_method == "quantile":
        return means, quantiles(values, asked.question)
    ratio = 0.0
    if asked.ci_method == "nadeau_bengio" and n_iterations > 1:
        if resampling.tests_rows_equally_often or n_iterations < 10:
            warn(
                "The Nadeau-Bengio correction is made for at least 10 iterations of subsampling or "
                f"the bootstrap, but the resampling is {resampling.id!r} with {n_iterations}."
            )
        ratios = (
            len(resampling.test_set(i)) / len(resampling.train_set(i)) for i in range(n_iterations)
        )
        ratio = _BOOTSTRAP_RATIO if resampling.repeats_training_rows else sum(ratios) / n_iterations
    return means, corrected_t(values - null, ratio, asked.question).mapped(lambda x: x + null)


def summary_table(
    features: list[Name],
    values: Array,
    estimates: Estimates | None,
    asked: Asked,
    standardize: bool,
) -> pd.DataFrame:
    """Lay out the importances and their tests."""
    largest = np.abs(values).max(initial=0, where=np.isfinite(values))
    scale = largest if standardize and largest > 0 else 1.0
    columns: dict[str, Any] = {"feature": features, "importance": values / scale}
    if estimates is not None:
        if asked.test is not None:
            columns["estimate"] = estimates.estimate / scale
        if asked.ci_method != "quantile":
            columns["se"], columns["statistic"] = estimates.se / scale, estimates.statistic
            columns["p_value"] = adjust_p_values(estimates.p_value, asked.p_adjust)
        columns["conf_lower"] = estimates.lower / scale
        columns["conf_upper"] = estimates.upper / scale
    return pd.DataFrame(columns)
