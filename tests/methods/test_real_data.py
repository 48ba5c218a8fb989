"""Data as people have it gives the result of its clean equivalent, in every method and sampler."""

from datetime import date, timedelta

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import xplainfi as xp
from tests.support import mixed_frame, reference_frame, values

CONDITIONAL = [
    xp.ConditionalResidualSampler,
    xp.ConditionalARFSampler,
    xp.ConditionalCtreeSampler,
    xp.ConditionalKNNSampler,
]
NUMERIC_ONLY = [xp.ConditionalGaussianSampler, xp.KnockoffGaussianSampler]


def with_sampler(method, sampler, **settings):
    return lambda task, *a, **k: method(task, *a, sampler=sampler(task), **settings, **k)


FEW_REPEATS, FEW_SAMPLES = {"n_repeats": 3}, {"n_samples": 5, "n_permutations": 2}
PREDICTING = {
    "PFI": with_sampler(xp.PFI, xp.MarginalPermutationSampler, **FEW_REPEATS),
    "reference": with_sampler(xp.PFI, xp.MarginalReferenceSampler, **FEW_REPEATS),
    **{kind.__name__: with_sampler(xp.CFI, kind, **FEW_REPEATS) for kind in CONDITIONAL},
    "RFI": lambda task, *a, **k: xp.RFI(
        task, *a, conditioning_set=task.feature_names[:2], **FEW_REPEATS, **k
    ),
    "MarginalSAGE": lambda *a, **k: xp.MarginalSAGE(*a, **FEW_SAMPLES, **k),
    "kernel": lambda *a, **k: xp.MarginalSAGE(
        *a, estimator="kernel", n_coalitions=20, n_samples=5, **k
    ),
    "ConditionalSAGE": lambda *a, **k: xp.ConditionalSAGE(*a, **FEW_SAMPLES, **k),
}
METHODS = PREDICTING | {
    "LOCO": xp.LOCO,
    "SPVIM": lambda *a, **k: xp.SPVIM(*a, n_permutations=4, **k),
}


def importances(name, task, learner="regr.rpart", *arguments, methods=METHODS):
    return values(methods[name](task, learner, *arguments, random_state=1).compute())


def clean_frame(missing=True):
    frame = mixed_frame(120, missing=missing).astype({"word": "category", "colour": str})
    frame["real"] = (frame["real"] * 8).round() / 8
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta((frame["y"] * 30).round(), "D")
    return frame.astype({"colour": "category"}).assign(day=day)


def read_only(frame):
    columns = {
        name: series.to_numpy().copy()
        for name, series in frame.items()
        if series.dtype.kind in "fib"
    }
    for column in columns.values():
        column.flags.writeable = False
    return pd.DataFrame(dict(frame.items()) | columns, copy=False)


VARIANTS = {
    "unused levels": lambda f: f.assign(
        colour=f["colour"].cat.set_categories(["aaa", *f["colour"].cat.categories, "zzz"])
    ),
    "text": lambda f: f.astype({"colour": str, "word": object}),
    "objects": lambda f: f.astype(object),
    "nullable": lambda f: f.astype(
        {"real": "Float64", "count": "Int64", "flag": "boolean", "colour": "string"}
    ),
    "arrow": lambda f: f.astype({"colour": str, "word": str}).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "small types": lambda f: f.astype(
        {"real": "float32", "count": "uint8", "day": "datetime64[s]"}
    ),
    "time zone": lambda f: f.assign(day=f["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "dates": lambda f: f.assign(day=f["day"].dt.date),
    "shuffled index": lambda f: f.set_axis(np.random.default_rng(0).permutation(len(f))),
    "duplicated index": lambda f: f.set_axis(["same"] * len(f)),
    "two-level index": lambda f: f.set_index(["word", "count"], drop=False),
    "polars": pl.from_pandas,
    "read-only": read_only,
}


@pytest.mark.parametrize("name", METHODS)
def test_other_dtypes_and_indexes_give_identical_results(name):
    expected = importances(name, xp.as_task_regr(clean_frame(), "y"))
    assert expected.any()
    for variant, change in VARIANTS.items():
        found = importances(name, xp.as_task_regr(change(clean_frame()), "y"))
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=variant)


@pytest.mark.parametrize("kind", NUMERIC_ONLY)
@pytest.mark.parametrize("variant", ["objects", "nullable", "arrow", "polars", "duplicated index"])
def test_the_gaussian_samplers_on_other_dtypes(kind, variant):
    def run(frame):
        task = xp.as_task_regr(frame, "y").select(["real", "count", "noise"])
        return values(xp.CFI(task, "regr.lm", sampler=kind(task), random_state=1).compute())

    np.testing.assert_allclose(run(VARIANTS[variant](clean_frame(False))), run(clean_frame(False)))


@pytest.mark.parametrize(
    "booster",
    [
        HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=5),
        xgboost.XGBRegressor(n_estimators=5, enable_categorical=True),
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, min_child_samples=5),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("fitted", [False, True])
def test_boosters_take_text_and_extension_dtypes(booster, fitted):
    frame = clean_frame()
    if fitted:
        booster = type(booster)(**booster.get_params()).fit(
            frame.drop(columns=["y", "day"]), frame["y"]
        )

    def run(data):
        task = xp.as_task_regr(data, "y").select(list(frame.columns[:6]))
        return importances("PFI", task, booster, None, "all_test" if fitted else None)

    for variant in ("unused levels", "text", "objects", "nullable", "arrow", "polars"):
        np.testing.assert_allclose(
            run(VARIANTS[variant](frame)), run(frame), atol=1e-6, err_msg=variant
        )


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(
    "labels",
    [
        [3, 0, 7, 1, 9],
        ["feature", "importance", "größe $x$ <b>", "a.b c", "row_ids"],
        [0, "0", ("a", 1), 1.5, "y"],
    ],
    ids=["integers", "awkward", "mixed"],
)
def test_any_column_labels(name, labels):
    frame = reference_frame("regr")[:150]
    renamed = frame.set_axis(pd.Index(labels, tupleize_cols=False), axis=1)
    method = METHODS[name](
        xp.as_task_regr(renamed, labels[-1]), "regr.lm", random_state=1
    ).compute()
    assert method.importance()["feature"].tolist() == labels[:-1]
    assert set(method.scores()["feature"]) == set(labels[:-1])
    expected = importances(name, xp.as_task_regr(frame, "y"), "regr.lm")
    np.testing.assert_allclose(values(method), expected, atol=0.3 * expected.max())
    method.plot().figure.canvas.draw()
    assert "<b>$" not in method._repr_html_()


@pytest.mark.parametrize("name", PREDICTING)
def test_columns_in_another_order_and_extra_ones(name):
    frame = reference_frame("regr")
    model = LinearRegression().fit(frame.drop(columns="y"), frame["y"])
    other = frame[["y", "x4", "x2", "x3", "x1"]].assign(extra=np.cos(np.arange(300)))
    method = PREDICTING[name](xp.as_task_regr(other, "y"), model, None, "all_test").compute()
    assert method.resample_result.aggregate() == pytest.approx(
        ((model.predict(frame.iloc[:, :4]) - frame["y"]) ** 2).mean()
    )
    assert name in ("kernel", "ConditionalSAGE") or values(method)[-1] == 0


@pytest.mark.filterwarnings("ignore:The sampler cannot condition on 'review'")
@pytest.mark.parametrize("name", METHODS)
def test_free_text_that_the_pipeline_encodes(name):
    rng = np.random.default_rng(0)
    good, x = rng.random(150) < 0.5, rng.normal(size=150)
    text = [f"{'great' if g else 'awful'} stay number {i}" for i, g in enumerate(good)]
    frame = pd.DataFrame({"x": x, "z": rng.normal(size=150), "review": text, "y": 4 * good + x})
    head = make_column_transformer((TfidfVectorizer(), "review"), remainder="passthrough")
    assert (
        importances(name, xp.as_task_regr(frame, "y"), make_pipeline(head, Ridge(0.1))).argmax()
        == 2
    )


@pytest.mark.parametrize("name", METHODS)
def test_a_pipeline_that_needs_polars(name):
    frame = clean_frame(False).drop(columns="day")
    head = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["colour", "word"]), remainder="passthrough"
    )
    doubled = FunctionTransformer(lambda X: X.with_columns(pl.col("real") * 2))
    pipeline, table = make_pipeline(doubled, head, LinearRegression()), pl.from_pandas(frame)
    plain, resampling = make_pipeline(head, LinearRegression()), None
    if name in PREDICTING:
        from sklearn.base import clone

        pipeline, resampling = clone(pipeline).fit(table.drop("y"), table["y"]), "all_test"
        plain = clone(plain).fit(frame.drop(columns="y"), frame["y"])
    found = importances(name, xp.as_task_regr(table, "y"), pipeline, None, resampling)
    np.testing.assert_allclose(
        found, importances(name, xp.as_task_regr(frame, "y"), plain, None, resampling), atol=1e-8
    )


@pytest.mark.parametrize(
    "name", ["PFI", "ConditionalResidualSampler", "MarginalSAGE", "LOCO", "SPVIM"]
)
@pytest.mark.parametrize(
    "learner", [LogisticRegression(), xgboost.XGBClassifier(n_estimators=3), "classif.rpart"]
)
def test_labels_of_any_kind(name, learner):
    frame = reference_frame("binary")[:120]
    codes = frame["y"].cat.codes.to_numpy()
    results = [
        importances(name, xp.as_task_classif(frame.assign(y=y), "y"), learner, "classif.logloss")
        for y in (
            codes,
            codes == 1,
            np.array([3, 10])[codes],
            np.array(["a", "b"])[codes],
            pd.array(codes, "Int8"),
            pd.Categorical(codes + 0.5),
        )
    ]
    np.testing.assert_allclose(results, [results[0]] * len(results), atol=1e-6)


@pytest.mark.parametrize("name", METHODS)
def test_a_class_missing_from_a_fold_and_probabilities_of_zero_and_one(name):
    task = xp.tsk("iris")
    splits = xp.rsmp("custom").instantiate(
        task, [range(100), range(25, 150)], [range(75, 150), range(25)]
    )
    method = METHODS[name](task, DecisionTreeClassifier(), "classif.logloss", splits).compute()
    assert np.isfinite(values(method)).all()
    # A third of the first test set is classified rightly; the rest has a class of probability 0.
    np.testing.assert_allclose(
        method.resample_result.score("classif.logloss")["classif.logloss"],
        [-2 / 3 * np.log(1e-15), 0],
        atol=1e-12,
    )


@pytest.mark.parametrize("name", PREDICTING)
def test_models_that_are_not_scikit_learns(name):
    frame = reference_frame("binary")
    X, y = frame.drop(columns="y"), frame["y"] == "pos"
    task, logit = xp.as_task_classif(X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    boosted, light = (
        xgboost.XGBClassifier(n_estimators=3).fit(X, y),
        lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(X, y),
    )
    logistic = LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cholesky").fit(X, y)
    for foreign, native in [
        (logit, logistic),
        (logistic.predict_proba, logistic),
        (boosted.get_booster(), boosted),
        (light.booster_, light),
    ]:
        found, expected = (
            importances(name, task, model, None, "all_test") for model in (foreign, native)
        )
        np.testing.assert_allclose(found, expected, atol=1e-6)


class Fragile(LinearRegression):
    def predict(self, X):
        return super().predict(X) if X["x3"].nunique() > 1 else np.full(len(X), np.nan)


def test_a_failing_model_is_reported_with_its_feature_and_iteration():
    task = xp.as_task_regr(reference_frame("regr"), "y")
    known = set(zip(task.data()["x1"], task.data()["x3"], strict=True))

    def model(X):
        return [
            x1 if (x1, x3) in known else np.nan for x1, x3 in zip(X["x1"], X["x3"], strict=True)
        ]

    with pytest.raises(xp.ModelError, match="Marginalising .*'x3' in iteration 0.*NaN"):
        xp.MarginalSAGE(task, model, None, "all_test", ["x2", "x3"], n_permutations=2).compute()
    with pytest.raises(xp.ModelError, match="Refitting without 'x3' in iteration 0.*NaN"):
        xp.LOCO(task, Fragile()).compute()


COLUMNS = {
    "float": lambda rng, n: rng.normal(size=n),
    "gappy": lambda rng, n: np.where(rng.random(n) < 0.3, np.nan, rng.exponential(size=n)),
    "all missing": lambda rng, n: np.full(n, np.nan),
    "constant": lambda rng, n: np.ones(n, dtype=int),
    "huge": lambda rng, n: rng.integers(2**50, size=n),
    "nullable": lambda rng, n: pd.array(rng.choice([1, 5, None], n), "Int32"),
    "flag": lambda rng, n: pd.array(rng.choice([True, False, None], n), "boolean"),
    "rare level": lambda rng, n: pd.Categorical(
        rng.choice(["a", "b", "c", None], n, p=[0.5, 0.4, 0.03, 0.07])
    ),
    "ordered": lambda rng, n: pd.Categorical(rng.integers(4, size=n), [3, 2, 1, 0], ordered=True),
    "identifier": lambda rng, n: [f"id{i}" for i in rng.permutation(n)],
    "date": lambda rng, n: [date(2020, 1, 1) + timedelta(int(i)) for i in rng.integers(99, size=n)],
    "duration": lambda rng, n: pd.to_timedelta(rng.integers(9999, size=n), "s"),
}


@pytest.mark.filterwarnings("ignore:The sampler cannot condition on 'identifier'")
@pytest.mark.parametrize("name", METHODS)
@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4, unique=True),
    st.integers(30, 200),
    st.booleans(),
    st.integers(0, 99),
)
def test_generated_frames(name, kinds, n, classifies, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"signal": rng.normal(size=n)} | {kind: COLUMNS[kind](rng, n) for kind in kinds}
    )
    before, y = X.copy(), X["signal"].to_numpy() + rng.normal(0, 0.3, n)
    task = xp.as_task_classif(X, y > 0) if classifies else xp.as_task_regr(X, y)
    learner = xp.lrn(f"{task.task_type}.ranger", num_trees=3)
    results = []
    for fast in (True, False):
        xp.xplain_opt(fast_paths=fast)
        results.append(importances(name, task, learner))
    assert np.isfinite(results).all()
    np.testing.assert_allclose(*results, rtol=0, atol=1e-9)
    pd.testing.assert_frame_equal(X, before)
