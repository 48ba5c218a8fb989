import pickle

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from tests.support import mixed_frame, reference, reference_task
from xplainfi import (
    CFI,
    ConditionalARFSampler,
    ConditionalCtreeSampler,
    ConditionalGaussianSampler,
    ConditionalKNNSampler,
    ConditionalResidualSampler,
    Draws,
    InputError,
    KnockoffGaussianSampler,
    KnockoffSampler,
    MarginalPermutationSampler,
    MarginalReferenceSampler,
    MarginalSampler,
    as_task_regr,
    check_sampler,
    sim_dgp_correlated,
    tsk,
)
from xplainfi.samplers import knockoff_solvers

MIXED = [
    ConditionalARFSampler,
    ConditionalCtreeSampler,
    ConditionalKNNSampler,
    ConditionalResidualSampler,
]
ALL = [
    *MIXED,
    ConditionalGaussianSampler,
    KnockoffGaussianSampler,
    MarginalPermutationSampler,
    MarginalReferenceSampler,
]


def task_of(**columns):
    return as_task_regr(pd.DataFrame(columns).assign(y=0.0), "y")


@pytest.mark.parametrize("kind", ALL)
def test_every_sampler_conforms(kind):
    check_sampler(kind)
    sampler = kind(reference_task("regr"), random_state=1)
    first = sampler.sample("x1")
    restored = pickle.loads(pickle.dumps(sampler))
    second = sampler.sample("x1")
    assert not first.equals(second)
    pd.testing.assert_frame_equal(restored.sample("x1"), second)


def test_the_conformance_suite_finds_faults():
    class Separately(MarginalSampler):
        def _draw(self, request):
            n = request.n_repeats * len(request.table)
            pool = {
                f: self.training[f].take(request.rng.integers(len(self.rows), size=n))
                for f in request.features
            }
            return Draws.fresh(pool, request.n_repeats, len(request.table))

    with pytest.raises(AssertionError, match="does not draw a group jointly"):
        check_sampler(Separately)


@pytest.mark.parametrize("lapses", ["rows", "repeats", "calls"])
def test_the_conformance_suite_finds_a_sampler_that_conditions_half_of_the_time(lapses):
    class Forgetful(ConditionalGaussianSampler):
        def _draw(self, request):
            shape = request.n_repeats, len(request.table)
            right, wrong = (
                super(Forgetful, self)._draw(each).values()
                for each in (request, evolve(request, given=[]))
            )
            size = {"rows": shape, "repeats": (shape[0], 1), "calls": (1, 1)}[lapses]
            lapse = np.broadcast_to(request.rng.random(size) < 0.5, shape).ravel()
            return Draws.fresh({f: np.where(lapse, wrong[f], right[f]) for f in right}, *shape)

    with pytest.raises(AssertionError, match="ignores its conditioning set"):
        check_sampler(Forgetful)


def test_permutations_are_uniform():
    drawn = MarginalPermutationSampler(task_of(x=[0, 1, 2, 3])).sample("x", samples_per_row=4800)
    counts = np.unique(drawn["x"].to_numpy().reshape(-1, 4), axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize(
    "make",
    [
        MarginalReferenceSampler,
        ConditionalKNNSampler,
        lambda task: ConditionalKNNSampler(task, k=1),
        lambda task: ConditionalCtreeSampler(task, minsplit=2, minbucket=1, mincriterion=0),
    ],
)
def test_a_row_is_never_its_own_donor(make):
    sampler = make(task_of(id=np.arange(60.0), near=np.arange(60) // 2 * 1.0))
    assert (sampler.sample("id", samples_per_row=50)["id"] != np.tile(np.arange(60), 50)).all()


@pytest.mark.parametrize("kind", MIXED)
def test_penguins_with_their_missing_values(kind):
    task = tsk("penguins")
    drawn = kind(task).sample(["body_mass", "sex"], samples_per_row=5)
    assert drawn.dtypes.equals(task.data().dtypes)
    assert drawn["body_mass"].corr(drawn["flipper_length"]) > 0.65
    assert drawn["body_mass"].isna().mean() < 0.03
    by_sex = drawn.groupby("sex")["body_mass"].mean()
    assert by_sex["male"] > by_sex["female"] + 200


@pytest.mark.parametrize("kind", [ConditionalGaussianSampler, KnockoffGaussianSampler])
def test_an_unsupported_column_is_named_with_a_sampler_that_takes_it(kind):
    with pytest.raises(InputError, match="'island', 'sex'.*ConditionalResidualSampler"):
        kind(tsk("penguins"))
    with pytest.raises(InputError, match="missing.*'body_mass'.*ConditionalResidualSampler"):
        kind(tsk("penguins").select(["body_mass", "year"])).sample("year")


def test_the_gaussian_sampler_follows_the_normal_formulas():
    task = reference_task("regr")
    sampler, X = ConditionalGaussianSampler(task), task.data(cols=task.feature_names)
    pd.testing.assert_frame_equal(sampler.sigma, X.cov())
    sigma, drawn, given = X.cov().to_numpy(), [0, 3], [1]
    slopes = sigma[np.ix_(drawn, given)] / sigma[1, 1]
    draws = sampler.sample(["x1", "x4"], [7], "x2", 200_000)[["x1", "x4"]]
    np.testing.assert_allclose(
        draws.mean(),
        sampler.mu.iloc[drawn] + slopes[:, 0] * (X["x2"][7] - X["x2"].mean()),
        atol=0.01,
    )
    np.testing.assert_allclose(
        draws.cov(), sigma[np.ix_(drawn, drawn)] - slopes @ sigma[np.ix_(given, drawn)], atol=0.01
    )
    collinear = as_task_regr(task.data().assign(sum=X["x1"] + X["x2"]), "y")
    np.testing.assert_allclose(
        ConditionalGaussianSampler(collinear).sample("x1")["x1"], X["x1"], atol=1e-9
    )


@given(st.integers(1, 6), st.booleans(), st.integers(0, 99))
def test_knn_draws_exactly_the_neighbours_with_their_ties(k, gower, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(4, size=(25, 2)) * [1.0, 7.0], columns=["a", "b"])
    level = rng.integers(2, size=25)
    if gower:
        distances = np.abs((X - X.iloc[0]) / np.ptp(X, axis=0)).sum(axis=1) + (level != level[0])
    else:
        distances = (((X - X.iloc[0]) / X.std()) ** 2).sum(axis=1)
    task = task_of(id=np.arange(25), **X, level=pd.Categorical(level))
    drawn = ConditionalKNNSampler(task).sample("id", [0], ["a", "b"] + ["level"] * gower, 3000, k=k)
    others = distances[1:]
    assert set(drawn["id"]) == set(others.index[others <= np.sort(others)[k - 1] + 1e-9])
    assert drawn["id"].value_counts().min() > 0.6 * 3000 / drawn["id"].nunique()


@pytest.mark.parametrize("case", reference("knockoffs"), ids=lambda case: case["id"])
def test_knockoff_solvers_equal_r(case):
    variances = np.diag(case["sigma"])
    correlation = case["sigma"] / np.sqrt(np.outer(variances, variances))
    np.testing.assert_allclose(
        knockoff_solvers.equicorrelated(correlation) * variances, case["equi"], rtol=1e-6
    )
    s = knockoff_solvers.semidefinite(correlation) * variances
    np.testing.assert_allclose(s, case["sdp"], atol=1e-3)
    assert s.sum() == pytest.approx(sum(case["sdp"]), abs=1e-5)


def test_the_blockwise_program_is_feasible(monkeypatch):
    monkeypatch.setattr(knockoff_solvers, "_LARGEST_BLOCK", 3)
    case = reference("knockoffs")[1]
    s = knockoff_solvers.semidefinite(np.array(case["sigma"]))
    assert np.linalg.eigvalsh(2 * np.array(case["sigma"]) - np.diag(s))[0] > -1e-9
    assert s.sum() == pytest.approx(sum(case["sdp"]), rel=0.01)


@pytest.mark.parametrize("method", ["sdp", "equi"])
def test_gaussian_knockoffs_have_the_joint_covariance(method):
    task = sim_dgp_correlated(20_000, r=0.8)
    first, second = KnockoffGaussianSampler(task, iters=2, method=method).x_tilde
    assert first["..row_id"].tolist() == list(range(20_000))
    joint = np.cov(task.data().iloc[:, 1:].T, first.iloc[:, :4].T)
    s = [0.4, 0.4, 1, 1] if method == "sdp" else [0.4] * 4
    np.testing.assert_allclose(joint[4:, 4:], joint[:4, :4], atol=0.04)
    np.testing.assert_allclose(joint[:4, 4:], joint[:4, :4] - np.diag(s), atol=0.04)
    assert not first.equals(second)


def test_knockoffs_from_a_function():
    task = task_of(a=[1, 2, 3], b=[0.5, 0.6, 0.7])
    sampler = KnockoffSampler(task, lambda X: X.to_numpy()[::-1] + 0.1)
    drawn = sampler.sample("a", [0, 1], 2)
    assert drawn["a"].tolist() == [3, 2, 3, 2]
    assert drawn.dtypes.equals(task.data().dtypes)
    with pytest.raises(InputError, match="returned shape"):
        KnockoffSampler(task, lambda X: X["a"]).sample("a")


def test_arf_matches_the_figures_of_rs():
    # R: first accuracy 0.61 to 0.64, then 0.46; 493 to 498 leaves, the smallest with 21 to 23 rows;
    # correlation 0.73 to 0.74 where the data has 0.8; sd 1.00 to 1.04. Other growers by the same
    # rules gave 0.60 to 0.62, 488 to 499 leaves and 0.69 to 0.72.
    found = []
    for _ in range(6):
        sampler = ConditionalARFSampler(sim_dgp_correlated(2000, r=0.8))
        drawn, coverage = sampler.sample("x1"), sampler.psi["forest"]["coverage"]
        assert coverage.min() * 2000 >= 20
        found.append(
            [
                *sampler.arf_model.accuracies[:2],
                len(coverage),
                drawn["x1"].corr(drawn["x2"]),
                drawn["x1"].std(),
            ]
        )
    means = np.mean(found, axis=0)
    assert (means > [0.59, 0.44, 485, 0.68, 0.96]).all(), means
    assert (means < [0.65, 0.48, 505, 0.75, 1.05]).all(), means


def test_arf_draws_from_the_mixture_of_its_leaves():
    frame = mixed_frame(400)[["real", "colour", "noise", "y"]]
    frame["real"] += 2 * (frame["colour"] == "red") + frame["noise"]
    sampler = ConditionalARFSampler(as_task_regr(frame, "y"))
    psi = sampler.psi

    def leaves(name):
        _, low, high, mean, sd = psi["cnt"].query("variable == @name").to_numpy()[:, 1:].T
        return stats.truncnorm(
            *(((end - mean) / sd).astype(float) for end in (low, high)),
            mean.astype(float),
            sd.astype(float),
        )

    red = psi["cat"].query("level == 'red'").set_index("leaf")["prob"]
    red = red.reindex(psi["forest"]["leaf"], fill_value=0).to_numpy()
    weights = psi["forest"]["coverage"] * leaves("noise").pdf(0.33)
    new = frame[:1].assign(colour="red", noise=0.33)
    drawn = sampler.sample_newdata("real", new, samples_per_row=40_000)["real"]
    for point in (1.0, 2.0, 3.0):
        assert (drawn < point).mean() == pytest.approx(
            np.average(leaves("real").cdf(point), weights=weights * red), abs=0.01
        )
    levels = sampler.sample_newdata("colour", new, "noise", 40_000)["colour"]
    assert (levels == "red").mean() == pytest.approx(np.average(red, weights=weights), abs=0.01)
    rounded = sampler.sample("noise")["noise"]
    assert rounded.equals(rounded.round(1))
    assert sampler.sample("noise", round=False)["noise"].nunique() == 400


@pytest.mark.parametrize("bounds", ["local", "global"])
def test_arf_with_finite_bounds_stays_in_range(bounds):
    x = np.random.default_rng(0).random((2, 200))
    drawn = ConditionalARFSampler(task_of(a=x[0], b=x[1]), finite_bounds=bounds).sample(
        "a", samples_per_row=20
    )
    assert drawn["a"].between(x[0].min() - 1e-12, x[0].max() + 1e-12).all()


def test_residual_draws_stay_on_the_support_and_keep_its_point_masses():
    rng = np.random.default_rng(0)
    a = rng.normal(size=1500)
    columns = {
        "count": rng.poisson(np.exp(a + 1)),
        "hour": np.clip(12 + 8 * a + rng.normal(0, 3, 1500), 0, 23).round().astype("uint8"),
        "cost": (a + rng.normal(size=1500) > 0) * rng.gamma(2, 1, 1500),
        "gappy": np.where(a + rng.normal(0, 0.3, 1500) > 1, np.nan, rng.normal(size=1500)),
        "day": pd.Timestamp("2020-01-01")
        + pd.to_timedelta(np.rint(300 * a + rng.normal(0, 50, 1500)), "D"),
    }
    task = task_of(a=a, **columns)
    sampler, real = ConditionalResidualSampler(task, "a"), task.data()
    drawn = pd.DataFrame({name: sampler.sample(name)[name] for name in columns})
    for name in columns:
        assert real[name].min() <= drawn[name].min() <= drawn[name].max() <= real[name].max()
    assert (drawn["day"] == drawn["day"].dt.normalize()).all()
    for rows in (a < -0.5, a > 1.2):
        assert (drawn["cost"][rows] == 0).mean() == pytest.approx(
            (real["cost"][rows] == 0).mean(), abs=0.08
        )
        assert drawn["gappy"][rows].isna().mean() == pytest.approx(
            real["gappy"][rows].isna().mean(), abs=0.08
        )


@pytest.mark.parametrize(
    ("mean", "sd", "allowed"),
    [
        (lambda a, b: a**2, lambda b: 0.5, 0.1),
        (lambda a, b: a * b, lambda b: 0.5, 0.1),
        (lambda a, b: np.sin(2 * a) + 0.5 * b, lambda b: 0.4, 0.15),
        (lambda a, b: a, lambda b: 0.1 + 0.6 * np.abs(b), 0.2),
        (lambda a, b: 2.0 * ((a > 0) ^ (b > 1)), lambda b: 0.5, 0.4),
    ],
)
def test_residual_draws_have_the_true_mean_and_spread(mean, sd, allowed):
    rng = np.random.default_rng(0)
    a, b, c, e = rng.normal(size=(4, 3000))
    frame = pd.DataFrame({"x": mean(a, b) + sd(b) * e, "a": a, "b": b, "c": c})
    drawn = ConditionalResidualSampler(task_of(**frame[:2000])).sample_newdata(
        "x", frame[2000:], samples_per_row=20
    )
    standardised = (drawn["x"] - mean(drawn["a"], drawn["b"])) / sd(drawn["b"])
    assert (standardised**2).mean() == pytest.approx(1, abs=allowed)


def test_residual_class_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000))
    chance = 1 / (1 + np.exp(-2 * a * b))
    task = task_of(
        flag=rng.random(3000) < chance,
        a=a,
        b=b,
        many=pd.Categorical(np.digitize(a, np.linspace(-2, 2, 50))),
    )
    drawn = ConditionalResidualSampler(task).sample("flag", None, ["a", "b"], 300)["flag"]
    assert np.abs(drawn.to_numpy().reshape(300, -1).mean(axis=0) - chance).mean() < 0.04
    assert (
        ConditionalResidualSampler(task).sample("many")["many"] == task.data()["many"]
    ).mean() > 0.95


def test_residual_draws_with_the_users_learners():
    a, e = np.random.default_rng(0).normal(size=(2, 600))
    task = task_of(x=np.abs(a) + 0.1 * e, flag=a + 0.3 * e > 0, a=a)
    sampler = ConditionalResidualSampler(
        task, "a", KNeighborsRegressor(), classifier=LogisticRegression()
    )
    assert (sampler.sample("x")["x"] - np.abs(a)).std() < 0.15
    assert (sampler.sample("flag")["flag"] == (a > 0)).mean() > 0.85
    blind = ConditionalResidualSampler(task, "a", "regr.featureless")
    assert (blind.sample("x")["x"] - np.abs(a)).std() > 0.4
    with pytest.raises(InputError, match="`classifier`"):
        ConditionalResidualSampler(task, learner=LogisticRegression())


def test_knockoffs_are_gaussian_by_default():
    task = sim_dgp_correlated(200)
    default, gaussian = (
        CFI(task, "regr.lm", sampler=kind(task), random_state=1).compute().scores()
        for kind in (KnockoffSampler, KnockoffGaussianSampler)
    )
    pd.testing.assert_frame_equal(default, gaussian)
    with pytest.raises(InputError, match="island"):
        KnockoffSampler(tsk("penguins")).sample("year")
