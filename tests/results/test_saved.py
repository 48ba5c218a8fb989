import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor

import xplainfi as xp
from tests.support import REFERENCE, binary_data, regression_data

METHODS = ["PFI", "CFI", "RFI", "LOCO", "WVIM", "MarginalSAGE", "ConditionalSAGE", "SPVIM"]
pytestmark = pytest.mark.filterwarnings("ignore::xplainfi.XplainfiWarning")


def all_tables(source, ci_methods):
    """Return every table that a method or result gives; None stands for a refusal."""
    found = {}
    for measure in source.measures:
        for relation in ("difference", "ratio"):
            for ci_method in ci_methods:
                try:
                    table = source.importance(relation, ci_method=ci_method, measure=measure.id)
                except xp.InputError:
                    table = None
                found[measure.id, relation, ci_method] = table
        found[measure.id] = source.scores(measure=measure.id)
    return found


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, table in expected.items():
        assert (found[key] is None) == (table is None), key
        if table is not None:
            pd.testing.assert_frame_equal(found[key], table, check_exact=True, obj=str(key))


def computed(name, task, *arguments):
    settings = {"conditioning_set": task.feature_names[-1]} if name == "RFI" else {}
    return getattr(xp, name)(task, *arguments, random_state=1, **settings).compute()


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("resampling", ["holdout", 3])
def test_saved_result_gives_every_table(name, resampling, tmp_path):
    task = xp.as_task_classif(*binary_data(120))
    measures = ["classif.logloss", "classif.auc"]
    method = computed(name, task, "classif.log_reg", measures, resampling)
    method.save(tmp_path / "a")
    saved = xp.load(tmp_path / "a")
    assert_same(all_tables(saved, method.ci_methods), all_tables(method, method.ci_methods))
    assert repr(saved) == repr(method.result)
    assert saved.plot().get_xlabel() == method.plot().get_xlabel()
    pd.testing.assert_frame_equal(xp.compare(saved, method), xp.compare(method, method))


def test_fresh_process_without_the_models_library(tmp_path):
    task, expected = xp.as_task_regr(*regression_data(90)), {}
    for name in METHODS:
        method = computed(name, task, LGBMRegressor(n_estimators=3, verbose=-1))
        method.save(tmp_path / name)
        expected[name] = method.importance(ci_method="auto")
    script = f"""
import pickle, sys
sys.modules["lightgbm"] = None
import xplainfi
tables = {{name: xplainfi.load(name).importance(ci_method="auto") for name in {METHODS}}}
sys.stdout.buffer.write(pickle.dumps(tables))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert_same(pickle.loads(done.stdout), expected)


def test_sage_keeps_its_convergence(tmp_path):
    sage = computed("MarginalSAGE", xp.as_task_regr(*regression_data(90)), "regr.lm")
    sage.save(tmp_path / "a")
    saved = xp.load(tmp_path / "a")
    pd.testing.assert_frame_equal(saved.convergence_history, sage.convergence_history)
    pd.testing.assert_frame_equal(saved.budget, sage.budget, check_dtype=False)
    assert len(saved.plot_convergence().lines) == len(sage.plot_convergence().lines)


def test_times_row_groups_and_labels_that_are_no_text(tmp_path):
    frame = xp.tsk("lung").data()[["time", "status", "age", "sex"]].rename(columns={"age": 7})
    task = xp.as_task_surv(frame.assign(centre=frame.index % 12), "time", "status")
    task.set_col_roles("centre", roles="group")
    method = computed("PFI", task, "surv.coxph", xp.at_times([200, 400]))
    method.save(tmp_path / "a")
    table = xp.load(tmp_path / "a").importance(ci_method="auto")
    pd.testing.assert_frame_equal(table, method.importance(ci_method="auto"))


def test_without_halves_it_names_the_remedy(tmp_path):
    method = computed("PFI", xp.as_task_regr(*regression_data(90)), "regr.lm", None, 3)
    method.save(tmp_path / "a", halves=False)
    saved = xp.load(tmp_path / "a")
    assert "intervals" not in saved.plot().get_xlabel()
    with pytest.raises(xp.InputError, match="halves=True"):
        saved.importance(ci_method="auto")


@pytest.mark.parametrize("name", ["PFI", "CFI", "LOCO", "MarginalSAGE", "SPVIM"])
def test_file_has_no_values_or_ids(name, tmp_path):
    X, y = regression_data(90)
    X = X.assign(town=np.where(X["c"] > 0, "secret north", "secret south"))
    X["patient"] = [f"secret {i // 2}" for i in range(90)]
    task = xp.as_task_regr(X.assign(y=y).set_axis(10**6 + np.arange(90)), "y")
    computed(name, task.set_col_roles("patient", roles="group"), "regr.lm").save(tmp_path / "a")
    private = np.concatenate([X[["a", "b", "c"]].to_numpy().ravel(), y, 10**6 + np.arange(90)])
    with zipfile.ZipFile(tmp_path / "a") as archive:
        assert b"secret" not in b"".join(map(archive.read, archive.namelist()))
    with np.load(tmp_path / "a", allow_pickle=False) as arrays:
        assert not any(np.isin(arrays[k], private).any() for k in arrays if k != "result.json")


@given(st.data())
def test_damage_is_found_or_harmless(tmp_path_factory, data):
    whole, path = (REFERENCE / "format_1_cfi.xplainfi"), tmp_path_factory.mktemp("damaged") / "a"
    content = bytearray(whole.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:at])
    with pytest.raises(xp.InputError, match="damaged"):
        xp.load(path)
    content[at] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        saved = xp.load(path)
    except xp.InputError:
        return
    assert_same(all_tables(saved, ["auto"]), all_tables(xp.load(whole), ["auto"]))


def test_newer_format_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr(
            "result.json", json.dumps({"format": "xplainfi result", "format_version": 2})
        )
    with pytest.raises(xp.InputError, match="Upgrade"):
        xp.load(tmp_path / "a")


def test_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    method = computed("PFI", xp.tsk("mtcars"), "regr.lm")
    method.save(tmp_path / "a")
    before = (tmp_path / "a").read_bytes()

    def full_disk(*arguments, **settings):
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match="No space"):
        method.save(tmp_path / "a")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]
    with pytest.raises(xp.InputError, match="folder that exists"):
        method.save(tmp_path / "no" / "a")


@pytest.mark.parametrize("name", ["cfi", "loco", "sage"])
def test_format_1_opens_with_the_tables_that_it_gave(name):
    """Users have such files, so these are never written again."""
    saved = xp.load(REFERENCE / f"format_1_{name}.xplainfi")
    expected = pd.read_csv(REFERENCE / "format_1_tables.csv").query("file == @name")
    assert len(expected)
    for (measure, ci_method), rows in expected.groupby(["measure", "ci_method"]):
        table = saved.importance(ci_method=ci_method, measure=measure)
        assert table["feature"].tolist() == rows["feature"].tolist()
        columns = ["importance", "se", "p_value", "conf_lower", "conf_upper"]
        np.testing.assert_allclose(table[columns], rows[columns], rtol=1e-6, atol=1e-12)
    assert saved.plot().patches
