import numpy as np
import pandas as pd
import pytest
from scipy import stats

import xplainfi as xp
from tests.support import binary_data, regression_data


def pfi(slope, seed=0, measure=None, **settings):
    task = xp.as_task_regr(*regression_data(500, seed))
    method = xp.PFI(task, lambda X: slope * X["a"] + X["b"], measure, "all_test", **settings)
    return method.compute()


def test_paired_loco_is_the_paired_t_test():
    task = xp.as_task_regr(*regression_data(300))
    a, b = (xp.LOCO(task, key, random_state=1).compute() for key in ("regr.lm", "regr.rpart"))
    table = xp.compare(a, b)
    gains = [
        each.obs_loss().pivot(index="row_ids", columns="feature", values="obs_importance")
        for each in (a, b)
    ]
    assert table["paired"].all()
    np.testing.assert_allclose(table["statistic"], stats.ttest_rel(*gains).statistic)


def test_unpaired_variances_add():
    a, b = pfi(2), pfi(1.5, seed=1)
    table, (first, second) = xp.compare(a, b), (m.importance(ci_method="auto") for m in (a, b))
    assert not table["paired"].any()
    np.testing.assert_allclose(table["se"], np.hypot(first["se"], second["se"]))
    np.testing.assert_allclose(table["difference"], first["estimate"] - second["estimate"])
    # The PFI of a is 4 times its slope.
    assert table["conf_lower"][0] < 2 < table["conf_upper"][0]


@pytest.mark.parametrize("measure", ["regr.mse", "regr.rsq"])
def test_pairing_finds_a_small_difference(measure):
    a = pfi(2, measure=measure)
    paired, unpaired = (xp.compare(a, pfi(1.8, seed, measure)).iloc[0] for seed in (0, 1))
    assert paired["p_value"] < 0.001
    assert paired["se"] < unpaired["se"] / 2


def test_order_only_changes_the_sign():
    a, b = pfi(2), pfi(1.5, features=["b", "a"])
    forth, back = (xp.compare(*pair).set_index("feature").sort_index() for pair in ((a, b), (b, a)))
    assert forth.index.tolist() == ["a", "b"]
    np.testing.assert_allclose(forth["conf_lower"], -back["conf_upper"])
    np.testing.assert_allclose(forth["p_value"], back["p_value"])


@pytest.mark.parametrize("name", ["PFI", "CFI", "LOCO", "MarginalSAGE", "ConditionalSAGE", "SPVIM"])
@pytest.mark.parametrize("resampling", ["holdout", 3])
def test_a_method_does_not_differ_from_itself(name, resampling):
    task = xp.as_task_regr(*regression_data(90))
    method = getattr(xp, name)(task, "regr.lm", None, resampling, random_state=1).compute()
    table = xp.compare(method, method.clone().compute())
    assert table["paired"].all()
    assert (table["difference"] == 0).all()
    assert not (table["p_value"] < 1).any()


def test_two_names_of_one_measure_are_one():
    task = xp.as_task_classif(*binary_data())
    a, b = (
        xp.PFI(task, "classif.log_reg", measure, random_state=1).compute()
        for measure in ("roc_auc", "classif.auc")
    )
    np.testing.assert_allclose(xp.compare(a, b)["difference"], 0, atol=1e-12)
    assert xp.plot_comparison([a, b]).get_xlabel().count("auc") == 1


def test_refusals():
    with pytest.raises(xp.InputError, match="same measure"):
        xp.compare(pfi(2), pfi(2, measure="regr.mae"))
    with pytest.raises(xp.InputError, match="no feature"):
        xp.compare(pfi(2, features="a"), pfi(2, features="b"))
    with pytest.raises(xp.InputError, match="DataFrame"):
        xp.compare(pfi(2), pfi(2).importance())


def test_plot_comparison_shows_every_methods_top_feature():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 20))).add_prefix("x")

    def champion(Z):
        return Z.drop(columns="x19").sum(axis=1) + Z["x0"]

    def challenger(Z):
        return champion(Z) + 5 * Z["x19"]

    task = xp.as_task_regr(X, challenger(X))
    ax = xp.plot_comparison(
        [xp.PFI(task, model, resampling="all_test").compute() for model in (champion, challenger)]
    )
    assert {"x0", "x19"} <= {label.get_text() for label in ax.get_yticklabels()}
    legend = ax.get_legend() or ax.figure.legends[0]
    first, second = (text.get_text() for text in legend.get_texts())
    assert "champion" in first
    assert "challenger" in second


def test_repr_shows_the_top_features_and_the_scores():
    method = xp.PFI(xp.tsk("sonar"), "classif.ranger", n_repeats=2, random_state=1).compute()
    top = method.importance().nlargest(10, "importance")["feature"].tolist()
    lines = repr(method).splitlines()
    assert [line.split()[-2] for line in lines[-10:]] == top
    baseline = method.resample_result.aggregate(method.measure)
    assert f"{method.measure.id} {baseline:.4g} (featureless " in repr(method)


def test_axis_label_has_the_parameters_of_the_measure():
    measure = xp.msr("classif.fbeta", beta=2)
    method = xp.PFI(xp.as_task_classif(*binary_data()), "classif.log_reg", measure).compute()
    assert "beta=2" in method.plot().get_xlabel()
