"""Checkpoints, threads, progress from workers, and the limits on a run's size."""

import io
import os
import re
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import xplainfi as xp
from tests.support import values
from xplainfi.base import parallel, progress, threads
from xplainfi.base.fingerprint import fingerprint

CALLS = {"fit": 0, "predict": 0, "left": np.inf}


class Counting(RegressorMixin, BaseEstimator):
    """Counts its calls, and is interrupted when none is left."""

    def _count(self, kind):
        CALLS[kind], CALLS["left"] = CALLS[kind] + 1, CALLS["left"] - 1
        if CALLS["left"] < 0:
            raise KeyboardInterrupt

    def fit(self, X, y):
        self._count("fit")
        self.model_ = Ridge().fit(X, y)
        return self

    def predict(self, X):
        self._count("predict")
        return self.model_.predict(X)


def counted(call, left=np.inf):
    CALLS.update(fit=0, predict=0, left=left)
    try:
        return call(), CALLS["fit"], CALLS["predict"]
    finally:
        CALLS["left"] = np.inf


TASK = xp.sim_dgp_independent(90, random_state=1)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (xp.PFI, {"batch_size": 100}),
        (xp.CFI, {"batch_size": 100, "n_repeats": 9}),
        (xp.RFI, {"batch_size": 100, "conditioning_set": "important1"}),
        (xp.LOCO, {"n_repeats": 2}),
        (xp.SPVIM, {}),
        (xp.MarginalSAGE, {"n_samples": 9}),
        (xp.MarginalSAGE, {"n_samples": 9, "early_stopping": True, "n_permutations": 10**9}),
        (xp.MarginalSAGE, {"estimator": "kernel", "n_samples": 9}),
        (xp.ConditionalSAGE, {"n_samples": 4, "n_permutations": 4}),
    ],
)
def test_an_interrupted_run_resumes_with_the_same_numbers(kind, settings, tmp_path):
    xp.xplain_opt(verbose=False)

    def run(folder=None):
        return kind(TASK, Counting(), None, 2, random_state=1, **settings).compute(
            checkpoint=folder
        )

    whole, fits, predictions = counted(run)
    with pytest.raises(KeyboardInterrupt):
        counted(lambda: run(tmp_path), left=0.8 * (fits + predictions))
    resumed, *rest = counted(lambda: run(tmp_path))
    assert 0 < sum(rest) < 0.6 * (fits + predictions)
    again, *nothing = counted(lambda: run(tmp_path))
    assert nothing == [0, 0]
    for method in (resumed, again):
        pd.testing.assert_frame_equal(method.scores(), whole.scores(), check_exact=True)
        assert method.resample_result.learners[1].is_trained


def test_only_the_missing_fits_are_made_also_on_halves_and_without_a_seed(tmp_path):
    def run():
        return xp.LOCO(TASK, Counting(), None, 2).compute(checkpoint=tmp_path)

    with pytest.raises(KeyboardInterrupt):
        counted(run, left=34)
    begun = CALLS["fit"]
    method, fits, _ = counted(run)
    assert begun + fits <= 2 * 6 + 1
    table, fits, _ = counted(lambda: method.importance(ci_method="auto"))
    again, none, _ = counted(lambda: run().importance(ci_method="auto"))
    assert (fits, none) == (20 * 2 * 6, 0)
    pd.testing.assert_frame_equal(again, table)


SCRIPT = """
import os, sys
import numpy as np, xplainfi as xp
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xplainfi.engine.journal import Journal

keep = Journal.keep
def dying(journal, key, value):
    keep(journal, key, value)
    if key == 3:
        os.truncate(journal._path, journal._path.stat().st_size - 40)
        os.kill(os.getpid(), 9)
if sys.argv[2] == "die":
    Journal.keep = dying
model = make_pipeline(FunctionTransformer(lambda X: np.tanh(X)), Ridge())
measure = xp.as_measure(lambda y, p: abs(y - p), minimize=True, row_wise=True)
loco = xp.LOCO(xp.tsk("mtcars"), model, measure, 2, random_state=1)
found = loco.compute(checkpoint=sys.argv[1]).importance()
assert found.equals(loco.compute().importance())
"""


def test_a_new_process_resumes_after_a_kill_during_a_write(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(xp.__file__).parents[1])}
    died, resumed = (
        subprocess.run([sys.executable, "-c", SCRIPT, tmp_path, fate], env=environment).returncode
        for fate in ("die", "live")
    )
    assert died != resumed == 0
    assert len(list(tmp_path.glob("0-*.journal"))) == 2


def test_workers_share_a_checkpoint_and_a_garbled_entry_is_done_again(tmp_path):
    def run(n_jobs):
        loco = xp.LOCO(TASK, Counting(), None, 3, random_state=1, n_jobs=n_jobs)
        return values(loco.compute(checkpoint=tmp_path))

    with parallel_config("threading"):
        first = run(2)
    path = next(tmp_path.glob("0-*.journal"))
    path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    second, fits, _ = counted(lambda: run(1))
    assert fits == 1
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"task": xp.sim_dgp_independent(90, random_state=2)}, "data"),
        ({"learner": Ridge(2.0)}, "learner"),
        ({"measure": xp.msr("regr.pinball", alpha=0.4)}, "measure"),
        ({"resampling": 3}, "splits"),
        ({"n_repeats": 3}, "settings"),
        ({"features": ["important1"]}, "settings"),
        ({"sampler": xp.ConditionalKNNSampler(TASK, k=2)}, "settings"),
        ({"random_state": 2}, "splits, seed"),
    ],
)
def test_the_folder_of_another_computation_is_refused_and_left_alone(change, cause, tmp_path):
    given = {"task": TASK, "learner": Ridge(), "measure": "regr.pinball", "n_repeats": 2}
    given |= {"sampler": xp.ConditionalKNNSampler(TASK), "random_state": 1}
    xp.CFI(**given).compute(checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(xp.InputError, match=f"differs in its {cause}"):
        xp.CFI(**given | change).compute(checkpoint=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_other_models_and_other_peoples_files_are_refused(tmp_path):
    def run(slope, folder):
        xp.PFI(TASK, lambda X: slope * X["important1"], None, "all_test").compute(checkpoint=folder)

    run(1, tmp_path / "new" / "deep")
    with pytest.raises(xp.InputError, match="differs in its learner"):
        run(2, tmp_path / "new" / "deep")
    with pytest.raises(xp.InputError, match="holds files, but no checkpoint"):
        run(1, tmp_path)


def test_a_fingerprint_sees_into_functions_and_pipelines():
    def model(power, alpha=1.0):
        return make_pipeline(FunctionTransformer(lambda X: X**power), Ridge(alpha))

    others = [model(3), model(2, 2.0), make_pipeline(FunctionTransformer(lambda X: X * 2), Ridge())]
    assert fingerprint(model(2)) == fingerprint(model(2))
    assert len({fingerprint(each) for each in [model(2), *others]}) == 4


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    monkeypatch.setattr(threads, "_STEPS_PER_THREAD", 1)
    with threadpool_limits(3, "openmp"):
        yield


@pytest.mark.parametrize(
    "learner",
    [
        xp.lrn("regr.ranger", num_trees=300),
        xp.lrn("regr.cif", n_estimators=5),
        SVR(),
        KNeighborsRegressor(),
    ],
)
@pytest.mark.parametrize("kind", [xp.PFI, xp.MarginalSAGE])
def test_threads_do_not_change_a_result(kind, learner, three_threads):
    xp.xplain_opt(fast_paths=True, verbose=False)
    task, settings = (
        xp.sim_dgp_correlated(700, random_state=1),
        {"n_samples": 5} if kind is not xp.PFI else {},
    )
    method, running = kind(task, learner, random_state=1, **settings), threading.active_count()
    several = values(method.compute())
    assert threading.active_count() <= running
    with threadpool_limits(1):
        np.testing.assert_array_equal(values(method.compute()), several)


def test_threads_keep_within_openmps_limit_and_a_workers_share(three_threads, monkeypatch):
    assert (threads.count_threads(), threads.count_threads(1)) == (3, 1)
    with threadpool_limits(2):
        assert threads.count_threads() == 2
    assert threads.in_threads(lambda _: threads.count_threads(), range(4), 2) == [1] * 4
    monkeypatch.setattr(parallel, "cpu_count", lambda: 3)
    with parallel_config("threading"):
        assert list(parallel.run_jobs(threads.count_threads, [(), ()], 2)) == [1, 1]


def test_an_error_in_a_thread_stops_the_items_that_wait():
    begun = []

    def work(item):
        begun.append(item)
        time.sleep(0.01)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.in_threads(work, range(1000), 2)
    assert len(begun) < 500


def test_workers_move_the_bar_before_their_jobs_end(monkeypatch):
    def slow(X):
        time.sleep(0.03)
        return X["important1"]

    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    monkeypatch.setattr(progress, "_SECONDS_PER_LOOK", 0.01)
    xp.xplain_opt(progress=True)
    with parallel_config("threading"):
        xp.PFI(TASK, slow, None, "all_test", n_repeats=4, batch_size=90, n_jobs=2).compute()
    assert set(re.findall(r"(\d+)%", stream.getvalue())) - {"0", "60", "100"}


@pytest.mark.parametrize(
    "call",
    [
        lambda: xp.MarginalSAGE(TASK, "regr.lm", n_permutations=10**9),
        lambda: xp.MarginalSAGE(TASK, "regr.lm", estimator="kernel", n_coalitions=10**9),
        lambda: xp.MarginalSAGE(TASK, "regr.lm", n_permutations=10**9, early_stopping=True).compute(
            early_stopping=False
        ),
        lambda: xp.ConditionalSAGE(TASK, "regr.lm", n_samples=10**9),
        lambda: xp.SPVIM(TASK, "regr.lm", n_permutations=10**9),
        lambda: xp.PFI(TASK, "regr.lm", n_repeats=10**9),
        lambda: xp.PFI(
            TASK, "regr.lm", None, xp.rsmp("subsampling", repeats=1000), n_repeats=10**5
        ).compute(),
        lambda: xp.LOCO(TASK, "regr.lm", n_repeats=10**9),
        lambda: xp.rsmp("bootstrap", repeats=10**9),
        lambda: xp.lrn("regr.ranger", num_trees=10**9),
        lambda: (
            xp.PFI(TASK, "regr.lm").compute().importance(ci_method="cpi", test="fisher", B=10**9)
        ),
    ],
)
def test_a_budget_beyond_its_limit_is_refused(call):
    with pytest.raises(xp.InputError, match="the limit is|must be a whole number from"):
        call()


def test_a_target_of_nearly_all_distinct_values_has_no_classes():
    with pytest.raises(xp.InputError, match="900 distinct values in 1,000 rows"):
        xp.as_task_classif(np.ones((1000, 1)), np.arange(1000) % 900)
    assert xp.as_task_classif(np.ones((2000, 1)), np.arange(2000) % 1000).n_classes == 1000


def peak_megabytes(method):
    tracemalloc.start()
    try:
        method.compute()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_coalitions_of_many_features_take_little_memory():
    X = np.random.default_rng(0).normal(size=(30, 600))
    assert (
        peak_megabytes(xp.MarginalSAGE(xp.as_task_regr(X, X[:, 0]), Ridge(), n_permutations=4)) < 25
    )


def test_many_classes_are_predicted_a_few_repeats_at_a_time(monkeypatch):
    for module in (xp.engine.blocks, xp.engine.replace):
        monkeypatch.setattr(module, "MOST_CELLS", 2**17)
    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 200
    pfi = xp.PFI(
        xp.as_task_classif(X, y), LogisticRegression().fit(X, y), None, "all_test", n_repeats=80
    )
    assert peak_megabytes(pfi) < 25
