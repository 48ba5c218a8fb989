import io
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from xplainfi import PFI, InputError, lrn, set_seed, sim_dgp_correlated, xplain_opt
from xplainfi.base import progress, threads
from xplainfi.base.columns import Codec, column_type, column_values


def test_set_seed_reproduces_a_script_and_leaves_numpy_alone():
    def script():
        set_seed(3)
        return PFI(sim_dgp_correlated(100), lrn("regr.ranger", num_trees=5)).compute().scores()

    before = np.random.get_state()[1].copy()  # noqa: NPY002
    pd.testing.assert_frame_equal(script(), script())
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_a_set_option_beats_the_environment_which_beats_the_default(monkeypatch):
    assert xplain_opt("verbose") is True
    monkeypatch.setenv("XPLAIN_VERBOSE", "FALSE")
    assert xplain_opt("verbose") is False
    assert xplain_opt(verbose=True) == {"verbose": False}
    assert xplain_opt()["verbose"] is True
    with pytest.raises(InputError, match="Did you mean 'fast_paths'"):
        xplain_opt(fast_path=True)
    with pytest.raises(InputError, match="True or False or one of 'auto'"):
        xplain_opt(fast_paths="yes")


def test_parameters_are_checked_wherever_they_are_set():
    param_set = lrn("regr.ranger", num_trees=1e2, mtry=np.int64(2)).param_set
    assert dict(param_set.values) == {"num_trees": 100, "mtry": 2}
    for bad in (0, 2.5, "3", True):
        with pytest.raises(InputError, match="`mtry` must be a whole number >= 1"):
            param_set.values["mtry"] = bad
    with pytest.raises(InputError):
        param_set.set_values(num_trees=7, mtry=0)
    assert param_set["num_trees"] == 100
    assert param_set.set_values(num_trees=None)["num_trees"] == 500


@pytest.mark.parametrize(("terminal", "shown"), [(True, True), (False, False)])
def test_the_progress_bar_appears_by_itself_only_where_someone_watches(
    monkeypatch, terminal, shown
):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    PFI(sim_dgp_correlated(50), "regr.lm").compute()
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_BAR", 0)
    PFI(sim_dgp_correlated(50), "regr.lm").compute()
    assert ("PFI:" in stream.getvalue()) == shown


DAYS = pd.to_datetime(["2020-01-01", None, "2021-06-30"])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.Series([1.5, np.nan, 2], dtype="float32"), "numeric"),
        (pd.Series([1.5, None, 2], dtype="float64[pyarrow]"), "numeric"),
        (pd.Series([1, None, 3], dtype="Int16"), "integer"),
        (pd.Series([1, None, 3], dtype="int64[pyarrow]"), "integer"),
        (pd.Series([1, 2, 255], dtype="uint8"), "integer"),
        (pd.Series([True, False, True]), "logical"),
        (pd.Series([True, None, False], dtype="boolean"), "logical"),
        (pd.Series(["b", None, "a"]), "character"),
        (pd.Series(["b", np.nan, "a"], dtype=object), "character"),
        (pd.Series(pd.Categorical(["b", None, "a"], ["z", "b", "a"])), "factor"),
        (pd.Series(pd.Categorical([2, 1, 2], [2, 1], ordered=True)), "ordered"),
        (pd.Series(DAYS), "date"),
        (pd.Series(DAYS.tz_localize("Europe/Berlin")), "date"),
        (pd.Series(DAYS - DAYS[0]), "date"),
    ],
)
def test_a_codec_gives_back_the_column_it_encoded(values, kind):
    column = column_values(values)
    codec = Codec.learn("x", column)
    assert column_type(column) == kind
    decoded = codec.decode(codec.encode(column))
    pd.testing.assert_series_equal(pd.Series(decoded, dtype=decoded.dtype), values)


def test_one_thread_limits_the_pools_and_restores_them_but_only_in_the_main_thread():
    def limits():
        return [pool["num_threads"] for pool in threads._pools().info()]

    def inside():
        with threads.one_thread():
            return limits()

    with threadpool_limits(2):
        before = limits()
        assert set(inside()) == {1}
        assert limits() == before
        with ThreadPoolExecutor() as pool:
            assert pool.submit(inside).result() == pool.submit(limits).result()
