import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support import mixed_frame, numbers, reference, reference_frame
from xplainfi import CTree, InputError, as_task_regr, lrn


@pytest.mark.parametrize("case", reference("ctree"), ids=lambda case: case["id"])
def test_equals_partykit(case):
    frame = reference_frame(case["data"])
    tree = CTree().fit(frame[case["inputs"]], frame[case["response"]])
    assert tree.apply(frame).tolist() == case["terminal_node"]
    for node, expected in zip(tree.nodes_, case["nodes"], strict=True):
        assert node.n == expected["n"]
        assert (node.statistics is None) == (not expected.get("tests"))
        if tests := expected.get("tests"):
            at = [case["inputs"].index(name) for name in np.ravel(tests["variable"])]
            np.testing.assert_allclose(node.statistics[at], numbers(tests["statistic"]), rtol=1e-8)
            np.testing.assert_allclose(node.p_values[at], numbers(tests["p_adjusted"]), rtol=1e-6)
        if split := expected.get("split"):
            assert case["inputs"][node.input] == split["variable"]
            assert (node.left, node.right) == (expected["left"], expected["right"])
            if "threshold" in split:
                assert node.left_values[-1] == split["threshold"]
            else:
                levels = tree.inputs_[split["variable"]].levels[node.left_values.astype(int)]
                assert list(levels) == list(np.ravel(split["left_levels"]))


def test_each_test_uses_the_rows_in_which_its_input_is_observed():
    frame = mixed_frame(missing=True)
    root = CTree().fit(frame[["real", "colour"]], frame["y"]).nodes_[0]
    real, colour = frame.dropna(subset="real"), frame.dropna(subset="colour")
    between = colour.groupby("colour")["y"].transform("mean").var() / colour["y"].var()
    expected = [(len(real) - 1) * real["real"].corr(real["y"]) ** 2, (len(colour) - 1) * between]
    np.testing.assert_allclose(root.statistics, expected)
    np.testing.assert_allclose(
        root.p_values, -np.expm1(2 * np.log1p(-stats.chi2.sf(expected, [1, 3])))
    )


def test_the_unknown_goes_to_a_random_child_in_proportion():
    frame = pd.DataFrame({"level": ["a"] * 60 + ["b"] * 20, "y": [0.0] * 60 + [1.0] * 20})
    tree = CTree().fit(frame[["level"]], frame["y"])
    for unknown in ("new", None):
        leaves = tree.apply(pd.DataFrame({"level": [unknown] * 4000}))
        assert (leaves == 1).mean() == pytest.approx(0.75, abs=0.025)
    learner = lrn("regr.ctree").train(as_task_regr(frame, "y"))
    assert learner.predict_newdata(
        pd.DataFrame({"level": ["new", None, "b"]})
    ).response.tolist() == [0, 0, 1]
    assert "[2] level in {b}: n = 20, y = 1" in str(learner.model[-1])


def test_weights_count_like_copies_and_an_order_is_respected():
    frame, times = mixed_frame(), np.arange(300) % 3
    frame["colour"] = frame["colour"].cat.as_ordered()
    X, copies = frame.drop(columns="y"), frame.loc[frame.index.repeat(times)]
    weighted = CTree().fit(X, frame["y"], times)
    assert str(weighted) == str(CTree().fit(copies[X.columns], copies["y"]))
    assert "colour <= " in str(weighted)
    assert max(node.depth for node in CTree(maxdepth=2).fit(X, frame["y"]).nodes_) == 2


def test_many_levels_are_split_along_their_means():
    rng = np.random.default_rng(0)
    level = rng.integers(60, size=2000)
    tree = CTree(maxdepth=1).fit(
        pd.DataFrame({"x": pd.Categorical(level)}), level % 2 + rng.normal(0, 0.1, 2000)
    )
    assert len({code % 2 for code in tree.nodes_[0].left_values}) == 1
    with pytest.raises(InputError, match="`Y` has missing"):
        CTree().fit(level[:, None], np.where(level, 1, np.nan))
