import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support import reference_frame, reference_task, values
from xplainfi import (
    LOCO,
    PFI,
    WVIM,
    InputError,
    XplainfiWarning,
    as_task_classif,
    as_task_regr,
    rsmp,
    sim_dgp_independent,
)

BOUNDS = ["conf_lower", "conf_upper"]
TESTS = ["t", "wilcoxon", "fisher", "binomial"]


@pytest.fixture(scope="module")
def pfi():
    return PFI(reference_task("regr"), "regr.lm", n_repeats=5, random_state=1).compute()


def test_cpi_uses_the_mean_of_the_repeats_but_the_first_for_ranks(pfi):
    losses = pfi.obs_loss().query("feature == 'x4'")
    means = losses.groupby("row_ids")["obs_importance"].mean()
    first = losses.query("iter_repeat == 0")["obs_importance"]
    expected = {
        "wilcox": stats.wilcoxon(first, correction=True, method="asymptotic").pvalue,
        "binomial": stats.binomtest((first > 0).sum(), (first != 0).sum()).pvalue,
    }
    for test, p_value in expected.items():
        table = pfi.importance(ci_method="cpi", test=test, alternative="two-sided")
        assert table["p_value"][3] == pytest.approx(p_value)
        np.testing.assert_allclose(table["importance"], values(pfi))
    row = pfi.importance(ci_method="cpi").iloc[3]
    assert row["estimate"] == pytest.approx(means.mean())
    assert row["se"] >= means.sem()  # The donors add to it.
    assert pfi.importance(ci_method="cpi", test="fisher", B=99)["p_value"][0] == 0.01


@pytest.mark.parametrize("test", TESTS)
def test_a_ratio_is_tested_against_one(pfi, test):
    table = pfi.importance("ratio", ci_method="cpi", test=test)
    np.testing.assert_allclose(table["importance"], values(pfi, relation="ratio"))
    assert (
        (table["conf_lower"] < table["estimate"]) & (table["estimate"] < table["conf_upper"])
    ).all()
    assert ((table["conf_lower"] > 1) == (table["p_value"] < 0.05)).all()


@pytest.mark.filterwarnings("ignore:The Nadeau-Bengio interval misses")
def test_ratios_over_iterations_and_standardising():
    pfi = PFI(reference_task("regr"), "regr.lm", None, rsmp("subsampling", repeats=10)).compute()
    ratios = pfi.scores("ratio").groupby(["feature", "iter_rsmp"])["importance"].mean().unstack()
    found = pfi.importance("ratio", ci_method="raw")["p_value"]
    np.testing.assert_allclose(found, stats.ttest_1samp(ratios, 1, axis=1).pvalue)
    plain, scaled = (
        pfi.importance(standardize=s, ci_method="nadeau_bengio") for s in (False, True)
    )
    columns = ["importance", "se", *BOUNDS]
    np.testing.assert_allclose(scaled[columns], plain[columns] / plain["importance"].max())
    np.testing.assert_allclose(scaled["p_value"], plain["p_value"])


def lei(frame, role=None, **arguments):
    task = as_task_regr(frame, "y")
    if role:
        task.set_col_roles("extra", roles=role)
    rows = np.flatnonzero(frame.index < 200), np.flatnonzero(frame.index >= 200)
    splits = rsmp("custom").instantiate(task, rows[:1], rows[1:])
    return (
        LOCO(task, "regr.lm", None, splits, random_state=1)
        .compute()
        .importance(**{"ci_method": "lei"} | arguments)
    )


@pytest.mark.parametrize(
    "arguments", [{"test": "t"}, {"test": "fisher"}, {"ci_method": "influence"}]
)
def test_repeated_measurements_are_not_more_evidence(arguments):
    frame = reference_frame("regr").assign(extra=np.arange(300))
    once, thrice = (lei(frame.loc[np.repeat(frame.index, k)], "group", **arguments) for k in (1, 3))
    pd.testing.assert_frame_equal(once, thrice, rtol=1e-7)


@pytest.mark.parametrize("test", TESTS)
def test_a_row_of_weight_zero_is_no_evidence(test):
    frame = reference_frame("regr")
    weighted = lei(frame.assign(extra=2.0 * (frame.index < 260)), "weights_measure", test=test)
    pd.testing.assert_frame_equal(weighted, lei(frame[:260], test=test))


@pytest.mark.parametrize("role", ["group", "weights_measure"])
def test_rank_tests_refuse_what_they_cannot_honour(role):
    with pytest.raises(InputError, match='Use test="t"'):
        lei(reference_frame("regr").assign(extra=np.arange(300) // 2), role)


def test_influence_intervals_cover_the_population_values():
    task = sim_dgp_independent(4000)
    loco = LOCO(task, "regr.lm", ["regr.mse", "regr.rsq"], 5).compute()
    for measure, scale in (("regr.mse", 1), ("regr.rsq", 5.29)):
        table = loco.importance(ci_method="influence", measure=measure, alternative="greater")
        truth = np.array([4, 1, 0.25]) / scale
        assert (np.abs(table["importance"][:3] - truth) < 3 * table["se"][:3]).all()
        assert (table["p_value"][:3] < 1e-6).all()
        assert (table["p_value"][3:] > 0.001).all()
    # The differences are 4 x² plus a small cross term, with standard deviation about sqrt(32.6).
    # Folds multiply that variance by 1.5, and the reduced model's error of 4.04 sets the floor.
    assert loco.importance(ci_method="influence")["se"][0] == pytest.approx(
        (1.5 * 32.6 / 4000 + 4.04**2 / 4000**1.5) ** 0.5, rel=0.1
    )


def test_the_influence_of_auc_gives_delongs_standard_error():
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.3
    task = as_task_classif(rng.normal(y[:, None] * [1.0, 0]), y)
    wvim = WVIM(
        task, "classif.log_reg", "classif.auc", direction="leave-in", features="x0"
    ).compute()
    prediction = wvim.predictions["prediction"][0]
    wins = np.greater.outer(
        *(prediction.prob[True][prediction.truth == c].to_numpy() for c in (True, False))
    )
    se = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    table = wvim.importance(ci_method="influence")
    assert table["importance"][0] == pytest.approx(wins.mean() - 0.5)
    assert table["se"][0] == pytest.approx(np.hypot(se, 0.5 / 1000**0.75), rel=0.005)


@pytest.mark.parametrize("ci_method", ["raw", "nadeau_bengio", "quantile"])
def test_one_iteration_gives_no_interval(pfi, ci_method):
    with pytest.warns(XplainfiWarning, match="several resampling iterations"):
        table = pfi.importance(ci_method=ci_method)
    assert table[BOUNDS].isna().all().all()
    np.testing.assert_array_equal(table["importance"], values(pfi))


@pytest.mark.parametrize(
    "arguments", [{"ci_method": "lei", "test": test} for test in TESTS] + [{"ci_method": "raw"}]
)
def test_differences_that_are_all_zero(arguments):
    resampling = 3 if arguments["ci_method"] == "raw" else None
    loco = LOCO(reference_task("regr").select("x1"), "regr.featureless", None, resampling).compute()
    row = loco.importance(standardize=True, p_adjust="holm", **arguments).iloc[0]
    assert (row["importance"], row["p_value"]) == (0, 1)
    assert row[BOUNDS].isna().all()


def test_a_zero_baseline_under_ratio():
    frame = reference_frame("regr").assign(y=lambda f: f["x1"])
    pfi = PFI(
        as_task_regr(frame, "y"), lambda X: X["x1"], None, "all_test", relation="ratio"
    ).compute()
    with pytest.warns(XplainfiWarning, match="denominator of 0"):
        assert np.isnan(values(pfi)).all()
    for test in TESTS:
        with pytest.warns(XplainfiWarning, match="a loss of 0"):
            assert np.isnan(pfi.importance(ci_method="cpi", test=test)["p_value"][0])


def test_rows_count_once_however_often_they_were_held_out():
    loco = LOCO(reference_task("regr"), "regr.lm", None, rsmp("subsampling", repeats=3)).compute()
    rows = loco.obs_loss().query("feature == 'x1'").groupby("row_ids")["obs_importance"].mean()
    assert 100 < len(rows) < 300
    with pytest.warns(XplainfiWarning, match="several times"):
        table = loco.importance(ci_method="lei", test="t", aggregator=np.max)
    np.testing.assert_allclose(
        table.loc[0, ["importance", "se"]].astype(float), [rows.max(), rows.sem()]
    )
    with pytest.warns(XplainfiWarning, match="at least 10 iterations"):
        loco.importance(ci_method="nadeau_bengio")


def test_a_fold_without_a_class_is_left_out_with_a_warning():
    task = reference_task("binary")
    folds = np.where((task.truth() == "pos") & (task.row_ids < 30), 2, task.row_ids % 2)
    loco = LOCO(
        task, "classif.log_reg", "classif.auc", rsmp("custom_cv").instantiate(task, folds)
    ).compute()
    for arguments in ({}, {"ci_method": "influence"}):
        with pytest.warns(XplainfiWarning, match="undefined"):
            assert np.isfinite(values(loco, **arguments)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ci_method": "lei"}, "Unknown ci_method"),
        ({"p_adjust": "holm"}, "`p_adjust` has no effect"),
        ({"ci_method": "raw", "test": "t"}, "`test` has no effect"),
        ({"ci_method": "cpi", "B": 99}, "`B` has no effect with test='t'"),
        ({"ci_method": "raw", "conf_level": 95}, "like 0.95"),
        ({"measure": "regr.mae"}, "Unknown measure"),
    ],
)
def test_no_argument_is_ignored(pfi, arguments, message):
    with pytest.raises(InputError, match=message):
        pfi.importance(**arguments)


@pytest.mark.parametrize(
    ("measure", "instead"), [("rmse", "mse"), ("medae", "mae"), ("rsq", "mse")]
)
def test_row_wise_tests_refuse_measures_on_another_scale(measure, instead):
    loco = LOCO(reference_task("regr"), "regr.lm", f"regr.{measure}").compute()
    with pytest.raises(InputError, match=f"Use the measure 'regr.{instead}'"):
        loco.importance(ci_method="lei")
