"""Conditional importance does not depend on a column's units, its coding, or a few odd cells."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import xplainfi as xp

N = 2000
MIXED = [
    xp.ConditionalResidualSampler,
    xp.ConditionalARFSampler,
    xp.ConditionalCtreeSampler,
    xp.ConditionalKNNSampler,
]
with_ids = pytest.mark.filterwarnings("ignore:The sampler cannot condition on")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def pair(rng):
    """x, and z with the correlation 0.9. The CFI of x for the model x is 2 * 0.19."""
    z, own = rng.normal(size=(2, N))
    return 0.9 * z + np.sqrt(0.19) * own, z


def importances(method):
    return method.compute().importance().set_index("feature")["importance"]


def cfi_of_x(columns, read, sampler=None):
    """The CFI of x for a perfect model, on 2,000 rows that the sampler is cross-fitted on."""
    X = pd.DataFrame(columns)
    task = xp.as_task_regr(X, np.asarray(read(X["x"]), dtype=float))
    sampler = sampler and sampler(task)
    return importances(
        xp.CFI(task, lambda Z: read(Z["x"]), None, "all_test", "x", sampler=sampler)
    )["x"]


def draws(X, names, **arguments):
    """Draws for the last third of the rows, by a sampler that has learned from the others."""
    cut = 2 * len(X) // 3
    sampler = xp.ConditionalResidualSampler(xp.as_task_regr(X[:cut], np.zeros(cut)))
    drawn = sampler.sample_newdata(names, X[cut:], samples_per_row=5, **arguments)
    return drawn, pd.concat([X[cut:]] * 5, ignore_index=True)


def spoiled(values, count, code):
    return np.concatenate([np.broadcast_to(code, count), values[count:]])


SKEWS = {
    "log-normal": (lambda v: np.exp(2.5 * v), lambda v: np.log(v) / 2.5),
    "negative": (lambda v: -np.exp(2.5 * v), lambda v: np.log(-v) / 2.5),
    "both tails": (lambda v: np.sinh(3 * v), lambda v: np.arcsinh(v) / 3),
    "tiny units": (lambda v: (5 + v) * 1e-12, lambda v: v * 1e12 - 5),
    "far from 0": (lambda v: 1e9 + v, lambda v: v - 1e9),
}


@pytest.mark.parametrize("skew", SKEWS)
@pytest.mark.parametrize("skewed", ["x", "z", "xz"])
def test_skew(pair, skew, skewed):
    (x, z), (forth, back) = pair, SKEWS[skew]
    columns = {"x": forth(x) if "x" in skewed else x, "z": forth(z) if "z" in skewed else z}
    assert cfi_of_x(columns, back if "x" in skewed else np.asarray) == pytest.approx(0.38, rel=0.1)


@pytest.mark.parametrize(
    ("count", "code"),
    [(1, 1e9), (3, 9999), (20, 1000 * np.arange(1, 21)), (200, -999), (200, -5), (200, np.nan)],
)
def test_stray_cells_and_codes_for_missing(pair, count, code):
    x, z = pair
    share = count / N
    # Where z is spoiled, x has all of its variance left.
    found = cfi_of_x({"x": x, "z": spoiled(z, count, code)}, np.asarray)
    assert found == pytest.approx(2 * (0.19 * (1 - share) + share), rel=0.1)
    # Where x is, the model reads 0. So it reads B x, for a coin B that is independent of x and z.
    found = cfi_of_x({"x": spoiled(x, count, code), "z": z}, lambda v: v.where(v.abs() < 4.9, 0))
    assert found == pytest.approx(2 * (1 - share) * (1 - 0.81 * (1 - share)), rel=0.1)


@pytest.mark.parametrize("sampler", MIXED[:2])
@pytest.mark.parametrize("unit", ["ns", "us", "ms", "s", "D"])
@pytest.mark.parametrize("start", [pd.Timedelta(0), pd.Timestamp("2024-03-01", tz="UTC")])
def test_times_are_drawn_like_numbers_at_their_own_resolution(pair, sampler, unit, start):
    (x, z), step = pair, pd.Timedelta(1, unit)
    whole = np.rint(50 * x).astype(int)
    right = cfi_of_x({"x": whole, "z": z}, lambda v: v / 50, sampler)

    def read(times):
        assert ((times - start) % step == pd.Timedelta(0)).all()
        return (times - start) / step / 50

    found = cfi_of_x({"x": start + pd.to_timedelta(whole, unit), "z": z}, read, sampler)
    assert found == pytest.approx(right, rel=0.1)


@with_ids
@pytest.mark.parametrize("n_codes", [100, 1500])
@pytest.mark.parametrize("dtype", ["category", "str", "int"])
def test_a_zip_code_gives_its_state(rng, n_codes, dtype):
    zip_code = pd.Series(rng.integers(n_codes, size=N))
    columns = {
        "x": (zip_code % 10).astype("category"),
        "z": zip_code.astype(dtype),
        "w": rng.random(N),
    }
    assert cfi_of_x(columns, lambda v: v.astype(float)) == 0


@with_ids
@pytest.mark.parametrize("n_codes", [30, 300, 1500])
@pytest.mark.parametrize("names", [["zip"], ["zip", "state"], ["state", "zip"]])
def test_drawn_zip_codes_lie_in_their_state(rng, n_codes, names):
    zip_code = rng.integers(n_codes, size=N)
    X = pd.DataFrame({"zip": zip_code, "state": zip_code % 10}, dtype="category").assign(
        w=rng.random(N)
    )
    drawn, real = draws(X, names)
    assert (drawn["zip"].astype(int) % 10 == drawn["state"].astype(int)).all()
    assert (drawn["zip"] != real["zip"]).mean() > 0.6


@pytest.mark.parametrize("dtype", ["category", "int"])
def test_the_effects_of_hundreds_of_levels(rng, dtype):
    level = rng.integers(200, size=N)
    x = 2 * rng.normal(size=200)[level] + rng.normal(size=N)
    # Eight rows per level leave an error of about 1/8 in its mean.
    assert cfi_of_x({"x": x, "z": pd.Series(level, dtype=dtype)}, np.asarray) == pytest.approx(
        2.3, rel=0.1
    )


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("dtype", [float, bool])
def test_dummies_stay_exclusive(rng, drop_first, shuffled, dtype):
    sets = [
        pd.get_dummies(
            rng.choice(8, N, p=[0.3, 0.3, 0.2, 0.1, 0.04, 0.03, 0.02, 0.01]),
            prefix,
            drop_first=drop_first,
            dtype=dtype,
        )
        for prefix in "ab"
    ]
    X, names = pd.concat(sets, axis=1).assign(w=rng.random(N)), list(sets[0])
    X = X[rng.permutation(X.columns)] if shuffled else X
    for some in (names[:1], names[-3:], names):
        drawn, real = draws(X, some)
        assert set(drawn[names].sum(axis=1)) == ({0, 1} if drop_first else {1})
    np.testing.assert_allclose(drawn[names].mean(), real[names].mean(), atol=0.05)


def test_cfi_equals_pfi_for_an_independent_set_of_dummies(rng):
    level = rng.integers(10, size=N)
    X = pd.get_dummies(level, prefix="level", dtype=float)
    groups = {"level": list(X)}
    task = xp.as_task_regr(X.assign(w=rng.random(N)), 100 + rng.normal(size=10)[level])
    model = LinearRegression(fit_intercept=False)
    pfi, cfi = (importances(kind(task, model, groups=groups))["level"] for kind in (xp.PFI, xp.CFI))
    assert cfi == pytest.approx(pfi, rel=0.1)


@pytest.fixture
def parts(rng):
    X = pd.DataFrame(
        {
            "skewed": np.exp(rng.normal(3, 1.5, N)).round(2),
            "mostly 0": (rng.random(N) < 0.2) * rng.integers(500, size=N),
            "count": rng.poisson(1, N),
        }
    )
    return X.assign(total=X.sum(axis=1), w=rng.normal(size=N))


@pytest.mark.parametrize("flaw", ["none", "missing", "code", "single precision"])
def test_a_total_and_its_parts_give_each_other(parts, flaw):
    spoilt = np.arange(N) % 50 == 0
    if flaw in ("missing", "code"):
        parts["skewed"] = parts["skewed"].mask(spoilt, np.nan if flaw == "missing" else 1e9)
    parts = parts.astype("float32") if flaw == "single precision" else parts
    for name in parts.columns[:4]:
        drawn, real = draws(parts, name)
        assert (drawn[name] != real[name]).mean() < (0.03 if flaw in ("missing", "code") else 1e-9)


@pytest.mark.parametrize(
    "names", [["count", "total"], ["total", "skewed"], ["skewed", "mostly 0", "total"]]
)
def test_draws_of_a_group_add_up(parts, names):
    drawn, real = draws(parts, names)
    np.testing.assert_allclose(
        drawn["skewed"] + drawn["mostly 0"] + drawn["count"], drawn["total"], atol=1e-3
    )
    assert (drawn.iloc[:, :4] >= 0).all(axis=None)
    assert (drawn["total"] != real["total"]).mean() > 0.5


def test_a_ratio_is_given_by_its_terms(rng):
    X = pd.DataFrame({"weight": rng.uniform(50, 110, N), "height": rng.uniform(1.5, 2, N)})
    X["x"] = X["weight"] / X["height"] ** 2
    assert cfi_of_x(X, np.asarray) == 0


def test_copies_of_rows_are_no_relation(pair):
    x, z = (np.tile(each[:1000], 2) for each in pair)
    drawn, real = draws(
        pd.DataFrame({"x": x.repeat(2), "z": z.repeat(2)}).assign(w=1.0)[:1500], "x"
    )
    assert (drawn["x"] != real["x"]).mean() > 0.9


def test_a_random_id_gains_nothing_from_being_memorised(rng):
    X = pd.DataFrame({"x": rng.normal(size=1200), "id": [f"row{i}" for i in range(1200)]})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["id"]), remainder="passthrough"
    )
    task = xp.as_task_regr(X, X["x"] + rng.normal(size=1200))
    table = (
        xp.CFI(task, make_pipeline(encode, Ridge()), features="id")
        .compute()
        .importance(ci_method="cpi")
    )
    assert (table["importance"][0], table["p_value"][0]) == (0, 1)


@pytest.mark.parametrize("method", [xp.CFI, xp.ConditionalSAGE])
def test_a_column_that_cannot_be_conditioned_on_is_named(rng, method):
    sex = rng.choice(["Mr", "Ms"], 200)
    X = pd.DataFrame({"sex": sex, "name": [f"{title} {i}" for i, title in enumerate(sex)]})
    with pytest.warns(xp.XplainfiWarning, match="cannot condition on 'name': up to 100%"):
        method(xp.as_task_regr(X, rng.random(200)), "regr.rpart")


@with_ids
@pytest.mark.parametrize("sampler", MIXED)
@pytest.mark.parametrize("rows_per_id", [1, 2])
def test_memory_is_not_quadratic_in_an_id(rng, sampler, rows_per_id):
    def peak(n):
        X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
        X["id"] = [f"row{i // rows_per_id}" for i in range(n)]
        fitted = sampler(xp.as_task_regr(X, np.zeros(n)))
        tracemalloc.start()
        for name in ("x", "id"):
            fitted.sample(name, range(100))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(600)  # Loads the kernels.
    assert peak(6000) < 5 * peak(1500)


def test_arf_leaves_an_empty_text_column_empty(rng):
    X = pd.DataFrame({"x": rng.normal(size=N), "note": pd.Series([None] * N, dtype="string")})
    assert cfi_of_x(X, np.asarray, xp.ConditionalARFSampler) == pytest.approx(2, rel=0.1)
    drawn = xp.ConditionalARFSampler(xp.as_task_regr(X, X["x"].to_numpy())).sample("note")
    assert drawn["note"].isna().all()


def test_conditional_sage_of_a_featureless_learner_is_zero():
    sage = xp.ConditionalSAGE(xp.sim_dgp_correlated(100), "regr.featureless", estimator="exact")
    np.testing.assert_allclose(importances(sage), 0, atol=1e-9)


@pytest.mark.parametrize("cell", ["#DIV/0!", "?", "1,5", " "])
@pytest.mark.parametrize("use", [lambda task: xp.PFI(task, "regr.ranger"), *MIXED])
def test_a_bad_cell_among_numbers_is_shown(rng, cell, use):
    area = (1500 + 300 * rng.normal(size=300)).round(2).astype(object)
    area[7] = cell
    X = pd.read_csv(io.StringIO(pd.DataFrame({"area": area, "w": 1}).to_csv(index=False)))
    with pytest.raises(xp.InputError, match="'area' holds numbers.* row 7.*to_numeric") as error:
        use(xp.as_task_regr(X, rng.random(300)))
    assert repr(cell.strip()) in str(error.value)
    use(xp.as_task_regr(X.assign(area=pd.to_numeric(X["area"], errors="coerce")), rng.random(300)))


@pytest.mark.parametrize(
    "levels",
    [["0", "1", "2", "3+"], [f"{i:05}" for i in range(50)] + ["none"], list(map(str, range(50)))],
)
def test_codes_as_text_are_levels(rng, levels):
    task = xp.as_task_regr(pd.DataFrame({"code": rng.choice(levels, 500)}), rng.random(500))
    assert len(xp.lrn("regr.rpart").train(task).predict(task).response) == 500


@with_ids
@given(st.integers(8, 150), st.integers(0, 999))
def test_draws_of_any_small_table_have_its_types_and_range(n, seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(rng.integers(1, n), size=n)
    X = pd.DataFrame(
        {
            "skewed": np.exp(4 * rng.normal(size=n)),
            "gappy": pd.array(np.where(rng.random(n) < rng.random(), None, level), "Int64"),
            "text": level.astype(str).astype(object) + "x",
            "rare": rng.random(n) < 0.05,
            "time": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**17, size=n)),
        }
    )
    X = X.assign(twice=2 * X["skewed"], other=~X["rare"])
    names = list(rng.choice(X.columns, rng.integers(1, 5), replace=False))
    drawn, real = draws(X, names)
    assert drawn.dtypes.equals(X.dtypes)
    assert drawn.drop(columns=names).equals(real.drop(columns=names))
    assert drawn["text"].isin(X["text"]).all()
    assert drawn["skewed"].between(X["skewed"].min(), X["skewed"].max()).all()


def test_rounding_to_a_coarse_grid_adds_no_variance(rng):
    z = rng.normal(size=N)
    x = np.rint(3 * z + 0.5 * rng.normal(size=N))
    assert cfi_of_x({"x": x, "z": z}, np.asarray) == pytest.approx(2 * (0.25 + 1 / 12), rel=0.07)
