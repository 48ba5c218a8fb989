from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

from tests.engine.test_evaluators import class_counts, fit_and_task
from tests.support import mixed_frame, reference, reference_splits, reference_task, values
from xplainfi import (
    SPVIM,
    ConditionalGaussianSampler,
    ConditionalResidualSampler,
    ConditionalSAGE,
    InputError,
    MarginalSAGE,
    NotComputedError,
    XplainfiWarning,
    as_task_regr,
    lrn,
    resample,
    sim_dgp_correlated,
    sim_dgp_interactions,
    tgen,
    xplain_opt,
)

ESTIMATORS = ["permutation", "kernel", "exact"]


@pytest.fixture
def task():
    return reference_task("regr")


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("case", reference("sage_exact"), ids=lambda case: case["id"])
def test_equals_r(case, fast):
    xplain_opt(fast_paths=fast)
    task = reference_task(case["data"])
    splits = reference_splits(case["split"], task)
    sage = MarginalSAGE(
        task, case["learner"], case["measure"], splits, case["features"], "exact", n_samples=1000
    ).compute()
    close = {"rtol": 0, "atol": 1e-7 if "log_reg" in case["learner"] else 1e-10}
    expected = pd.DataFrame(case["scores"]).sort_values(["iter", "feature"])
    np.testing.assert_allclose(sage.scores()["importance"], expected["importance"], **close)
    np.testing.assert_allclose(values(sage), case["importance"]["importance"], **close)
    scores = case["coalition_scores_iter0"]["score"]
    np.testing.assert_allclose(
        sage.coalition_scores().iloc[0, 1:], [scores[0], scores[-1]], **close
    )


def head():
    return make_column_transformer(
        (OneHotEncoder(), ["colour", "word"]),
        (SimpleImputer(), ["real", "count"]),
        sparse_threshold=0,
    )


@pytest.mark.parametrize("estimator", ["permutation", "kernel"])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(head(), Ridge()),
        make_pipeline(head(), PoissonRegressor()),
        make_pipeline(head(), LogisticRegression()),
        make_pipeline(head(), RandomForestRegressor(4, random_state=0)),
        make_pipeline(head(), RandomForestClassifier(4, random_state=0)),
        make_pipeline(head(), DecisionTreeClassifier(random_state=0)),
        make_pipeline(head(), XGBRegressor(n_estimators=5)),
        make_pipeline(head(), XGBClassifier(n_estimators=5)),
        HistGradientBoostingRegressor(max_iter=5),
        LGBMClassifier(n_estimators=5, verbose=-1, min_data_per_group=5),
    ],
    ids=lambda model: type(model[-1] if hasattr(model, "steps") else model).__name__,
)
def test_fast_evaluators_equal_the_black_box(model, estimator):
    frames = [mixed_frame(n, n, missing=True).astype({"word": "category"}) for n in (300, 270)]
    for n_classes in class_counts(model):
        fitted, task = fit_and_task(model, *frames, n_classes)
        measures = (
            ["classif.logloss", "classif.ce", "classif.mauc_aunu"] if n_classes else ["regr.mse"]
        )
        budget = {"n_coalitions": 150} if estimator == "kernel" else {"n_permutations": 2}
        results = []
        for fast in (True, False):
            xplain_opt(fast_paths=fast)
            chosen = measures[: 2 if estimator == "kernel" else 3]
            sage = MarginalSAGE(
                task,
                fitted,
                chosen,
                "all_test",
                None,
                estimator,
                n_samples=140,
                random_state=1,
                **budget,
            )
            results.append([values(sage.compute(), measure=measure) for measure in chosen])
            assert (sage.evaluator != "black box") == fast
        np.testing.assert_allclose(*results, rtol=0, atol=1e-5 if "XGB" in repr(model) else 1e-9)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_values_add_up_and_do_not_depend_on_the_means(estimator):
    frame = mixed_frame(150).assign(w=np.arange(150) % 3)
    task = as_task_regr(frame, "y").set_col_roles("w", "weights_measure")
    forest = make_pipeline(head(), RandomForestRegressor(4))

    def run(**arguments):
        return MarginalSAGE(
            task, forest, None, 3, estimator=estimator, n_samples=20, random_state=1, **arguments
        ).compute()

    sage = run()
    ends = sage.coalition_scores()
    np.testing.assert_allclose(
        sage.scores().groupby("iter_rsmp")["importance"].sum(), ends["empty"] - ends["full"]
    )
    np.testing.assert_allclose(ends["full"], sage.resample_result.score()["regr.mse"])
    if estimator != "kernel":
        np.testing.assert_allclose(values(sage)[4:], 0, atol=1e-14)
    for arguments in ({"groups": task.feature_names}, {"n_jobs": 2}, {"batch_size": 300}):
        pd.testing.assert_frame_equal(run(**arguments).scores(), sage.scores(), rtol=0, atol=1e-9)


@pytest.fixture(scope="module")
def forest_game():
    task = (
        tgen("friedman1")
        .generate(500, random_state=1)
        .select([f"important{j}" for j in range(1, 6)])
    )
    forest = lrn("regr.ranger", num_trees=8, random_state=1).train(task, range(420))
    test = (
        task.filter(range(420, 500))
        .cbind({"w": np.arange(80) % 3})
        .set_col_roles("w", "weights_measure")
    )

    def run(estimator, **arguments):
        xplain_opt(fast_paths=True)
        return MarginalSAGE(test, forest, None, "all_test", None, estimator, **arguments).compute()

    return run


@pytest.mark.parametrize(
    ("estimator", "arguments"),
    [
        ("permutation", {"n_permutations": 12}),
        ("permutation", {"antithetic": False}),
        ("kernel", {"n_coalitions": 200}),
    ],
)
def test_estimates_are_unbiased_and_their_errors_match_their_spread(
    forest_game, estimator, arguments
):
    exact, runs = (
        values(forest_game("exact")),
        [forest_game(estimator, **arguments).convergence() for _ in range(150)],
    )
    estimates, se = (np.array([run[column] for run in runs]) for column in ("importance", "se"))
    spread = estimates.std(axis=0, ddof=1)
    assert (np.abs(estimates.mean(axis=0) - exact) < 4 * spread / 150**0.5).all()
    np.testing.assert_allclose(np.sqrt((se**2).mean(axis=0)), spread, rtol=0.2)


def test_the_budget_reports_what_was_evaluated(task, capsys):
    rows = []

    def model(X):
        rows.append(len(X))
        return X["x1"] * X["x2"] * X["x3"]

    sage = MarginalSAGE(
        task, model, None, "all_test", n_permutations=99, n_samples=10, check_interval=30
    )
    assert sage.budget["used"].isna().all()
    assert sage.compute().budget.iloc[0].tolist() == [
        "permutation",
        "permutations",
        100,
        100,
        16,
        # The second call probes for neighbouring rows. For the interval, two orderings go through
        # their three mixed coalitions on 48 rows, and through the empty one on one row.
        sum(rows) - rows[1] - 2 * (3 * 48 + 1) * 10,
        False,
    ]
    assert sage.convergence_history["budget"].unique().tolist() == [30, 60, 90, 100]
    assert 'estimator="exact" costs no more' in capsys.readouterr().err
    with pytest.raises(NotComputedError):
        sage.reset().convergence()


def test_early_stopping(task):
    forest = lrn("regr.ranger", num_trees=5)
    shared = {"n_samples": 20, "random_state": 1}
    stopped = MarginalSAGE(
        task, forest, None, 3, n_permutations=500, early_stopping=True, se_threshold=0.002, **shared
    ).compute()
    used = stopped.budget["used"].item()
    assert stopped.converged
    assert 10 <= used < 500
    assert stopped.convergence()["ratio"][0] < 0.002
    fixed = MarginalSAGE(task, forest, None, 3, n_permutations=used, **shared).compute()
    pd.testing.assert_frame_equal(stopped.scores(), fixed.scores())
    with pytest.warns(XplainfiWarning, match="did not converge"):
        assert fixed.compute(early_stopping=True, se_threshold=1e-9).converged is False
    kernel = MarginalSAGE(
        task, "regr.lm", estimator="kernel", n_coalitions=50_000, early_stopping=True
    ).compute()
    assert kernel.budget["used"].item() in range(512, 50_000, 512)
    assert len(kernel.plot_convergence(["x1", "x3"]).lines) == 2


@pytest.mark.parametrize("estimator", ["permutation", "kernel"])
@pytest.mark.parametrize(("learner", "features"), [("regr.featureless", None), ("regr.lm", "x1")])
def test_early_stopping_ends_on_a_constant_model_or_a_single_feature(
    task, estimator, learner, features
):
    budget = {"n_permutations": 100} if estimator == "permutation" else {}
    sage = MarginalSAGE(
        task, learner, None, None, features, estimator, early_stopping=True, **budget
    )
    assert sage.compute().converged


def test_early_stopping_does_not_trust_a_few_draws_that_agree():
    # In 1 of 9 runs the first three pairs put the same one of the three features in the middle.
    task = sim_dgp_interactions(40)
    arguments = task, lambda X: X["x1"] * X["x2"] * X["x3"], None, "all_test"
    for _ in range(40):
        sage = MarginalSAGE(
            *arguments,
            n_permutations=2000,
            early_stopping=True,
            min_permutations=6,
            se_threshold=0.5,
            n_samples=5,
        )
        assert sage.compute().convergence()["se"].max() > 1e-6
    exact = MarginalSAGE(task, "regr.lm", n_permutations=99, early_stopping=True).compute()
    assert (exact.n_permutations, exact.n_permutations_used) == (99, 40)
    with pytest.raises(InputError, match="n_permutations=20"):
        MarginalSAGE(task, "regr.lm", None, None, None, 20)


def test_early_stopping_does_not_fire_on_repeated_orderings():
    task = sim_dgp_interactions(60).select(["x1", "x2", "x3"])
    arguments = task, lambda X: X["x1"] * X["x2"] * X["x3"], None, "all_test"
    for _ in range(40):
        sage = MarginalSAGE(
            *arguments,
            n_permutations=2000,
            early_stopping=True,
            min_permutations=2,
            se_threshold=0.5,
        )
        assert sage.compute().convergence()["se"].max() > 1e-6


@pytest.mark.parametrize("kind", [ConditionalGaussianSampler, ConditionalResidualSampler])
def test_conditional_sage_follows_the_gaussian_closed_form(kind):
    task = sim_dgp_correlated(12_000, r=0.8)
    arguments = task, lambda X: 2 * X["x1"] + X["x3"], None, "holdout"
    # x1 explains 4 and x2 alone 4 r², which the two share equally.
    for estimator in ("exact", "permutation"):
        sage = ConditionalSAGE(
            *arguments, estimator=estimator, sampler=kind(task), n_samples=60
        ).compute()
        np.testing.assert_allclose(values(sage), [4 - 1.28, 1.28, 1, 0], atol=0.15)
    others_known = ConditionalSAGE(*arguments, ["x1", "x3"], sampler=kind(task)).compute()
    np.testing.assert_allclose(values(others_known), [4 - 2.56, 1], atol=0.1)


def test_spvim_equals_shapley_values_of_refits(task):
    splits, names = reference_splits("cv5", task), ["x1", "x2", "x3"]

    def score(features):
        return resample(task.clone().select([*features, "x4"]), "regr.lm", splits).aggregate()

    orders = list(permutations(names))
    expected = [
        np.mean([score(o[: o.index(n)]) - score(o[: o.index(n) + 1]) for o in orders])
        for n in names
    ]
    spvim = SPVIM(task, "regr.lm", ["regr.mse", "regr.rsq"], splits, names).compute()
    np.testing.assert_allclose(values(spvim), expected)
    np.testing.assert_allclose(values(spvim, ci_method="influence"), expected)
    np.testing.assert_allclose(
        values(spvim, ci_method="influence", measure="regr.rsq"),
        expected / task.truth().var(ddof=0),
    )


def test_spvim_fits_each_subset_once_and_counts_its_sampling_error(task):
    fitted = []

    class Counting(Ridge):
        def fit(self, X, y):
            fitted.append(tuple(X.columns[X.nunique() > 1]))
            return super().fit(X, y)

    SPVIM(task, Counting(), n_permutations=60).compute()
    assert len(fitted) == len(set(fitted)) == 15
    triple = sim_dgp_interactions(2000)
    triple.cbind(
        {name: triple.data()["x3"] + 0.2 * triple.data()[name] for name in ("noise1", "noise2")}
    )
    exact, sampled = (
        SPVIM(triple, "regr.lm", None, 3, n_permutations=budget, random_state=1)
        .compute()
        .importance(ci_method="influence")
        for budget in (None, 6)
    )
    assert sampled["se"][4] > 1.3 * exact["se"][4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: MarginalSAGE(t, "regr.lm", n_coalitions=5), "budget of estimator='kernel'"),
        (lambda t: MarginalSAGE(t, "regr.lm", estimator="exact", n_permutations=5), "leave it out"),
        (lambda t: MarginalSAGE(t, "regr.lm", "regr.rsq", estimator="kernel"), "row-wise"),
        (lambda t: ConditionalSAGE(t, "regr.lm", estimator="kernel"), "only for MarginalSAGE"),
        (
            lambda t: MarginalSAGE(
                tgen("peak", d=40).generate(99), "regr.lm", estimator="exact", max_features=40
            ),
            r"2\^40",
        ),
        (lambda t: SPVIM(t, "regr.lm", estimator="exact", max_features=3), "`max_features`=3"),
        (lambda t: SPVIM(t, "regr.lm", groups=[["x1", "x2"], "x2"]), "do not overlap"),
        (
            lambda t: MarginalSAGE(reference_task("binary"), LinearSVC()),
            "cannot predict probabilities",
        ),
        (lambda t: MarginalSAGE(t, "regr.lm").compute().importance("ratio"), "differences"),
    ],
)
def test_errors(task, call, message):
    with pytest.raises(InputError, match=message):
        call(task)


def test_settings_of_another_estimator_get_a_warning(task):
    with pytest.warns(XplainfiWarning, match="`early_stopping` has no effect"):
        exact = MarginalSAGE(task, "regr.lm", estimator="exact", early_stopping=True)
    assert (exact.compute().converged, exact.convergence()) == (None, None)
    with pytest.warns(XplainfiWarning, match="`check_interval` has no effect"):
        MarginalSAGE(task, "regr.lm", estimator="kernel").compute(check_interval=2)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("steepness", [1, 30, 3000])
def test_logistic_regression_equals_the_black_box_however_steep(n_classes, steepness):
    frames = (sim_dgp_correlated(150, random_state=seed).data() for seed in (0, 1))
    model, task = fit_and_task(LogisticRegression(), *frames, n_classes)
    model.coef_ *= steepness
    for estimator in ("exact", "kernel"):
        results = []
        for fast in (True, False):
            xplain_opt(fast_paths=fast)
            sage = MarginalSAGE(task, model, None, "all_test", None, estimator, random_state=1)
            results.append(sage.compute())
        assert [result.evaluator for result in results] == ["linear", "black box"]
        np.testing.assert_allclose(*map(values, results), rtol=0, atol=1e-10)


def test_early_stopping_does_no_work_for_the_budget_that_it_leaves(task):
    sage = MarginalSAGE(task, "regr.lm", n_permutations=10**9, early_stopping=True).compute()
    assert sage.converged
