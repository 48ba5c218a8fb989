"""The manual's extensions run as they are printed, and give the right values."""

import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import xplainfi as xp
from tests.support import binary_data, values

PAGE = (Path(__file__).parent.parent / "vignettes" / "extending.md").read_text(encoding="utf-8")
CELLS = re.findall(r"```\{code-cell\}\n(.*?)```", PAGE, re.DOTALL)
TASK = xp.sim_dgp_correlated(3000, r=0.8, random_state=1)


@pytest.fixture(scope="module")
def manual():
    module = ModuleType("extending")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        exec("\n".join(CELLS), vars(module))
        yield module
    xp.mlr_measures.remove("regr.huber")
    xp.mlr_learners.remove("regr.additive")
    xp.ci_methods.remove("bootstrap")
    xp.evaluators.remove("additive")


def test_the_examples_are_short_and_use_exported_names_only():
    assert max(len(cell.splitlines()) for cell in CELLS) <= 40
    assert set(re.findall(r"\bxp\.(\w+)", "".join(CELLS))) <= set(xp.__all__)
    assert "from xplainfi" not in "".join(CELLS)


@pytest.mark.parametrize("m", [1, 4, 100])
def test_sobol_cpi_is_the_total_sobol_index_for_any_number_of_draws(manual, m):
    task = xp.sim_dgp_correlated(20_000, r=0.8, random_state=1)
    sampler = xp.ConditionalGaussianSampler(task)
    method = manual.SobolCPI(task, "regr.lm", m, sampler).compute()
    # y = 2 x1 + x3, and x2 leaves x1 the variance 1 - 0.8².
    np.testing.assert_allclose(values(method), [4 * 0.36, 0, 1, 0], rtol=0.06, atol=1e-3)
    np.testing.assert_allclose(values(method, ci_method="cpi"), values(method), atol=1e-12)
    by_row = method.obs_loss().groupby("feature")["obs_importance"].mean()
    np.testing.assert_allclose(by_row, values(method), atol=1e-12)


@pytest.mark.parametrize("m", [64, 65, 100, 200])
def test_sobol_cpi_with_more_draws_than_a_tree_kernel_holds(manual, m):
    found = {}
    for fast_paths in (True, False):
        xp.xplain_opt(fast_paths=fast_paths)
        sampler = xp.ConditionalGaussianSampler(TASK)
        method = manual.SobolCPI(TASK, RandomForestRegressor(5), m, sampler, random_state=1)
        method.compute()
        found[method.evaluator] = method.importance(ci_method="cpi")
    pd.testing.assert_frame_equal(found["tree ensemble"], found["black box"], atol=1e-12)


def test_sobol_cpi_averages_probabilities_and_takes_groups(manual):
    task, groups = xp.as_task_classif(*binary_data()), {"signal": ["a", "b"], "noise": "c"}
    sobol = manual.SobolCPI(task, "classif.log_reg", groups=groups, random_state=1).compute()
    learner = xp.lrn("classif.log_reg", predict_type="prob")
    cfi = xp.CFI(task, learner, groups=groups, random_state=1).compute()
    np.testing.assert_allclose(values(sobol), values(cfi) / 2, atol=0.02)


@pytest.mark.parametrize("store_rows", [True, False])
def test_the_bootstrap_is_close_to_the_t_interval(manual, store_rows):
    loco = xp.LOCO(TASK, "regr.lm").compute(store_rows=store_rows)
    found = loco.importance(ci_method="bootstrap", conf_level=0.9, n_resamples=4000)
    right = loco.importance(ci_method="lei", test="t", conf_level=0.9)
    assert list(found) == ["feature", "importance", "conf_lower", "conf_upper"]
    for column in ("conf_lower", "conf_upper"):
        assert (abs(found[column] - right[column]) < 0.15 * right["se"]).all()
    with pytest.raises(xp.InputError, match="`p_adjust` has no effect"):
        loco.importance(ci_method="bootstrap", p_adjust="holm")
    with pytest.raises(xp.InputError, match="Unknown ci_method"):
        xp.MarginalSAGE(TASK, "regr.lm").compute().importance(ci_method="bootstrap")


def test_the_additive_learner_is_least_squares_on_powers(manual):
    task = xp.sim_dgp_interactions(500, random_state=1)
    squares = make_pipeline(FunctionTransformer(lambda X: np.hstack([X, X**2])), LinearRegression())
    found, right = (
        values(xp.LOCO(task, learner, random_state=1).compute())
        for learner in (xp.lrn("regr.additive", degree=2), squares)
    )
    np.testing.assert_allclose(found, right, atol=1e-9)


def test_the_additive_evaluator_equals_the_black_box(manual):
    groups, found = {"one": ["x1", "x2"], "other": ["x2", "x3"]}, {}
    for fast_paths in (True, False):
        xp.xplain_opt(fast_paths=fast_paths)
        task = xp.sim_dgp_correlated(27_000, random_state=1)  # Its test rows make two blocks.
        pfi = xp.PFI(task, "regr.additive", groups=groups, n_repeats=60, random_state=1).compute()
        found[pfi.evaluator] = values(pfi)
    np.testing.assert_allclose(found["additive"], found["black box"])


def test_an_evaluator_that_disagrees_with_its_model_is_not_used(manual, monkeypatch):
    def unchanged(self, draws):
        return [xp.Output(self.baseline["response"].repeat(len(d.index), 0)) for d in draws]

    monkeypatch.setattr(manual.AdditiveEvaluator, "_replace", unchanged)
    assert xp.PFI(TASK, "regr.additive").compute().evaluator == "black box"
