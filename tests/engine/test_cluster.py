"""Every method on a real cluster of worker processes."""

import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LinearRegression

import xplainfi as xp
from tests.methods.test_real_data import METHODS, clean_frame


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as own,
    ):
        yield own


@pytest.mark.parametrize("name", [name for name in METHODS if "ARF" not in name])
def test_the_numbers_equal_the_serial_run(client, name, capsys):
    task, forest = xp.as_task_regr(clean_frame(), "y"), xp.lrn("regr.ranger", num_trees=3)
    method = METHODS[name](task, forest, None, 3, random_state=1)
    serial = method.compute().scores()
    xp.xplain_opt(progress=True)
    with joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(method.compute().scores(), serial, rtol=0, atol=1e-12)
    assert "%|" in capsys.readouterr().err


class Watched(LinearRegression):
    """Notes each process that unpickles it or predicts with it, and may kill the first worker."""

    def __init__(self, folder=None, driver=None, deadly=False):
        super().__init__()
        self.folder, self.driver, self.deadly = folder, driver, deadly

    def _note(self, event):
        if os.getpid() != self.driver:
            with Path(self.folder, event).open("a") as file:
                file.write(f"{os.getpid()}\n")

    def __setstate__(self, state):
        super().__setstate__(state)
        self._note("received")

    def predict(self, X):
        self._note("predicted")
        if (
            self.deadly
            and len(lines(self.folder, "predicted")) > 3
            and not lines(self.folder, "killed")
        ):
            self._note("killed")
            os._exit(1)
        return super().predict(X)


def lines(folder, event):
    path = Path(folder, event)
    return path.read_text().split() if path.exists() else []


def test_data_and_models_are_sent_once_per_worker(client, tmp_path):
    task = xp.tgen("peak", d=12).generate(3000)
    pfi = xp.PFI(task, Watched(str(tmp_path), os.getpid()), None, 8, n_repeats=2)
    with joblib.parallel_config(backend="dask"):
        pfi.compute(store_models=False)
    assert len(set(lines(tmp_path, "predicted"))) == 2
    # A learner holds its estimator once, and there are two workers.
    assert len(lines(tmp_path, "received")) <= 2


def test_a_worker_that_is_killed_changes_nothing(client, tmp_path):
    task = xp.tgen("peak", d=6).generate(3000)
    harmless = Watched(str(tmp_path), os.getpid())
    expected = xp.LOCO(task, harmless, None, 5, random_state=1).compute().scores()
    loco = xp.LOCO(task, Watched(str(tmp_path), os.getpid(), deadly=True), None, 5, random_state=1)
    with joblib.parallel_config(backend="dask"):
        found = loco.compute().scores()
    assert lines(tmp_path, "killed")
    np.testing.assert_allclose(found["importance"], expected["importance"], rtol=1e-12)
