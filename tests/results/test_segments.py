import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import xplainfi as xp
from tests.support import binary_data, regression_data

METHODS = ["PFI", "CFI", "RFI", "LOCO", "WVIM", "MarginalSAGE", "ConditionalSAGE", "SPVIM"]


def regions(n=400, seed=0):
    """In the north y = 2a + noise, and in the south y = 2b + noise."""
    X, _ = regression_data(n, seed)
    north = np.arange(n) % 3 > 0
    y = 2 * X["a"].where(north, X["b"]) + np.random.default_rng(seed + 1).normal(0, 0.3, n)
    return X.assign(region=np.where(north, "north", "south"), y=y)


def task_with_spare_region(frame):
    return xp.as_task_regr(frame, "y").set_col_roles("region", roles=[])


def build(name, task, *arguments, **settings):
    settings |= {"conditioning_set": "c"} if name == "RFI" else {}
    return getattr(xp, name)(task, *arguments, random_state=1, **settings)


@pytest.mark.parametrize("name", METHODS)
def test_segments_of_a_mean_loss_average_to_the_whole(name):
    frame = regions()
    method = build(name, task_with_spare_region(frame), "regr.lm").compute()
    table = method.importance(by="region", ci_method="auto")
    shares = frame["region"].iloc[method.resampling.test_set(0)].value_counts(normalize=True)
    weighted = table["importance"] * table["region"].map(shares).to_numpy(float)
    np.testing.assert_allclose(
        weighted.groupby(table["feature"]).sum(), method.importance()["importance"], atol=1e-10
    )
    assert list(table)[:3] == ["region", "feature", "importance"]
    real = table.query("feature != 'c'")
    assert real["estimate"].between(real["conf_lower"], real["conf_upper"]).all()


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("resampling", ["holdout", 3])
def test_one_segment_is_the_whole(name, resampling):
    task = xp.as_task_regr(*regression_data(90))
    # The default sampler's estimate is orthogonal for the whole, and cannot be for a segment.
    settings = {"sampler": xp.ConditionalGaussianSampler(task)} if name == "CFI" else {}
    method = build(name, task, "regr.lm", None, resampling, **settings).compute()
    table = method.importance(by=np.zeros(90), ci_method="auto").drop(columns="segment")
    pd.testing.assert_frame_equal(table, method.importance(ci_method="auto"), rtol=1e-7)


def test_loco_by_segment_equals_refits_by_hand():
    frame = regions()
    train, test = frame[:250], frame[250:]
    loco = xp.LOCO(task_with_spare_region(frame), "regr.lm", None, [(train.index, test.index)])

    def losses(columns):
        model = LinearRegression().fit(train[columns], train["y"])
        return ((test["y"] - model.predict(test[columns])) ** 2).groupby(test["region"]).mean()

    table = loco.compute().importance(by="region").query("feature == 'a'")
    np.testing.assert_allclose(table["importance"], losses(["b", "c"]) - losses(["a", "b", "c"]))


def test_auc_by_segment_equals_refits_by_hand():
    X, y = binary_data(400)
    high, test = (X["c"] > 0).rename("high"), np.arange(250, 400)
    learner = LogisticRegression()
    loco = xp.LOCO(xp.as_task_classif(X, y), learner, "roc_auc", [(np.arange(250), test)]).compute()

    def auc(columns):
        model, own = learner.fit(X[columns][:250], y[:250]), test[high[test]]
        return roc_auc_score(y[own], model.decision_function(X[columns].iloc[own]))

    row = loco.importance(by=high, ci_method="auto").query("high and feature == 'a'")
    assert row["importance"].item() == pytest.approx(auc(["a", "b", "c"]) - auc(["b", "c"]))
    assert row["conf_lower"].item() > 0


def test_a_feature_can_be_the_segment_and_rows_keep_their_own():
    frame = regions(3000)

    def model(X):
        return 2 * X["a"].where(X["region"] == "north", X["b"])

    pfi = xp.PFI(xp.as_task_regr(frame, "y"), model, None, "all_test", random_state=1).compute()
    table = pfi.importance(by="region").pivot(index="feature", columns="region")["importance"]
    np.testing.assert_allclose(table.loc[["a", "b"]], [[8, 0], [0, 8]], rtol=0.1)


def test_per_class():
    pfi = xp.PFI(xp.tsk("iris"), "classif.rpart", "classif.ce", random_state=1).compute()
    table = pfi.importance(by=pfi.task.target_names[0], ci_method="auto")
    assert table.iloc[:, 0].unique().tolist() == ["setosa", "versicolor", "virginica"]
    X, y = binary_data()
    by_auc = xp.PFI(xp.as_task_classif(X, y), "classif.log_reg", "classif.auc").compute()
    with pytest.raises(xp.InputError, match="undefined in every segment"), pytest.warns():
        by_auc.importance(by="y")


def test_any_container_and_order_of_values_gives_the_same():
    frame = regions().set_axis([f"row {i}" for i in range(400)])
    pfi = xp.PFI(task_with_spare_region(frame), "regr.lm", random_state=1).compute()
    expected, column = pfi.importance(by="region"), frame["region"]
    for by in (column, column[::-1], column.astype("category"), pl.Series("region", list(column))):
        table = pfi.importance(by=by)
        assert table["region"].tolist() == expected["region"].tolist()
        np.testing.assert_array_equal(table["importance"], expected["importance"])


def test_missing_values_are_a_segment_and_a_lone_row_has_no_interval():
    X, y = regression_data(60)
    pfi = xp.PFI(xp.as_task_regr(X, y), lambda X: 2 * X["a"], None, "all_test").compute()
    with pytest.warns(xp.XplainfiWarning, match="one test row"):
        table = pfi.importance(by=["lone"] + ["many"] * 39 + [None] * 20, ci_method="auto")
    rows = table.query("feature == 'a'")
    assert rows["segment"].isna().tolist() == [False, False, True]
    assert rows["se"].isna().tolist() == [True, False, False]


def test_refusals():
    X, y = regression_data(200)
    pfi = xp.PFI(xp.as_task_regr(X, y), "regr.lm", "regr.rsq")
    for by, message in (("a", "qcut"), ("d", "Unknown"), ([1, 2], "200 values")):
        with pytest.raises(xp.InputError, match=message):
            pfi.compute().importance(by=by)
    with pytest.raises(xp.InputError, match="store_rows"):
        pfi.compute(store_rows=False).importance(by=X["a"] > 0)


def test_plot_has_a_bar_for_each_segment_and_keeps_text():
    frame = regions().replace({"north": "$n_$", "south": "_south"})
    ax = xp.PFI(task_with_spare_region(frame), "regr.lm").compute().plot(by="region")
    ax.figure.canvas.draw()
    legend = ax.get_legend() or ax.figure.legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["$n_$", "_south"]
    assert (legend.get_title().get_text(), len(ax.patches)) == ("region", 6)
    assert "95% intervals" in ax.get_xlabel()


def test_plot_puts_the_largest_of_any_segment_on_top_and_tells_all_segments_apart():
    X, y = regression_data(600)
    month = pd.Series(np.arange(600) % 12, name="month").where(lambda m: m < 11)
    task = xp.as_task_regr(X.assign(late=month.isna()), y.where(month.notna(), 9 * X["c"]))

    def model(X):
        return (2 * X["a"] + X["b"]).where(~X["late"], 9 * X["c"])

    ax = xp.PFI(task, model, None, "all_test", ["a", "b", "c"]).compute().plot(by=month)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["c", "a", "b"]
    assert len({bar.get_facecolor() for bar in ax.patches}) == 12
    assert ax.get_legend().get_texts()[-1].get_text() == "(missing)"
