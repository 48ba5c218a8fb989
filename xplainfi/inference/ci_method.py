"""CIMethod: one value of ``importance(ci_method=...)``."""

from collections.abc import Mapping
from typing import Any, ClassVar

from xplainfi.base.errors import warn
from xplainfi.core.registry import Registry
from xplainfi.engine.recorder import Recorder
from xplainfi.inference.evidence import Evidence
from xplainfi.inference.statistics.estimates import Estimates, Hypothesis

#: The options of every interval, and of every test, with their defaults.
INTERVAL_OPTIONS = {"conf_level": 0.95, "alternative": "two.sided"}
TEST_OPTIONS = {**INTERVAL_OPTIONS, "p_adjust": "none"}


class CIMethod:
    """A way to get intervals and tests. A subclass in the registry `ci_methods` works everywhere.

    Attributes
    ----------
    families : tuple of str or None
        The `family` of each method that it is valid for; None for all.
    recorders : tuple of Recorder classes
        What has to be kept of the predictions.
    options : mapping of str to object
        The arguments of `importance` that it takes, with their defaults. With `p_adjust` it is a
        test, and so is refused on rows that the model was trained on.

    Examples
    --------
    >>> from xplainfi import CIMethod, Estimates
    >>> class Range(CIMethod):
    ...     options = {}
    ...
    ...     def estimate(self, evidence, hypothesis):
    ...         values = evidence.by_iteration
    ...         return Estimates(evidence.importance, values.min(axis=1), values.max(axis=1))
    """

    families: ClassVar[tuple[str, ...] | None] = None
    recorders: ClassVar[tuple[type[Recorder], ...]] = ()
    options: ClassVar[Mapping[str, Any]] = TEST_OPTIONS

    def estimate(self, evidence: Evidence, hypothesis: Hypothesis, **options: Any) -> Estimates:
        """Return the estimates.

        Parameters
        ----------
        evidence : Evidence
            The importances `by_iteration` and `by_row`, and what is known about the `splits`.
        hypothesis : Hypothesis
            Stands for `conf_level` and `alternative`. The caller sees to `p_adjust`.
        **options
            The other `options`.
        """
        raise NotImplementedError


def warn_if_one_iteration(name: str, evidence: Evidence) -> None:
    """Warn that a spread over iterations is undefined."""
    if len(evidence.splits) == 1:
        warn(
            f"ci_method={name!r} needs several resampling iterations, so the intervals are NaN. "
            'Use rsmp("subsampling", repeats=15), or a test on the rows of one split.'
        )


ci_methods: Registry[CIMethod] = Registry("ci_method", ("families", "options"))


def ci_methods_for(family: str) -> dict[str, CIMethod]:
    """Return the registered `ci_method`s that are valid for a family of methods."""
    built = {name: ci_methods.get(name) for name in ci_methods}
    return {name: each for name, each in built.items() if family in (each.families or [family])}
