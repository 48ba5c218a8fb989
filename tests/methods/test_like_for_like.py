"""Refits compare like with like, and `influence` agrees with itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

import xplainfi as xp


def linear_task(n, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"])
    return xp.as_task_regr(X, 2 * X["a"].to_numpy() + X["b"].to_numpy() + rng.normal(0, noise, n))


def importances(method, **arguments):
    return method.compute().importance(**arguments).set_index("feature")["importance"]


@pytest.mark.parametrize(
    "forest",
    [
        xp.lrn("regr.ranger", num_trees=200),
        xp.lrn("regr.ranger", num_trees=200, mtry_ratio=0.3),
        RandomForestRegressor(50, max_features="sqrt"),
    ],
)
def test_leaving_out_noise_does_not_weaken_a_forest(forest):
    loco = xp.LOCO(xp.sim_dgp_correlated(1000), forest, features="x4").compute()
    assert loco.importance(ci_method="lei", test="t", alternative="greater")["p_value"][0] > 0.01


@pytest.mark.parametrize(
    ("key", "name", "full", "fewer"),
    [("regr.ranger", "mtry", 2, 1), ("regr.cif", "max_features", 3, 2)],
)
def test_the_reduced_forest_has_the_full_ones_candidates_unless_told_otherwise(
    key, name, full, fewer
):
    task = xp.sim_dgp_correlated(200) if name == "mtry" else xp.sim_dgp_independent(200)
    size = {"num_trees" if name == "mtry" else "n_estimators": 5}

    def loss_without_last(like_for_like, **values):
        forest, last = xp.lrn(key, **size, **values), task.feature_names[-1]
        loco = xp.LOCO(task, forest, features=last, like_for_like=like_for_like, random_state=1)
        return loco.compute().scores()["regr.mse_post"][0]

    assert loss_without_last(True) == loss_without_last(True, **{name: full})
    assert loss_without_last(False) == loss_without_last(False, **{name: fewer})


@pytest.mark.parametrize("method", [xp.SPVIM, lambda *a: xp.WVIM(*a, direction="leave-in")])
def test_noise_gains_nothing_under_a_pinball_loss(method):
    model = HistGradientBoostingRegressor(loss="quantile", quantile=0.9, max_depth=2, max_iter=50)
    found = importances(method(linear_task(3000), model, xp.msr("regr.pinball", alpha=0.9)))
    assert found["noise"] == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("like_for_like", [True, False])
def test_each_measure_gets_its_own_best_constant(like_for_like):
    y = np.random.default_rng(0).exponential(size=501)
    task, split = xp.as_task_regr(np.c_[y], y), [(range(301), range(301, 501))]
    measures = [
        "regr.mse",
        "regr.mae",
        xp.msr("regr.pinball", alpha=0.9),
        "neg_mean_absolute_error",
    ]
    spvim = xp.SPVIM(task, "regr.lm", measures, split, like_for_like=like_for_like).compute()
    constants = [y[:301].mean(), *np.quantile(y[:301], [0.5, 0.9, 0.5], method="inverted_cdf")]
    errors = y[301:] - np.array(constants if like_for_like else constants[:1] * 4)[:, None]
    losses = (
        errors[0] ** 2,
        abs(errors[1]),
        np.maximum(0.9 * errors[2], -0.1 * errors[2]),
        -abs(errors[3]),
    )
    found = [spvim.coalition_scores(measure=each)["empty"][0] for each in spvim.measures]
    np.testing.assert_allclose(found, np.mean(losses, axis=1))


def test_without_features_an_f_score_calls_every_row_positive():
    y = np.arange(600) % 3 == 0
    task, split = xp.as_task_classif(np.c_[y * 1.0], y), [(range(300), range(300, 600))]
    wvim = xp.WVIM(
        task, "classif.rpart", ["classif.fbeta", "classif.acc"], split, direction="leave-in"
    )
    found = [importances(wvim, measure=each).item() for each in wvim.measures]
    assert found == pytest.approx([1 - 0.5, 1 - 2 / 3])


def test_influence_has_one_answer_holds_its_level_and_has_power():
    tables = [
        xp.LOCO(linear_task(400, 3, seed), "regr.lm", None, 5)
        .compute()
        .importance(ci_method="influence")
        for seed in range(40)
    ]
    table = pd.concat(tables)
    rejects = table["p_value"] < 0.05
    assert rejects.equals((table["conf_lower"] > 0) | (table["conf_upper"] < 0))
    assert stats.binomtest(int(rejects[2].sum()), 40, 0.05, "greater").pvalue > 0.01
    assert rejects[0].all()
    assert rejects[1].mean() > 0.5


def test_nadeau_bengio_warns_only_for_perturbations():
    shared = linear_task(100), "regr.lm", None, xp.rsmp("subsampling", repeats=10)
    xp.LOCO(*shared).compute().importance(ci_method="nadeau_bengio")
    with pytest.warns(xp.XplainfiWarning, match='too narrow.*"auto"'):
        xp.PFI(*shared).compute().importance(ci_method="nadeau_bengio")


def test_the_best_constant_is_also_that_of_the_interval():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.3
    spvim = xp.SPVIM(
        xp.as_task_classif(rng.normal(np.c_[2 * y]), y), "classif.lda", "classif.fbeta"
    )
    # With the majority class instead, the F-score of the empty coalition would be undefined.
    assert spvim.compute().importance(ci_method="auto")["p_value"][0] < 0.01
