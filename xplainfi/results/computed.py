"""A result that has its test rows, from which it makes the evidence for tests and its segments."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from attrs import evolve, field, frozen

from xplainfi.base.errors import InputError, warn
from xplainfi.base.fingerprint import fingerprint
from xplainfi.base.seeds import stream
from xplainfi.base.types import Array
from xplainfi.core.measure import Measure
from xplainfi.engine.best_constant import featureless_score
from xplainfi.engine.recording import Record
from xplainfi.engine.run import Baseline
from xplainfi.inference.auto import point_estimate, uncertainty_of
from xplainfi.inference.evidence import Evidence, RowGains, mean_of_defined
from xplainfi.inference.halves import divisions_with_donors, is_a_sum
from xplainfi.inference.rows import record_for_rows
from xplainfi.inference.statistics.skewed import Component
from xplainfi.results.result import Result


def warn_undefined(scores: Array, measure: Measure) -> None:
    """Warn if some scores are NaN."""
    if np.isnan(scores).any():
        warn(
            f"{measure.id!r} is undefined for some test sets, for example where a class is "
            "missing; means leave these out. Stratify the task, or use larger test sets."
        )


@frozen(eq=False, repr=False, kw_only=True)
class ComputedResult(Result):
    """A `Result` with the test rows' targets and predictions. Subclasses add what was recorded."""

    _baselines: tuple[Baseline, ...]
    #: By relation and measure, the estimates of halves of the data, by division, half and feature.
    _halves: Mapping[tuple[str, int], Array] | None = None
    #: A digest of the rows that were halved.
    _halved: str | None = None
    #: For a segment, the result for all rows.
    _whole: "ComputedResult | None" = None
    #: By relation and measure, the variances that its segments have asked for.
    _variances: dict[tuple[str, str], Array] = field(factory=dict, init=False)

    def _by_iteration(self, relation: str, number: int) -> Array:
        """Return the importances by feature and iteration, for the measure with a number."""
        raise NotImplementedError

    def _by_row(self, measure: Measure, kind: str) -> RowGains:
        """Return each test row's share of the importances."""
        raise InputError(f"{self.method} has no values for single rows; use another `ci_method`.")

    @property
    def _has_orthogonal(self) -> bool:
        return False

    @property
    def _has_predictions(self) -> bool:
        return False

    def _on_test_rows(self, relation: str, number: int, sides: Array) -> Array:
        """Return the importances by side and feature, where `sides` marks row ids by side."""
        raise NotImplementedError

    def _monte_carlo(self, number: int) -> list[Component]:
        """Return the variance that each random choice of the method adds."""
        return []

    def _sampler_variance(self, only_knockoffs: bool = False) -> Array:
        return np.zeros(len(self.features))

    def _fields_for_rows(self, rows: Mapping[int, Array], numbers: list[int]) -> dict[str, Any]:
        """Return a subclass's fields for some positions in some iterations, and some measures."""
        raise NotImplementedError

    def _records_for_rows(
        self, records: Sequence[Sequence[Record]], rows: Mapping[int, Array], numbers: list[int]
    ) -> tuple[tuple[Record, ...], ...]:
        measures = [self.measures[k] for k in numbers]
        return tuple(
            tuple(record_for_rows(each, self._baselines[i], own, measures) for each in records[i])
            for i, own in rows.items()
        )

    def for_rows(self, marks: Array, measure: Any = None) -> Self | None:
        """Return the result for the test rows that are marked by row id, if there are any.

        It has one measure, or all parts of one, and rests on the same predictions.
        """
        chosen = self.parts(measure) or [self.measures[self._measure_number(measure)]]
        found = (np.flatnonzero(marks[baseline.row_ids]) for baseline in self._baselines)
        if not (rows := {i: own for i, own in enumerate(found) if len(own)}):
            return None
        baselines = tuple(self._baselines[i].for_rows(own, chosen) for i, own in rows.items())
        tested = np.concatenate([baseline.row_ids for baseline in baselines])
        splits = evolve(self._splits, n_tested_units=len(np.unique(self.units_of(tested))))
        own = self._fields_for_rows(rows, [self.measures.index(each) for each in chosen])
        return evolve(
            self, measures=tuple(chosen), baselines=baselines, splits=splits, halves=None, **own
        )

    def within(self, whole: "ComputedResult") -> Self:
        """Return it as a segment of a whole, which then steadies its variances."""
        return evolve(self, whole=whole)

    def _variance_like_whole(self, whole: "ComputedResult", relation: str, number: int) -> Array:
        """Return the variance that a segment would have if its rows varied as all rows do."""
        measure = self.measures[number]
        if (key := (relation, measure.id)) not in whole._variances:
            whole._variances[key] = uncertainty_of(whole.evidence(relation, measure)).sampling[0]
        own, everyone = (sum(len(b.row_ids) for b in each._baselines) for each in (self, whole))
        share = own / everyone
        return whole._variances[key] * (share if self._is_a_sum(relation, number) else 1 / share)

    def _rows_digest(self) -> str:
        sets = [(b.row_ids, self.units_of(b.row_ids), b.truth.values) for b in self._baselines]
        return self._halved or fingerprint(sets)

    def units_of(self, rows: Array) -> Array:
        """Return a number for the independent unit of each of some row ids."""
        return rows if self._splits.units is None else np.asarray(self._splits.units[rows])

    def _is_a_sum(self, relation: str, number: int) -> bool:
        """Say whether importances grow with the number of rows, as differences in a count do."""
        first, measure = self._baselines[0], self.measures[number]
        return relation == "difference" and is_a_sum(measure, first.truth, first.output)

    def _scaled_to_all(
        self, estimates: Array, relation: str, number: int, share: Array | float
    ) -> Array:
        """Scale up differences in a count or a sum, which come from a share of the rows."""
        return estimates / share if self._is_a_sum(relation, number) else estimates

    def _halves_of_test_rows(self, relation: str, number: int) -> Array:
        (baseline,), units = self._baselines, self.units_of(np.arange(self._splits.n_ids))
        rng = stream(0, "halves")  # The same for all results, so that they can be paired.
        sides = divisions_with_donors(units, baseline.row_ids, baseline.truth.strata, rng)
        with np.errstate(all="ignore"):
            found = [self._on_test_rows(relation, number, each) for each in (sides, ~sides)]
        return np.ascontiguousarray(np.stack(found, axis=1))

    def estimates(self) -> dict[tuple[str, int], Array]:
        """Return what ``ci_method="auto"`` estimates, by relation and number of the measure."""
        keys = product(self.relations, range(len(self.measures)))
        return {(r, k): point_estimate(self.evidence(r, self.measures[k])) for r, k in keys}

    def with_halves(self, halves: Sequence[Mapping[tuple[str, int], Array]], digest: str) -> Self:
        """Return the result with the `estimates` of halves, which come in pairs and may be {}."""
        by_key, lacking = {}, np.full(len(self.features), np.nan)
        for key in product(self.relations, range(len(self.measures))):
            found = np.reshape([half.get(key, lacking) for half in halves], (-1, 2, len(lacking)))
            by_key[key] = self._scaled_to_all(found, *key, 0.5)
        return evolve(self, halves=by_key, halved=digest)

    def _halves_of_data(self, relation: str, number: int) -> Array:
        if self._halves is None:
            raise InputError(
                'With several iterations, ci_method="auto" needs further fits, and a result has no '
                'learner. Call importance(ci_method="auto") on the method, then take its result.'
            )
        return self._halves[relation, number]

    @property
    def evaluator(self) -> str:
        """Which evaluator ran, such as "linear", "tree ensemble" or "black box"."""
        return " and ".join(sorted({baseline.evaluator for baseline in self._baselines}))

    @property
    def _has_halves(self) -> bool:
        return self._halves is not None

    def evidence(self, relation: str | None, measure: Measure | str | None) -> Evidence:
        """Return what a `ci_method` works from."""
        number, relation = self._measure_number(measure), self._relation(relation)
        whole = self._whole
        return Evidence(
            self.measures[number],
            relation,
            self._splits,
            self.seed,
            self._baselines[0].truth.usual_loss,
            any(baseline.reads_neighbours for baseline in self._baselines),
            self._has_orthogonal,
            self._has_predictions,
            self.family,
            partial(self._halves_of_test_rows, relation, number),
            partial(self._halves_of_data, relation, number),
            partial(self._monte_carlo, number),
            self._sampler_variance,
            self._rows_digest,
            partial(self._by_iteration, relation, number),
            self._by_row,
            None if whole is None else partial(self._variance_like_whole, whole, relation, number),
        )

    def _reference_scores(self) -> pd.DataFrame:
        own = np.transpose([baseline.scores for baseline in self._baselines])
        constant = [[featureless_score(m, b.truth) for b in self._baselines] for m in self.measures]
        return pd.DataFrame(
            {"baseline": mean_of_defined(own), "featureless": mean_of_defined(np.array(constant))}
        )
