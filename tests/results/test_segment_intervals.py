"""What a segment's interval has to allow for, which may cancel in the whole."""

import numpy as np
import pandas as pd
import pytest

import xplainfi as xp
from tests.support import binary_data, regression_data


def test_donors_of_a_segment_equal_the_jackknife_over_all_pairs():
    # Shuffling x costs (x_i - x_k)², so donors far from a segment move it and not the whole.
    x = np.random.default_rng(0).normal(size=500)
    low, pairs = x < 0.5, np.subtract.outer(x, x) ** 2
    task = xp.as_task_regr(pd.DataFrame({"x": x}), x)
    pfi = xp.PFI(task, lambda X: X["x"], None, "all_test", n_repeats=300, random_state=1).compute()
    keeps = ~np.eye(500, dtype=bool)
    without = [pairs[low & keep][:, keep].mean() for keep in keeps]
    table = pfi.importance(by=low, ci_method="auto").query("segment")
    assert table["se"].item() == pytest.approx(np.sqrt(499 * np.var(without)), rel=0.04)


def test_a_segment_without_any_spread_borrows_four_rows_from_the_whole():
    X, y = regression_data(200)
    quiet = (np.arange(200) < 11).astype(float)
    task = xp.as_task_regr(X.assign(quiet=quiet), y)
    pfi = xp.PFI(task, lambda X: X["a"] * (1 - X["quiet"]), None, "all_test", "a").compute()
    segment = pfi.importance(by="quiet", ci_method="auto").iloc[1]
    like_whole = pfi.importance(ci_method="auto")["se"].item() ** 2 * 200 / 11
    assert segment["importance"] == 0
    assert segment["se"] ** 2 == pytest.approx(like_whole * 4 / (4 + 10))


def ratio_of_error_to_spread(tables):
    rows = pd.concat(tables)
    return np.sqrt(np.mean(rows["se"] ** 2)) / rows["estimate"].std()


def test_sage_per_class_allows_for_the_reference_rows():
    # Their mean prediction moves the two classes' losses in opposite directions.
    def model(X):
        return 1 / (1 + np.exp(-2 * X["a"]))

    def per_class(seed):
        task = xp.as_task_classif(*binary_data(4000, seed))
        sage = xp.MarginalSAGE(
            task, model, "classif.logloss", "all_test", estimator="exact", random_state=seed
        )
        return sage.compute().importance(by="y", ci_method="auto").iloc[:1]

    assert 0.75 < ratio_of_error_to_spread(map(per_class, range(40))) < 1.33


def test_sage_of_a_learner_allows_for_the_reference_rows():
    # With many rows, nearly all of the variance is from the 20 reference rows.
    def per_sign(seed):
        X, _ = regression_data(1000, seed)
        task = xp.as_task_regr(X[["a"]], X["a"] + 0.1 * X["b"])
        settings = {"estimator": "exact", "n_samples": 20, "random_state": seed}
        sage = xp.MarginalSAGE(task, "regr.lm", "regr.mae", 2, **settings).compute()
        return sage.importance(by=X["a"] > 0.5, ci_method="auto").query("a")

    assert 0.8 < ratio_of_error_to_spread(map(per_sign, range(50))) < 1.25


def test_segments_are_not_blamed_if_the_whole_is_undefined_too():
    X, _ = binary_data(300)
    task = xp.as_task_classif(X, X["a"] + X["b"] > 1.2)
    sage = xp.MarginalSAGE(task, "classif.lda", "classif.precision", estimator="exact").compute()
    with pytest.warns(xp.XplainfiWarning, match="empty coalition's constant"):
        assert sage.importance(by=X["c"] > 0)["importance"].isna().all()


def test_the_jump_of_an_f_score_does_not_shrink_in_the_whole():
    # With even classes, the reference rows decide which class the empty coalition predicts.
    def table(seed):
        X, y = binary_data(600, seed)
        task, settings = xp.as_task_classif(X[["a"]], y), {"estimator": "exact", "n_samples": 20}
        sage = xp.MarginalSAGE(
            task, "classif.lda", "classif.fbeta", 2, **settings, random_state=seed
        )
        return sage.compute().importance(ci_method="auto")

    assert 0.8 < ratio_of_error_to_spread(map(table, range(15))) < 1.25


@pytest.mark.parametrize("name", ["PFI", "RFI"])
def test_one_segment_of_several_blocks_of_rows_is_the_whole(name):
    task = xp.as_task_regr(*regression_data(9000))
    settings = {"conditioning_set": "c"} if name == "RFI" else {}
    method = getattr(xp, name)(
        task, lambda X: X["a"], None, "all_test", "a", n_repeats=3, **settings
    )
    table = method.compute().importance(by=np.zeros(9000), ci_method="auto").drop(columns="segment")
    pd.testing.assert_frame_equal(table, method.importance(ci_method="auto"), rtol=1e-7)
