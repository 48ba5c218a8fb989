import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.support import (
    mixed_frame,
    reference,
    reference_frame,
    reference_splits,
    reference_task,
    task_of,
    values,
)
from xplainfi import (
    PFI,
    InputError,
    MarginalReferenceSampler,
    ModelError,
    NotComputedError,
    XplainfiWarning,
    as_task_regr,
    check_groups,
    lrn,
    msrs,
    rsmp,
    rsmp_all_test,
    sim_dgp_correlated,
    tsk,
    xplain_opt,
)


@pytest.fixture
def task():
    return reference_task("regr")


def test_a_linear_model_gives_twice_the_squared_coefficient_times_the_variance():
    rng = np.random.default_rng(0)
    X, beta = rng.normal(0, [1, 2, 0.5], (2000, 3)), np.array([2, -1, 3])
    model = LinearRegression().fit(X, X @ beta)
    pfi = PFI(as_task_regr(X, X @ beta), model, resampling="all_test", n_repeats=200).compute()
    np.testing.assert_allclose(values(pfi), 2 * beta**2 * X.var(axis=0), rtol=0.006)


def test_agrees_with_r(task):
    case = reference("stochastic")[0]
    splits = reference_splits("holdout", task)
    runs = [values(PFI(task, "regr.lm", None, splits, n_repeats=10).compute()) for _ in range(20)]
    allowed = 4 * np.array(case["result"]["sd"]) * np.sqrt(1 / case["n_seeds"] + 1 / 20)
    assert (np.abs(np.mean(runs, axis=0) - case["result"]["mean"]) < allowed).all()


def test_agrees_with_scikit_learn_with_weights():
    frame = reference_frame("regr").assign(w=np.arange(300) % 4)
    X, y = frame.iloc[:, :4], frame["y"]
    forest = RandomForestRegressor(10, random_state=0).fit(X[:200], y[:200])
    task = as_task_regr(frame[200:], "y").set_col_roles("w", roles="weights_measure")
    ours = PFI(task, forest, "r2", "all_test", n_repeats=300).compute()
    theirs = permutation_importance(
        forest, X[200:], y[200:], sample_weight=frame["w"][200:], n_repeats=100, random_state=0
    )
    assert (np.abs(values(ours) - theirs.importances_mean) < 0.5 * theirs.importances_std).all()


def test_one_seed_gives_one_result():
    task = task_of(mixed_frame(150), "multiclass").select(["real", "count", "flag", "noise"])

    def scores(**arguments):
        pfi = PFI(
            task, RandomForestClassifier(6), None, 3, n_repeats=70, random_state=4, **arguments
        )
        return pfi.compute().scores().query("feature == 'count'").reset_index(drop=True)

    expected = scores()
    for arguments in (
        {"n_jobs": 2},
        {"batch_size": 101},
        {"features": "count"},
        {"groups": ["count"]},
    ):
        pd.testing.assert_frame_equal(scores(**arguments), expected, check_exact=True)
    with joblib.parallel_config(backend="threading", n_jobs=4):
        pd.testing.assert_frame_equal(scores(), expected, check_exact=True)


def test_the_tables_agree_with_each_other(task):
    pfi = PFI(task, "regr.lm", resampling=3, features=["x3", "x1"], n_repeats=4).compute()
    scores, losses, keys = pfi.scores(), pfi.obs_loss(), ["feature", "iter_rsmp", "iter_repeat"]
    assert list(scores) == [*keys, "regr.mse_baseline", "regr.mse_post", "importance"]
    assert list(losses) == [*keys, "row_ids", "loss_baseline", "loss_post", "obs_importance"]
    assert pfi.importance()["feature"].tolist() == ["x3", "x1"]
    means = losses.groupby(keys, sort=False).mean().reset_index(drop=True)
    np.testing.assert_allclose(means.iloc[:, 1:], scores.iloc[:, 3:])
    np.testing.assert_allclose(
        scores.groupby("feature", sort=False)["importance"].mean(), values(pfi)
    )
    merged = pfi.predictions.merge(scores, on=keys)
    np.testing.assert_allclose([p.score() for p in merged["prediction"]], merged["regr.mse_post"])
    result = pfi.resample_result
    np.testing.assert_allclose(result.score()["regr.mse"], scores["regr.mse_baseline"][:12:4])
    assert result.learners[2].predict(task, pfi.resampling.test_set(2)).score() == pytest.approx(
        scores["regr.mse_baseline"].iloc[-1]
    )
    ratios = pfi.scores("ratio")["importance"]
    np.testing.assert_allclose(ratios, scores["regr.mse_post"] / scores["regr.mse_baseline"])
    np.testing.assert_allclose(values(pfi, standardize=True), values(pfi) / values(pfi).max())


def test_several_measures_share_predictions_and_one_sign():
    task = reference_task("binary")
    measures = msrs(["classif.ce", "classif.acc", "classif.auc"])
    pfi = PFI(task, lrn("classif.log_reg"), measures, random_state=1).compute()
    np.testing.assert_allclose(values(pfi), values(pfi, measure="classif.acc"))
    alone = PFI(task, "classif.log_reg", "classif.auc", random_state=1).compute()
    np.testing.assert_array_equal(values(pfi, measure=measures[2]), values(alone))


def test_the_default_measure_follows_the_predict_type():
    binary, iris = reference_task("binary"), tsk("iris")
    assert PFI(binary, "classif.log_reg").measure.id == "classif.ce"
    assert PFI(binary, LogisticRegression()).measure.id == "classif.bbrier"
    assert PFI(iris, lrn("classif.lda", predict_type="prob")).measure.id == "classif.mbrier"


def test_a_trained_learner_is_tested_on_the_rows_it_has_not_seen(task):
    learner = lrn("regr.lm").train(task, range(100, 300))
    pfi = PFI(task, learner).compute()
    assert pfi.resampling.test_set(0).tolist() == list(range(100))
    assert pfi.resample_result.learners[0].model is learner.model
    with pytest.raises(InputError, match="Leave it out"):
        PFI(task, learner, resampling="holdout")
    with pytest.warns(XplainfiWarning, match="memorised"):
        PFI(task, learner, resampling=rsmp("holdout").instantiate(task))
    with pytest.raises(InputError, match="rsmp_all_test"):
        PFI(task, learner.train(task))
    assert len(PFI(task, learner, resampling=rsmp_all_test(task)).resampling.test_set(0)) == 300
    with pytest.raises(InputError, match='fitted elsewhere.*unseen.*"all_test"'):
        PFI(sim_dgp_correlated(300), learner)


@pytest.mark.parametrize("sampler", [None, MarginalReferenceSampler])
def test_one_row_test_sets_draw_from_other_rows(task, sampler):
    small = task.filter(range(40))
    pfi = PFI(small, "regr.lm", resampling="loo", sampler=sampler and sampler(small)).compute()
    assert values(pfi)[0] == pytest.approx(8 * small.data()["x1"].var(), rel=0.2)


def test_a_flag_that_is_constant_in_the_test_rows_is_drawn_from_the_task():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "flag": np.arange(600) < 60})
    task, pairs = as_task_regr(X, X["x"] + 3 * X["flag"]), [(range(400), range(400, 600))]
    found = values(PFI(task, "regr.lm", None, pairs, n_repeats=200, random_state=1).compute())
    assert found[1] == pytest.approx(9 * 0.1, rel=0.05)
    alone = PFI(task, "regr.lm", None, pairs, "x", n_repeats=200, random_state=1).compute()
    assert found[0] == values(alone)[0]


def test_a_constant_feature_has_no_importance():
    constant = as_task_regr(reference_frame("regr").assign(x4=1.0), "y")
    assert values(PFI(constant, "regr.lm").compute())[3] == 0


def test_groups(capsys):
    assert check_groups({"a": "x", "b": ["x", "y"]}, ["x", "y"]) == {"a": ["x"], "b": ["x", "y"]}
    assert "more than one group: 'x'" in capsys.readouterr().err
    frame = reference_frame("regr").assign(x2=lambda f: f["x1"])
    pfi = PFI(
        as_task_regr(frame, "y"),
        lambda X: X.x1 - X.x2,
        None,
        "all_test",
        groups=[["x1", "x2"], "x1"],
    )
    assert values(pfi.compute())[0] == 0 != values(pfi)[1]


def test_the_callers_objects_are_left_alone(task):
    learner, resampling = lrn("classif.log_reg"), rsmp("cv", folds=2)
    PFI(reference_task("binary"), learner, "classif.auc", resampling).compute()
    assert (learner.model, learner.predict_type, resampling.is_instantiated) == (
        None,
        "response",
        False,
    )
    pfi = PFI(task, "regr.lm")
    task.select("x1")
    assert len(pfi.compute().importance()) == 4


def test_rows_that_are_not_stored_still_serve_the_tests(task):
    pfi = PFI(task, "regr.lm", n_repeats=70, random_state=1)
    tests = [{"ci_method": "cpi", "test": test} for test in ("t", "wilcoxon")]
    expected = [pfi.compute().importance(**arguments) for arguments in tests]
    pfi.compute(store_rows=False, store_models=False)
    for arguments, table in zip(tests, expected, strict=True):
        pd.testing.assert_frame_equal(pfi.importance(**arguments), table, rtol=1e-9)
    assert pfi.resample_result.learners[0].model is None
    with pytest.raises(InputError, match=r"compute\(store_rows=True\)"):
        pfi.obs_loss()
    with pytest.raises(InputError, match="would keep .* the limit is"):
        PFI(tsk("bike_sharing"), "regr.lm").compute(n_repeats=10**5, store_rows=True)


@pytest.mark.parametrize("fault", [np.nan, KeyError("boom"), KeyboardInterrupt(), "short"])
def test_a_failure_names_its_place_and_keeps_the_earlier_result(task, fault):
    broken, known = [], task.data().set_index("x1")["x3"]

    def model(X):
        if broken and (known[X["x1"]].to_numpy() != X["x3"]).any():
            if isinstance(fault, BaseException):
                raise fault
            return X["x1"][1:] if fault == "short" else X["x1"] + fault
        return X["x1"]

    pfi = PFI(task, model, resampling="all_test", features=["x2", "x3"]).compute()
    before = pfi.importance()
    broken.append(True)
    interrupted = isinstance(fault, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt if interrupted else ModelError) as caught:
        pfi.compute()
    assert interrupted or "Replacing 'x3' in iteration 0" in str(caught.value)
    pd.testing.assert_frame_equal(pfi.importance(), before)


def test_pickle_clone_and_reset(task):
    xplain_opt(fast_paths=True)
    pfi = PFI(task, lrn("regr.ranger", num_trees=3), random_state=1).compute()
    restored, twin = pickle.loads(pickle.dumps(pfi)), pfi.clone()
    pd.testing.assert_frame_equal(restored.obs_loss(), pfi.obs_loss())
    pd.testing.assert_frame_equal(restored.compute().scores(), pfi.scores())
    twin.param_set.values["n_repeats"] = 2
    assert (len(twin.compute().scores()), len(pfi.compute().scores())) == (8, 120)
    for accessor in ("importance", "scores", "obs_loss", "plot"):
        with pytest.raises(NotComputedError, match=r"compute\(\)"):
            getattr(pfi.reset(), accessor)()


def test_reprs_show_the_result_and_keep_names_as_text():
    frame = reference_frame("regr").rename(columns={"x1": "<b>$a$</b>"})
    pfi = PFI(as_task_regr(frame, "y"), "regr.lm")
    assert "call compute()" in repr(pfi)
    assert "<b>$a$</b>" in repr(pfi.compute())
    for html in (pfi._repr_html_(), pfi.task._repr_html_()):
        assert "<b>$a$" not in html
        assert "&lt;b&gt;$a$" in html


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": ["x1", "X2"]}, "`features`.*Did you mean 'x2'"),
        ({"features": ["x1", "x1"]}, "more than once"),
        ({"features": []}, "no features"),
        ({"groups": {"g": ["x9"]}}, r"groups\['g'\].*Unknown feature 'x9'"),
        ({"groups": {"g": [["x1"]]}}, "flat list"),
        ({"learner": "regr.rangr"}, "Did you mean 'regr.ranger'"),
        ({"learner": LogisticRegression()}, "`learner`.*is for classif"),
        ({"learner": lambda X: X["x1"], "resampling": "cv"}, "must have one split"),
        ({"learner": lambda X: X["x1"], "resampling": "loo"}, "must have one split"),
        ({"measure": "classif.ce"}, "`measure`.*is for classif"),
        ({"measure": "accuracy"}, "is for classif"),
        ({"measure": "regr.bias"}, "neither"),
        ({"resampling": rsmp("holdout", ratio=1)}, "empty test set"),
        ({"resampling": "all_test"}, "empty training set"),
        ({"relation": "sum"}, "Unknown relation"),
        ({"n_repeats": 0}, "`n_repeats`"),
        ({"n_jobs": 0}, "`n_jobs`"),
        ({"sampler": MarginalReferenceSampler}, "call it with the task"),
        ({"task": pd.DataFrame()}, "as_task_regr"),
    ],
)
def test_bad_arguments_are_refused_by_the_constructor(task, arguments, message):
    with pytest.raises(InputError, match=message):
        PFI(**{"task": task, "learner": "regr.lm"} | arguments)


@pytest.mark.parametrize("key", ["regr.lm", "regr.rpart"])
def test_a_large_test_set_goes_in_blocks_with_the_same_answer(key):
    frame = (
        sim_dgp_correlated(30_000).data().sort_values("x1").assign(x4=0.0, w=np.arange(30_000) % 3)
    )
    task = as_task_regr(frame, "y").set_col_roles("w", roles="weights_measure")
    shared = task, key, ["regr.mse", "regr.rmse"], rsmp("holdout", ratio=0.3)
    xplain_opt(fast_paths=True)
    pfi = PFI(*shared, n_repeats=3, random_state=1).compute()
    scores = pfi.scores()["regr.mse_post"]
    np.testing.assert_allclose([each.score() for each in pfi.predictions["prediction"]], scores)
    np.testing.assert_allclose(pfi.scores(measure="regr.rmse")["regr.rmse_post"], scores**0.5)
    assert key != "regr.lm" or values(pfi)[0] == pytest.approx(8, rel=0.04)
    assert values(pfi)[3] == 0
    xplain_opt(fast_paths=False)
    slow = PFI(*shared, n_repeats=3, random_state=1).compute(store_rows=False)
    pd.testing.assert_frame_equal(
        slow.importance(ci_method="cpi"), pfi.importance(ci_method="cpi"), rtol=1e-7
    )


def test_workers_do_not_each_take_all_cores(task):
    forest = RandomForestRegressor(3, n_jobs=-1)
    models = (
        PFI(task, forest, None, 2, n_jobs=joblib.cpu_count() + 1).compute().resample_result.learners
    )
    assert [each.model.n_jobs for each in models] == [1, 1]
    assert PFI(task, forest).compute().resample_result.learners[0].model.n_jobs == -1
