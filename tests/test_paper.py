"""The examples of the xplainfi paper's section 4, ported line by line.

The paper's numbers come from one data set. Over data sets, large values vary by about 10%.
"""

import numpy as np
import pytest

from tests.support import values
from xplainfi import (
    CFI,
    LOCO,
    PFI,
    WVIM,
    ConditionalARFSampler,
    ConditionalGaussianSampler,
    KnockoffGaussianSampler,
    XplainfiWarning,
    auto_tuner,
    lrn,
    msr,
    resample,
    rsmp,
    sim_dgp_correlated,
    tnr,
    to_tune,
    trm,
    tsk,
)


@pytest.fixture
def task():
    return sim_dgp_correlated(n=5000, r=0.8)


def data_sets(count):
    """For values that vary too much between data sets to be checked on one."""
    return [sim_dgp_correlated(n=5000, r=0.8) for _ in range(count)]


def forest(**values):
    return lrn("regr.ranger", num_trees=100, **values)


def test_penguins():
    learner = lrn("classif.ranger", num_trees=100)
    rr = resample(tsk("penguins"), learner, rsmp("cv", folds=5))
    assert rr.score(msr("classif.ce")).shape == (5, 5)
    assert rr.aggregate(msr("classif.ce")) == pytest.approx(0.0117, abs=0.012)


def test_example_1_model_importance():
    found = []
    for task in data_sets(6):
        lrn_ranger = forest()
        resampling_ho = rsmp("holdout").instantiate(task)
        lrn_ranger.train(task, row_ids=resampling_ho.train_set(0))
        pfi_model = PFI(
            task=task,
            learner=lrn_ranger,
            measure=msr("regr.mse"),
            resampling=resampling_ho,
            n_repeats=10,
        )
        found.append(values(pfi_model.compute()))
    x1, x2, x3, x4 = np.mean(found, axis=0)
    np.testing.assert_allclose([x1, x3], [6.76, 1.83], rtol=0.1)
    assert (x2, x4) == (pytest.approx(0.157, abs=0.08), pytest.approx(0, abs=0.002))


def test_example_1_xgboost(task):
    pfi = PFI(
        task=task,
        learner=lrn("regr.xgboost", eta=0.01, nrounds=1000),
        measure=msr("regr.mae"),
        resampling=rsmp("subsampling", repeats=10),
        n_repeats=15,
    )
    np.testing.assert_allclose(
        values(pfi.compute()), [2.101, 0.0039, 0.931, 0.0002], rtol=0.05, atol=0.003
    )


@pytest.mark.filterwarnings("ignore:The Nadeau-Bengio interval misses")
def test_examples_1_and_3_tuned_forest_with_corrected_intervals(task):
    lrn_tuned = auto_tuner(
        learner=lrn("regr.ranger", num_trees=25, min_node_size=to_tune(1, 50)),
        resampling=rsmp("cv", folds=3),
        measure=msr("regr.mse"),
        tuner=tnr("grid_search", resolution=10),
        terminator=trm("evals", n_evals=10),
    )
    pfi = PFI(
        task=task,
        learner=lrn_tuned,
        measure=msr("regr.mse"),
        resampling=rsmp("cv", folds=3),
        n_repeats=10,
    )
    with pytest.warns(XplainfiWarning, match="at least 10 iterations"):
        table = pfi.compute().importance(ci_method="nadeau_bengio")
    np.testing.assert_allclose(table["importance"], [6.543, 0.121, 1.769, 0], rtol=0.1, atol=0.1)
    # The paper's intervals are 4.30 standard errors wide on each side: t with 2 degrees of freedom.
    np.testing.assert_allclose(
        (table["conf_upper"] - table["importance"]) / table["se"],
        (7.077 - 6.543) / 0.12415,
        rtol=0.002,
    )


def test_example_2(task):
    cfi = CFI(
        task=task,
        learner=forest(),
        measure=msr("regr.mse"),
        resampling=rsmp("subsampling", repeats=5),
        sampler=ConditionalGaussianSampler(task),
        n_repeats=10,
    )
    table = cfi.compute().importance(ci_method="quantile", alternative="two.sided")
    np.testing.assert_allclose(table["importance"], [2.795, 0.0006, 1.815, 0], rtol=0.1, atol=0.003)


def test_example_3_knockoffs(task):
    cfi = CFI(
        task=task,
        learner=forest(),
        measure=msr("regr.mse"),
        sampler=KnockoffGaussianSampler(task),
        resampling=rsmp("holdout"),
        n_repeats=1,
    )
    table = cfi.compute().importance(
        ci_method="cpi", alternative="greater", p_adjust="BH", test="t"
    )
    np.testing.assert_allclose(
        table["importance"], [3.014, 0.0006, 1.761, -0.0005], rtol=0.12, atol=0.007
    )
    np.testing.assert_allclose(table["se"][[0, 2]], [0.102, 0.061], rtol=0.15)
    assert (table["p_value"] < 1e-100).tolist() == [True, False, True, False]
    assert np.isinf(table["conf_upper"]).all()


def assert_near_rs_ranges(found, low, high):
    assert (0.9 * np.array(low) < found).all(), found
    assert (found < 1.1 * np.array(high)).all(), found


def test_example_4():
    groups, found = {"correlated": ["x1", "x2"], "independent": ["x3", "x4"]}, []
    for task in data_sets(6):
        loco = LOCO(
            task=task,
            learner=forest(),
            measure=msr("regr.mse"),
            resampling=rsmp("holdout"),
            like_for_like=False,
        )
        table = loco.compute().importance(ci_method="lei", test="wilcox", p_adjust="bonferroni")
        wvim = WVIM(
            task=task,
            learner=forest(),
            groups=groups,
            direction="leave-out",
            like_for_like=False,
            resampling=rsmp("holdout"),
        )
        found.append([*table["importance"], *values(wvim.compute())])
    low, high = (
        [0.676, 0.0021, 0.480, 0.0035, 4.68, 1.08],
        [0.704, 0.0036, 0.507, 0.0049, 4.83, 1.18],
    )
    assert_near_rs_ranges(np.mean(found, axis=0), low, high)


def test_the_penguins_draw():
    task_penguins, rows = tsk("penguins"), [0, 19, 39]
    drawn = ConditionalARFSampler(task_penguins).sample(
        feature="body_mass", row_ids=rows, samples_per_row=300
    )
    assert drawn["bill_length"][:3].tolist() == [39.1, 46.0, 39.8]
    masses = drawn["body_mass"].to_numpy(dtype=int).reshape(300, 3)
    assert (masses.min(axis=0) < [3774, 4467, 3175]).all()
    assert (masses.max(axis=0) > [3774, 4467, 3175]).all()
