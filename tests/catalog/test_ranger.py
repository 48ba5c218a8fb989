import numpy as np
import pandas as pd
import pytest

from tests.catalog.r_cases import case_id, prepare, real_task
from tests.support import reference
from xplainfi import LOCO, PFI, InputError, as_task_regr, lrn, sim_dgp_correlated, tsk

N_SEEDS = 10


def over_seeds(case):
    """Return the tree size, the test loss and the importances, by seed."""
    task, learner, train, test = prepare("ranger", case)
    measure = "classif.ce" if case["votes"] else "classif.mbrier"
    measure = "regr.mse" if task.task_type == "regr" else measure
    runs = []
    for seed in range(N_SEEDS):
        trees = learner.configure(random_state=seed).train(task, train).model[-1].ensemble_.trees
        importance = learner.importance()
        if task.missings().any():
            pfi = PFI(task, learner, measure, n_repeats=1, random_state=seed).compute()
            importance = pfi.importance().set_index("feature")["importance"]
        loss = learner.predict(task, test).score(measure)
        runs.append({".nodes": len(trees.nodes) / len(trees.roots), ".loss": loss, **importance})
    return pd.DataFrame(runs)


def is_wrong_in_r(case):
    return case["task"] in ("ames", "ozone") and not case["complete"]


CASES = reference("learners")["ranger"]


@pytest.mark.parametrize("case", [case for case in CASES if not is_wrong_in_r(case)], ids=case_id)
def test_size_loss_and_importance_are_within_monte_carlo_error_of_rs(case):
    runs, mean, sd = over_seeds(case), pd.Series(case["mean"]), pd.Series(case["sd"])
    se = np.maximum(sd, runs.std()) * np.sqrt(1 / N_SEEDS + 1 / reference("learners")["n_seeds"])
    z = ((runs.mean() - mean) / se).fillna(0)
    if case["values"]["importance"] == "impurity_corrected":
        z = z.drop([".nodes", ".loss"])  # R predicts with the forest that splits on the copies.
    assert z.abs().max() < 4.5, z.abs().idxmax()


@pytest.mark.parametrize("case", [case for case in CASES if is_wrong_in_r(case)], ids=case_id)
def test_regression_with_missing_values_is_better_than_rs(case):
    assert over_seeds(case)[".loss"].mean() < case["mean"][".loss"]


def test_missing_values_go_to_the_better_side():
    # R's ranger 0.18.0 splits these rows at 7.5.
    task = as_task_regr(
        np.c_[[1, 2, 3, 4, 5, 6, 7, 8, np.nan, np.nan]], np.array([1.0] * 4 + [5.0] * 6)
    )
    stump = lrn("regr.ranger", num_trees=1, replace=False, sample_fraction=1, max_depth=1)
    assert (stump.train(task).predict(task).response == task.truth()).all()


def test_mtry_follows_the_features_of_a_refit():
    loco = LOCO(sim_dgp_correlated(50), lrn("regr.ranger", num_trees=2, mtry=4)).compute()
    assert np.isfinite(loco.importance()["importance"]).all()


def test_threads_do_not_change_the_forest():
    task = real_task("german_credit")
    one, two, every = (
        lrn(
            "classif.ranger",
            predict_type="prob",
            num_trees=200,
            splitrule="extratrees",
            seed=1,
            num_threads=n,
        )
        .train(task)
        .predict(task)
        .prob
        for n in (1, 2, 0)
    )
    assert one.equals(two)
    assert one.equals(every)


def test_small_targets_keep_their_precision_beside_huge_ones():
    x = np.linspace(-15, 15, 600)
    task = as_task_regr(x[:, None], 10**x)
    tree = lrn("regr.ranger", num_trees=1, replace=False, sample_fraction=1, min_node_size=1)
    np.testing.assert_allclose(tree.train(task).predict(task).response, 10**x, rtol=1e-12)


def test_importance_must_have_been_asked_for():
    task = tsk("mtcars")
    for learner in (lrn("regr.ranger", num_trees=5), lrn("regr.lm")):
        with pytest.raises(InputError, match='importance="impurity"'):
            learner.train(task).importance()
    with pytest.raises(InputError, match="has not seen"):
        lrn("regr.ranger", importance="permutation", replace=False, sample_fraction=1).train(task)
