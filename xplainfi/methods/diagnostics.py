"""`diagnostics()` of the conditional methods: drawing for held-out rows, and the table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import asdict, evolve, frozen

from xplainfi.base.errors import InputError
from xplainfi.base.seeds import stream
from xplainfi.base.table import Draws
from xplainfi.base.threads import one_thread
from xplainfi.base.types import Array, Name
from xplainfi.core.keys import rsmp
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.intervention import Advance, Intervention
from xplainfi.engine.needs import Needs
from xplainfi.engine.run import run
from xplainfi.inference.diagnostics import diagnose, embed
from xplainfi.inference.statistics.multiplicity import adjust_p_values
from xplainfi.methods.method import FeatureImportanceMethod
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.sampler import FeatureSampler

_N_DRAWS, _FEWEST_ROWS, _MOST_ROWS = 19, 20, 4000
#: On thousands of rows any sampler can be told from the truth, so a flag also needs this AUC.
_LEAST_AUC, _LEVEL = 0.52, 0.05


@frozen(eq=False)
class _Draw(Intervention[tuple[Array, Draws]]):
    """Returns some test rows' ids and their draws, for each feature set. It needs no model."""

    feature_sets: list[list[Name]]
    given: list[Name] | None
    sampler: FeatureSampler
    refit_sampler: bool

    @property
    def needs(self) -> Needs:
        return Needs(features=[], columns=self.given or ())

    def __len__(self) -> int:
        return len(self.feature_sets)

    def run(self, fold: Fold, items: Sequence[int], advance: Advance) -> list[tuple[Array, Draws]]:
        block, records = fold.row_blocks(_MOST_ROWS)[0], []
        sampler, _ = FoldSampler(self.sampler, fold, self.refit_sampler).for_block(block)
        for columns in (self.feature_sets[i] for i in items):
            draws = sampler.draw(columns, self.given, range(_N_DRAWS), fold.stream(*columns))
            records.append((fold.test_rows[block.rows], Draws(draws.pool, draws.index)))
            advance(1)
        return records


class HasDiagnostics(FeatureImportanceMethod):
    """Gives a method that has a conditional `sampler` its `diagnostics`."""

    sampler: FeatureSampler

    def _conditioning(self) -> tuple[list[Name] | None, bool]:
        """Return what draws are given, None for all other features, and `refit_sampler`."""
        raise NotImplementedError

    def diagnostics(self) -> pd.DataFrame:
        """Check the sampler on the held-out rows, feature by feature. It needs no `compute`.

        For SAGE, each feature is drawn given all others. Up to 4,000 rows are used.

        Returns
        -------
        DataFrame
            `feature`, and

            - `explained`: the share of its variance that the conditioning columns explain, on the
              scale of normal scores or of its levels' indicators. Near 1, its conditional
              importance is near 0 however much the model uses it; assess it in a group.
            - `auc`: how often a classifier rates a row's real value as more real than a draw.
              0.5 is right.
            - `p_value`: for an `auc` above 0.5, adjusted for the false discovery rate.
            - `flagged`: whether that is below 0.05, with an `auc` of at least 0.52. The sampler
              then misses something, which usually overstates the importance.
        """
        given, refit = self._conditioning()
        seed = self._seed() if self._computed is None else self.result.seed
        setup = evolve(self._setup(None, False, False), seed=seed)
        if setup.resampling.out_of_bag:  # The sampler is cross-fitted alike, and needs no forest.
            setup = evolve(setup, resampling=rsmp("insample").instantiate(setup.task))
        sets, tested, last = list(self.feature_sets.values()), np.zeros(0, dtype=np.intp), 0
        while last < len(setup.resampling) and len(tested) < min(_MOST_ROWS, 0.9 * setup.task.nrow):
            tested, last = np.union1d(tested, setup.resampling.test_set(last)), last + 1
        if len(tested) < _FEWEST_ROWS:
            raise InputError(
                f"Diagnostics need at least {_FEWEST_ROWS} held-out rows, and there are "
                f'{len(tested)}. Use resampling="cv", which holds out every row.'
            )
        drawing = _Draw(sets, given, self.sampler, refit)
        folds = run(setup, drawing, self.n_jobs, "Diagnostics", range(last))
        ids = np.concatenate([fold.records[0][0] for fold in folds])
        rows, first = np.unique(ids, return_index=True)
        judge = ConditionalResidualSampler(setup.task).refitted(setup.task, rows, seed)
        problem, _ = judge.training_data(given or ())
        inputs, order = problem.rows.inputs, first[np.searchsorted(rows, problem.ids)]
        found: list[dict[str, Any]] = []
        for i, columns in enumerate(sets):
            rng, blocks = stream(seed, "diagnostics", *columns), []
            for name in columns:
                own, draws = problem.rows.own(name), [fold.records[i][1] for fold in folds]
                codes = np.tile(own, (1 + _N_DRAWS, 1))
                if name in draws[0].pool:  # Otherwise it is conditioned on.
                    encode = inputs.codecs[name].encode
                    codes[1:] = np.hstack([encode(d.pool[name])[d.index] for d in draws])[:, order]
                blocks.append(embed(inputs.columns[name], codes, rng))
            others = ~inputs.mask(columns) if given is None else inputs.mask(given)
            with one_thread():
                found.append(
                    asdict(diagnose(np.concatenate(blocks), evolve(problem, given=others), rng))
                )
        table = pd.DataFrame(found)
        table.insert(0, "feature", list(self.feature_sets))
        table["p_value"] = adjust_p_values(table["p_value"].to_numpy(), "BH")
        return table.assign(flagged=(table["p_value"] < _LEVEL) & (table["auc"] >= _LEAST_AUC))
