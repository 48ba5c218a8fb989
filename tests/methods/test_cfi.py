import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.support import mixed_frame, reference, reference_splits, reference_task, values
from xplainfi import (
    CFI,
    PFI,
    RFI,
    ConditionalARFSampler,
    ConditionalCtreeSampler,
    ConditionalGaussianSampler,
    ConditionalKNNSampler,
    ConditionalResidualSampler,
    ConditionalSAGE,
    InputError,
    KnockoffGaussianSampler,
    KnockoffSampler,
    MarginalPermutationSampler,
    XplainfiWarning,
    as_task_regr,
    lrn,
    rsmp,
    sim_dgp_confounded,
    sim_dgp_correlated,
    tsk,
    xplain_opt,
)

SAMPLERS = {
    "gaussian": ConditionalGaussianSampler,
    "ctree": ConditionalCtreeSampler,
    "knockoff_gaussian": KnockoffGaussianSampler,
}
LIKE_R = [case for case in reference("stochastic") if case["settings"].get("sampler") in SAMPLERS]


@pytest.mark.parametrize("case", LIKE_R, ids=lambda case: case["id"])
def test_agrees_with_r_when_the_sampler_is_not_refitted(case):
    task, settings = reference_task("regr"), dict(case["settings"])
    kind = {"CFI": CFI, "RFI": RFI, "ConditionalSAGE": ConditionalSAGE}[case["method"]]
    sampler = SAMPLERS[settings.pop("sampler")](task)
    settings = {
        name: value for name, value in settings.items() if name not in sampler.param_set.ids()
    }
    method = kind(
        task,
        "regr.lm",
        None,
        reference_splits("holdout", task),
        sampler=sampler,
        refit_sampler=False,
        **settings,
    )
    runs = [values(method.compute()) for _ in range(20)]
    allowed = 4 * np.array(case["result"]["sd"]) * np.sqrt(1 / case["n_seeds"] + 1 / 20)
    assert (np.abs(np.mean(runs, axis=0) - case["result"]["mean"]) < allowed).all(), np.mean(
        runs, axis=0
    )


@pytest.mark.parametrize("kind", [ConditionalGaussianSampler, ConditionalResidualSampler])
@pytest.mark.parametrize("resampling", ["holdout", "all_test"])
def test_twice_the_squared_coefficient_times_the_conditional_variance(kind, resampling):
    task = sim_dgp_correlated(30_000, r=0.8)
    shared = task, lambda X: 2 * X["x1"] + X["x3"], None, resampling
    close = {"rtol": 0.05, "atol": 1e-12}
    np.testing.assert_allclose(
        values(CFI(*shared, n_repeats=5, sampler=kind(task)).compute()), [2.88, 0, 2, 0], **close
    )
    groups = {"pair": ["x1", "x2"], "apart": ["x1", "x3"]}
    np.testing.assert_allclose(
        values(CFI(*shared, groups=groups, sampler=kind(task)).compute(5)), [8, 4.88], **close
    )
    rfi = RFI(*shared, conditioning_set=["x2", "x3"], n_repeats=5, sampler=kind(task))
    np.testing.assert_allclose(values(rfi.compute()), [2.88, 0, 0, 0], **close)
    np.testing.assert_allclose(values(rfi.compute([])), [8, 0, 2, 0], **close)
    assert (rfi.conditioning_set, rfi.sampler.conditioning_set) == (["x2", "x3"], None)


def test_the_conditioning_set_may_name_a_column_that_is_no_feature():
    task = sim_dgp_confounded(20_000, hidden=False).select(["x1", "independent"])
    rfi = RFI(task, "regr.lm", conditioning_set="confounder", features="x1", n_repeats=5).compute()
    # The slope of x1 is 1.8, and the part of the target that x1 alone explains has slope 1.
    assert values(rfi)[0] == pytest.approx(2 * 1.8 * 1 * 0.25, rel=0.1)


class Spy(ConditionalGaussianSampler):
    seen = ()

    def _draw(self, request):
        Spy.seen += ((set(self.rows), set(request.table.row_ids), request.given),)
        return super()._draw(request)


@pytest.mark.parametrize("resampling", [3, rsmp("bootstrap", repeats=2), "insample", "all_test"])
def test_a_sampler_never_learns_from_the_rows_or_groups_it_draws_for(resampling):
    task = reference_task("regr").cbind({"g": np.arange(300) // 4}).set_col_roles("g", "group")
    learner = (lambda X: X["x1"]) if resampling == "all_test" else "regr.lm"
    Spy.seen = ()
    CFI(task, learner, None, resampling, "x1", sampler=Spy(task)).compute()
    assert len(Spy.seen) > 1
    for learned, drawn, given in Spy.seen:
        assert {row // 4 for row in learned}.isdisjoint(row // 4 for row in drawn)
        assert given == ["x2", "x3", "x4"]


def test_a_sampler_of_another_task_is_used_as_it_is():
    task, other = reference_task("regr"), sim_dgp_correlated(77)
    Spy.seen = ()
    CFI(task, "regr.lm", features="x1", sampler=Spy(other)).compute()
    CFI(task, "regr.lm", features="x1", sampler=Spy(task), refit_sampler=False).compute()
    assert [len(learned) for learned, _, _ in Spy.seen] == [77, 300]


@pytest.mark.parametrize(
    "kind",
    [
        ConditionalResidualSampler,
        ConditionalARFSampler,
        ConditionalCtreeSampler,
        ConditionalKNNSampler,
    ],
)
def test_one_seed_gives_one_result_on_a_raw_frame(kind):
    task = as_task_regr(mixed_frame(200, missing=True), "y")
    head = make_column_transformer(
        (OneHotEncoder(), ["colour", "word"]), (SimpleImputer(), ["real", "count"])
    )
    pipeline = make_pipeline(head, RandomForestRegressor(5))

    def scores(fast, **arguments):
        xplain_opt(fast_paths=fast)
        cfi = CFI(
            task, pipeline, n_repeats=4, sampler=kind(task), random_state=1, **arguments
        ).compute()
        assert cfi.evaluator == ("tree ensemble" if fast else "black box")
        return cfi.scores().query("feature in ['colour', 'count']").reset_index(drop=True)

    expected = scores(False, batch_size=50)
    for arguments in ({}, {"features": ["count", "colour"]}, {"n_jobs": 2}):
        pd.testing.assert_frame_equal(scores(True, **arguments), expected, rtol=0, atol=1e-9)


def test_knockoffs_are_fresh_for_each_repeat_and_shared_by_the_features():
    task, calls = reference_task("regr"), []

    def knockoffs(X, random_state):
        calls.append(len(X))
        return X + np.random.default_rng(random_state).normal(size=X.shape)

    cfi = CFI(task, "regr.lm", n_repeats=7, sampler=KnockoffSampler(task, knockoffs)).compute()
    assert calls == [100] * 7
    assert cfi.scores()["importance"].nunique() == 28


@pytest.mark.parametrize(
    ("resampling", "n", "variance"),
    [("holdout", 3000, 2 / 1000 + 2 / 2000), ("all_test", 1000, 8 / 1000)],
)
def test_cpi_allows_for_the_samplers_own_variance(resampling, n, variance):
    # The importance is the test rows' mean square plus the donors', and a square has variance 2.
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)), columns=["x", "z"])
    arguments = as_task_regr(frame, frame["x"].to_numpy()), lambda X: X["x"], None, resampling, "x"
    rfi = RFI(*arguments, conditioning_set="z", n_repeats=300).compute()
    assert rfi.importance(ci_method="cpi")["se"][0] == pytest.approx(variance**0.5, rel=0.12)
    # The orthogonal terms are twice the test rows' squares, and the donors have no part in them.
    cfi = CFI(*arguments, n_repeats=300).compute()
    assert cfi.importance(ci_method="cpi")["se"][0] == pytest.approx((8 / 1000) ** 0.5, rel=0.12)


def test_defaults_on_penguins():
    cfi = CFI(
        tsk("penguins"), lrn("classif.ranger", num_trees=30, predict_type="prob"), n_repeats=5
    ).compute()
    assert cfi.importance(ci_method="cpi").set_index("feature")["p_value"].idxmin() == "bill_length"


def test_arguments():
    task = reference_task("regr")
    with pytest.warns(XplainfiWarning, match="conditions on nothing"):
        RFI(task, "regr.lm")
    preset = ConditionalGaussianSampler(task, "x2")
    assert RFI(task, "regr.lm", sampler=preset).conditioning_set == ["x2"]
    with pytest.warns(XplainfiWarning, match="Use RFI"):
        assert (
            CFI(task, "regr.lm", relation="ratio", sampler=preset)
            .compute()
            .scale()
            .startswith("ratio")
        )
    for call, message in [
        (
            lambda: CFI(task, "regr.lm", sampler=MarginalPermutationSampler(task)),
            "ConditionalSampler or",
        ),
        (
            lambda: RFI(
                task, "regr.lm", conditioning_set=[], sampler=KnockoffGaussianSampler(task)
            ),
            "for RFI",
        ),
        (lambda: PFI(task, "regr.lm", sampler=preset), "MarginalSampler"),
        (lambda: RFI(task, "regr.lm", conditioning_set="y"), "must not hold the target"),
        (lambda: RFI(task, "regr.lm", conditioning_set="x22"), "Did you mean 'x2'"),
        (lambda: CFI(task, "regr.lm", sampler=ConditionalKNNSampler(tsk("iris"))), "without 'x1'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
