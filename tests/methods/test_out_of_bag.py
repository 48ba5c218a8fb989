import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

import xplainfi as xp
from tests.support import importances, mixed_frame, regression_data, task_of


def forest(kind=RandomForestRegressor, **settings):
    return kind(40, random_state=0, **settings)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_the_baseline_is_scikit_learns_own(kind, fitted):
    X, y = regression_data(200)
    model = forest(kind, bootstrap=True, oob_score=True, max_samples=0.7).fit(X, y)
    expected = model.oob_prediction_
    model = model if fitted else kind(**model.get_params())
    pfi = xp.PFI(xp.as_task_regr(X, y), model, resampling="oob").compute()
    np.testing.assert_allclose(pfi.resample_result.prediction().response, expected)
    assert pfi.evaluator == "tree ensemble"


def test_a_pipelines_probabilities_are_scikit_learns_own():
    task = task_of(mixed_frame(200), "multiclass")
    encode = make_column_transformer((OneHotEncoder(), ["colour", "word"]), remainder="passthrough")
    model = make_pipeline(encode, forest(RandomForestClassifier, oob_score=True))
    model.fit(task.data(cols=task.feature_names), task.data()["y"])
    found = xp.PFI(task, model, resampling="oob").compute().resample_result.prediction().prob
    np.testing.assert_allclose(found[model.classes_], model[-1].oob_decision_function_)


class Shifted(xp.FeatureSampler):
    learns = False

    def _draw(self, request):
        pool = {
            name: np.tile(request.table[name] + 1, request.n_repeats) for name in request.features
        }
        return xp.Draws.fresh(pool, request.n_repeats, len(request.table))


@pytest.mark.parametrize("n", [100, 9000])
def test_perturbed_rows_get_the_trees_that_have_not_seen_them(n):
    X, y = regression_data(n)
    task, model = xp.as_task_regr(X, y), forest(max_depth=6).fit(X, y)
    unseen = np.array([~np.isin(np.arange(n), rows) for rows in model.estimators_samples_])

    def loss(frame):
        by_tree = np.array([tree.predict(frame.to_numpy()) for tree in model.estimators_])
        return np.mean((by_tree.mean(axis=0, where=unseen) - y) ** 2)

    method = xp.PerturbationImportance(task, model, None, "oob", sampler=Shifted(task), n_repeats=2)
    expected = {name: loss(X.assign(**{name: X[name] + 1})) - loss(X) for name in X}
    assert importances(method) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [xp.PFI, xp.CFI])
@pytest.mark.parametrize(
    "learner",
    [xp.lrn("regr.ranger", num_trees=60), xp.lrn("regr.cif", n_estimators=40)],
    ids=["ranger", "cif"],
)
def test_it_agrees_with_cross_validation_and_noise_has_none(kind, learner):
    task = xp.as_task_regr(*regression_data(500))
    found, folds = (importances(kind(task, learner, None, r, n_repeats=5)) for r in ("oob", 5))
    # Over data sets, either estimate for the noise has a standard deviation of 0.023.
    assert found == pytest.approx(folds, rel=0.15, abs=4 * 0.023 * np.sqrt(2))


def test_a_trained_learner_tests_its_other_rows_with_all_trees():
    task = xp.as_task_regr(*regression_data(200))
    learner = xp.lrn("regr.ranger", num_trees=50).train(task, range(199, 49, -1))
    found = xp.PFI(task, learner, resampling="oob").compute().resample_result.prediction()
    own = learner.predict(task)
    np.testing.assert_allclose(found.response[:50], own.response[:50])
    errors = [np.mean((each.response - each.truth)[50:] ** 2) for each in (found, own)]
    assert errors[0] > 3 * errors[1]


def grouped_task():
    """The target is noise for each group, and the feature gives the group away."""
    group = np.arange(600) // 10
    x, y = np.random.default_rng(0).normal(size=(2, 60))[:, group]
    frame = pd.DataFrame({"x": x, "y": y, "group": group})
    return xp.as_task_regr(frame, "y").set_col_roles("group", roles="group")


def test_row_groups_stay_out_together():
    task, learner = grouped_task(), xp.lrn("regr.ranger", num_trees=50)
    pfi = xp.PFI(task, learner, resampling="oob").compute()
    assert pfi.resample_result.aggregate("regr.mse") > task.truth().var()
    assert pfi.importance(ci_method="cpi")["p_value"].item() > 0.01
    assert "sample_groups" not in learner.param_set.values
    for other in (forest(), learner.train(task)):
        with pytest.raises(xp.InputError, match="whole groups"):
            xp.PFI(task, other, resampling="oob")


@pytest.mark.parametrize(
    "learner",
    [
        "regr.lm",
        "regr.rpart",
        ExtraTreesRegressor(),
        make_pipeline(SelectKBest(k=2), forest()),
        make_pipeline(make_column_transformer((TargetEncoder(), ["a"])), forest()),
        GridSearchCV(forest(), {"max_depth": [1, 2]}),
        xp.lrn("regr.ranger", respect_unordered_factors="order"),
    ],
)
def test_learners_that_see_every_row_are_refused_at_once(learner):
    with pytest.raises(xp.InputError, match='"cv"'):
        xp.PFI(xp.as_task_regr(*regression_data(50)), learner, resampling="oob")


def test_a_fitted_forest_needs_its_own_rows_in_their_order():
    X, y = regression_data(100)
    model = forest().fit(X, y)
    for rows in (X.index[::-1], X.index[:80], np.roll(X.index, 1)):
        with pytest.raises(xp.InputError, match="same order"):
            xp.PFI(xp.as_task_regr(X.loc[rows], y[rows]), model, resampling="oob")


def test_what_cannot_be_done_out_of_bag_is_refused():
    task = xp.as_task_regr(*regression_data(50))
    for run in (xp.LOCO, xp.MarginalSAGE, xp.SPVIM, xp.resample):
        with pytest.raises(xp.InputError, match="only for PFI"):
            run(task, "regr.ranger", resampling="oob")
    with pytest.raises(xp.InputError, match="PCA"):
        xp.PFI(task, make_pipeline(PCA(), forest()), resampling="oob").compute()
    everything = xp.lrn("regr.ranger", replace=False, sample_fraction=1)
    with pytest.raises(xp.InputError, match="nothing to test on"):
        xp.PFI(task, everything, resampling="oob").compute()


def test_rows_that_every_tree_has_seen_are_left_out():
    task = xp.as_task_regr(*regression_data(300))
    with pytest.warns(xp.XplainfiWarning, match="seen by every tree"):
        pfi = xp.PFI(task, xp.lrn("regr.ranger", num_trees=2), resampling="oob").compute()
    assert 150 < pfi.obs_loss()["row_ids"].nunique() < 210
    assert np.isfinite(pfi.importance(ci_method="cpi")["se"]).all()


def test_workers_give_the_same_result():
    task, learner = xp.tsk("penguins"), xp.lrn("classif.ranger", num_trees=40)
    one, two = (
        xp.PFI(task, learner, None, "oob", n_jobs=n, random_state=1).compute() for n in (1, 2)
    )
    pd.testing.assert_frame_equal(one.scores(), two.scores())
