"""`ci_method="auto"`, against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

import xplainfi as xp
from tests.support import mixed_frame, task_of
from xplainfi.inference.statistics.estimates import Hypothesis, student
from xplainfi.inference.statistics.skewed import combine, skewed_t, with_relative_variance

METHODS = [xp.PFI, xp.CFI, xp.LOCO, xp.MarginalSAGE, xp.ConditionalSAGE, xp.SPVIM]


def auto(method, **arguments):
    return method.compute().importance(ci_method="auto", **arguments)


def normal_task(n, noise=0.0, seed=0):
    """y = x + noise, beside a feature z that does not matter."""
    x, z, e = np.random.default_rng(seed).normal(size=(3, n))
    return xp.as_task_regr(pd.DataFrame({"x": x, "z": z}), x + noise * e)


def exact_model(X):
    return X["x"]


@pytest.mark.parametrize("ci_method", ["auto", "cpi"])
@pytest.mark.parametrize(("n", "store_rows"), [(2000, True), (20_000, False)])
def test_a_shuffle_counts_each_row_as_receiver_and_as_donor(ci_method, n, store_rows):
    # PFI is twice the sample variance, whose own variance is 2 / n. Receivers alone give 2 / n.
    pfi = xp.PFI(normal_task(n), exact_model, None, "all_test").compute(store_rows=store_rows)
    assert pfi.importance(ci_method=ci_method)["se"][0] == pytest.approx((8 / n) ** 0.5, rel=0.1)


@pytest.mark.parametrize("method", [xp.PFI, xp.MarginalSAGE, xp.LOCO, xp.SPVIM])
def test_halves_of_the_test_rows_agree_with_the_rows_own_variance(method):
    function = xp.as_measure(lambda y, f: mean_squared_error(y, f), minimize=True)
    run = method(normal_task(1500, 1), "regr.lm", ["regr.mse", function, "regr.sse"]).compute()
    rows, halves, summed = (
        run.importance(ci_method="auto", measure=m).iloc[0] for m in run.measures
    )
    assert (rows["procedure"], halves["procedure"]) == ("t over test rows", "halves of test rows")
    # Thirty divisions estimate a standard error to 13%.
    assert halves["se"] == pytest.approx(rows["se"], rel=0.35)
    assert summed["se"] == pytest.approx(500 * halves["se"], rel=0.05)


def test_the_auc_of_a_fitted_model_gets_delongs_error():
    """One data set's error from halves varies by a sixth, so that of several is averaged."""
    rng, ratios, covered = np.random.default_rng(0), [], 0
    for _ in range(8):
        y = rng.random(2000) < 0.4
        X = pd.DataFrame({"x": rng.normal(y), "z": rng.normal(size=2000)})
        task = xp.as_task_classif(X, y)
        pfi = xp.PFI(task, lambda Z: stats.norm.cdf(Z["x"]), "classif.auc", "all_test", ["x"])
        wins = np.greater.outer(X["x"][y].to_numpy(), X["x"][~y].to_numpy())
        se = np.sqrt(sum(wins.mean(axis).var() / wins.shape[1 - axis] for axis in (0, 1)))
        row = auto(pfi).iloc[0]
        ratios.append(row["se"] / se)
        covered += row["conf_lower"] < stats.norm.cdf(0.5**0.5) - 0.5 < row["conf_upper"]
    assert np.mean(ratios) == pytest.approx(1, rel=0.35)
    assert covered >= 7
    assert row["interval_for"] == "this model"


@pytest.mark.parametrize("estimator", ["exact", "permutation"])
def test_each_row_has_its_own_shapley_values(estimator):
    # A row's value of x is x², whose variance is 2.
    sage = xp.MarginalSAGE(
        normal_task(2000), exact_model, None, "all_test", None, estimator, n_samples=2000
    )
    row = auto(sage).iloc[0]
    assert row["se"] == pytest.approx((2 / 2000) ** 0.5, rel=0.3)
    assert row["estimate"] == pytest.approx(row["importance"])


def test_the_kernel_estimators_interval_has_its_own_error():
    task = xp.sim_dgp_independent(3000)
    sage = xp.MarginalSAGE(task, "regr.lm", estimator="kernel", n_coalitions=512)
    assert (auto(sage)["se"] > 0.7 * sage.convergence()["se"]).all()


def test_few_reference_rows_widen_the_interval():
    def errors(n_samples):
        runs = (
            xp.MarginalSAGE(task, exact_model, None, "all_test", n_samples=n_samples)
            for _ in range(9)
        )
        return np.median([auto(each)["se"][0] for each in runs])

    task = normal_task(20_000)
    assert errors(12) > 3 * errors(400)


def test_a_fitted_sampler_adds_its_variance():
    # CFI is the test rows' mean square plus the sampler's variance, from 200 rows.
    task = normal_task(4200)
    split, sampler = [(range(200), range(200, 4200))], xp.ConditionalGaussianSampler(task)
    cfi = xp.CFI(task, exact_model, None, split, sampler=sampler)
    assert auto(cfi)["se"][0] == pytest.approx((2 / 4000 + 2 / 200) ** 0.5, rel=0.25)
    knockoffs = xp.CFI(task, exact_model, None, split, sampler=xp.KnockoffSampler(task)).compute()
    row = knockoffs.importance(ci_method="cpi").iloc[0]
    assert row["conf_upper"] - row["conf_lower"] == pytest.approx(3.92 * 0.102, rel=0.3)


def test_the_learners_interval_sees_how_the_model_varies():
    # Over folds, PFI is about 2 b² Var(x) for the fitted slope b, which has the variance 4 / n.
    errors = [
        auto(xp.PFI(normal_task(1000, 2, seed), "regr.lm", None, 5))["se"][0] for seed in range(8)
    ]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(
        ((16 * 4 + 8) / 1000) ** 0.5, rel=0.2
    )


class Counting(LinearRegression):
    fits = 0

    def fit(self, X, y):
        Counting.fits += 1
        return super().fit(X, y)


def test_the_further_fits_are_made_once_and_for_what_was_computed():
    task, Counting.fits = normal_task(300, 1), 0
    rfi = xp.RFI(task, Counting(), None, 3, conditioning_set="z", random_state=1)
    rfi.compute(conditioning_set="x", n_repeats=2)
    assert not rfi.plot().collections
    with pytest.raises(xp.InputError, match="on the method"):
        rfi.result.importance(ci_method="auto")
    assert Counting.fits == 3
    rfi.task.select(["z"])
    table = rfi.importance(ci_method="auto")
    assert table["se"][0] == 0  # Given itself, x has no importance in any half.
    assert table["interval_for"][0] == "the learner"
    rfi.importance("ratio", ci_method="auto", conf_level=0.9)
    assert rfi.plot().collections
    assert Counting.fits == 3 + 20 * 3
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(rfi.result)).importance(ci_method="auto"), table
    )


def test_workers_do_not_change_the_learners_interval():
    task = normal_task(200, 1)
    pd.testing.assert_frame_equal(
        *(auto(xp.PFI(task, "regr.lm", None, 2, n_jobs=n, random_state=1)) for n in (1, 2))
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kind", "measure"),
    [("regr", "regr.rsq"), ("binary", "classif.auc"), ("multi", "classif.logloss")],
)
@pytest.mark.parametrize("resampling", ["holdout", 2])
def test_every_method_measure_and_level(method, kind, measure, resampling):
    task = task_of(mixed_frame(400)[["real", "colour", "y"]], kind)
    learner = "regr.lm" if kind == "regr" else "classif.lda"
    table = auto(method(task, learner, measure, resampling))
    assert (
        (table["conf_lower"] < table["estimate"]) & (table["estimate"] < table["conf_upper"])
    ).all()
    assert (
        (table["p_value"] < 0.05) == ((table["conf_lower"] > 0) | (table["conf_upper"] < 0))
    ).all()
    assert table["p_value"][0] < 0.05


@pytest.mark.parametrize(
    "resampling", ["oob", "loo", xp.rsmp("bootstrap", repeats=3), TimeSeriesSplit(3)]
)
def test_other_resamplings(resampling):
    forest = xp.lrn("regr.ranger", num_trees=40)
    row = auto(xp.PFI(normal_task(60, 0.2), forest, None, resampling, "x", n_repeats=3)).iloc[0]
    assert row["procedure"] == "refits on halves of the rows"
    assert 0.1 < row["se"] / row["estimate"] < 0.6


@pytest.mark.parametrize(("method", "variance"), [(xp.PFI, 8), (xp.MarginalSAGE, 2)])
def test_serial_dependence_widens_the_interval(method, variance):
    rng, n, errors = np.random.default_rng(0), 3000, []
    for _ in range(8):
        x = signal.lfilter([0.19**0.5], [1, -0.9], rng.normal(size=n))
        frame = pd.DataFrame({"x": x, "z": rng.normal(size=n), "time": range(n), "y": x})
        task = xp.as_task_regr(frame.sample(frac=1, random_state=0), "y").set_col_roles(
            "time", "order"
        )
        many = {"n_samples": 1000} if method is xp.MarginalSAGE else {}
        table = auto(method(task, exact_model, None, "all_test", **many))
        errors.append(table["se"][0])
    assert table["procedure"][0] == "t over test stretches of time"
    # The squares of x are an autoregression with the coefficient 0.81.
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(
        (variance / n * 1.81 / 0.19) ** 0.5, rel=0.25
    )


@pytest.mark.parametrize("ci_method", ["auto", "cpi"])
def test_four_row_groups_get_an_error_with_a_remedy_that_works(ci_method):
    frame = normal_task(400, 1).data().assign(site=np.arange(400) % 4)
    task = xp.as_task_regr(frame, frame.columns[0]).set_col_roles("site", "group")
    pfi = xp.PFI(task, "regr.lm").compute()
    with pytest.raises(xp.InputError, match='row group.*"loo"'):
        pfi.importance(ci_method=ci_method)
    assert not pfi.plot().collections
    table = auto(xp.PFI(task, "regr.lm", None, "loo"))
    assert table["procedure"][0] == "corrected t over groups left out"
    assert table["conf_lower"][0] < 2 < table["conf_upper"][0]


def test_groups_go_together_with_strata():
    unit = np.arange(600) // 10
    frame = pd.DataFrame(
        {"x": np.random.default_rng(0).normal(unit < 10), "unit": unit, "y": unit < 10}
    )
    task = (
        xp.as_task_classif(frame, "y")
        .set_col_roles("unit", "group")
        .set_col_roles("y", add_to="stratum")
    )
    folds = xp.rsmp("cv", folds=5).instantiate(task)
    for i in range(5):
        assert frame["y"][folds.test_set(i)].sum() == 20
        assert not set(unit[folds.test_set(i)]) & set(unit[folds.train_set(i)])
    assert auto(xp.PFI(task, "classif.log_reg", "classif.auc", folds))["p_value"][0] < 0.05


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda task: xp.PFI(task, "regr.lm", "regr.maxae").compute(), "single row decides"),
        (lambda task: xp.PFI(task, "regr.lm", None, "insample").compute(), "was trained on"),
        (lambda task: xp.PFI(task, "regr.lm", "regr.rmse").compute(store_rows=False), "store_rows"),
        (lambda task: xp.MarginalSAGE(task, "regr.lm", n_permutations=2).compute(), "at least 4"),
    ],
)
def test_where_nothing_is_valid_the_error_says_why_and_the_plot_has_no_intervals(make, message):
    method = make(normal_task(100, 1))
    with pytest.raises(xp.InputError, match=message):
        method.importance(ci_method="auto")
    assert not method.plot().collections


def test_the_plot_has_the_intervals_of_one_model():
    pfi = xp.PFI(normal_task(300, 1), "regr.lm").compute()
    ax, table = pfi.plot(), pfi.importance(ci_method="auto")
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(ends, table[["conf_lower", "conf_upper"]])
    assert ax.get_xlabel().endswith("95% intervals for this model")
    assert not pfi.plot(ci_method="none").collections


def test_the_degrees_of_freedom_are_welchs():
    a, b = np.arange(5.0), np.arange(9.0) ** 2
    se, df = combine([(np.array([each.var(ddof=1) / len(each)]), len(each) - 1) for each in (a, b)])
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert (df[0], (a.mean() - b.mean()) / se[0]) == pytest.approx((welch.df, welch.statistic))


@settings(max_examples=200)
@given(st.floats(-4, 6), st.floats(0.1, 3), st.floats(0.001, 0.05))
def test_intervals_agree_with_their_tests(z, se, relative):
    estimate = z * se
    arguments = np.array([estimate]), np.array([se]), np.array([30.0]), Hypothesis()
    for found in (
        skewed_t(*arguments, downwards=True),
        skewed_t(*arguments, downwards=False),
        with_relative_variance(student(*arguments), np.array([relative]), 0),
    ):
        assert found.lower < estimate < found.upper
        assert (found.p_value < 0.05) == (found.lower > 0 or found.upper < 0)


def test_a_plot_of_the_top_features_has_their_intervals():
    pfi = xp.PFI(xp.sim_dgp_independent(300), "regr.lm", "regr.rmse").compute()
    ends = [segment[:, 0] for segment in pfi.plot(top=2).collections[0].get_segments()]
    np.testing.assert_allclose(
        ends, pfi.importance(ci_method="auto").loc[:1, ["conf_lower", "conf_upper"]]
    )


def test_conditional_sage_allows_for_a_sampler_of_few_rows():
    # The empty coalition's mean is off by e of variance 1 / 50. That adds e² to its loss, which has
    # the standard deviation √2 / 50; each of two players gets some of it.
    task, errors = normal_task(20_050), []
    for n_train in (50, 10_000):
        split, sampler = (
            [(range(n_train), range(10_050, 20_050))],
            xp.ConditionalGaussianSampler(task),
        )
        sage = xp.ConditionalSAGE(
            task, exact_model, None, split, None, "exact", sampler=sampler, n_samples=10
        )
        errors.append(auto(sage)["se"][1])
    assert errors[0] > 2 * errors[1]
