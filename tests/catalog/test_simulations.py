import numpy as np
import pytest

import xplainfi
from xplainfi import mlr_task_generators, tgen


@pytest.mark.parametrize(
    ("name", "arguments", "id", "residuals"),
    [
        ("correlated", {"r": 0.6}, "correlated", {"y - 2*x1 - x3": 0.2, "x2 - 0.6*x1": 0.8}),
        (
            "mediated",
            {},
            "mediated",
            {"y - 1.5*mediator - 0.5*direct": 0.2, "mediator - 0.8*exposure - 0.6*direct": 0.3},
        ),
        (
            "confounded",
            {"hidden": False},
            "confounded_observed",
            {"y - confounder - x1 - independent": 0.5, "proxy - confounder": 0.5},
        ),
        ("confounded", {}, "confounded_hidden", {"x1 - proxy": 0.5**0.5}),
        ("interactions", {}, "interactions", {"y - 2*x1*x2 - x3": 0.5, "noise1": 1}),
        ("independent", {}, "independent", {"y - 2*important1 - important2 - 0.5*important3": 0.2}),
        (
            "ewald",
            {},
            "Ewald",
            {"y - x4 - x5 - x4*x5": 0.1, "x2 - x1": 0.001, "x5 - 0.5": 12**-0.5},
        ),
    ],
)
def test_simulations_follow_their_formulas(name, arguments, id, residuals):
    task = getattr(xplainfi, f"sim_dgp_{name}")(20_000, **arguments)
    assert task.id == f"{id}_20000"
    for formula, sd in residuals.items():
        assert (task.data().eval(formula) ** 2).mean() ** 0.5 == pytest.approx(sd, rel=0.02)


@pytest.mark.parametrize("key", list(mlr_task_generators))
def test_generators_are_seeded_and_balanced(key):
    task = tgen(key).generate(4000, random_state=1)
    assert (task.id, task.hash) == (f"{key}_4000", tgen(key).generate(4000, random_state=1).hash)
    if task.task_type == "classif":
        assert task.class_names == ["A", "B"]
        assert (task.truth() == "A").mean() == pytest.approx(0.5, abs=0.03)


def test_generators_follow_their_formulas():
    d = tgen("friedman1", sd=0).generate(50).data().to_numpy().T
    expected = 10 * np.sin(np.pi * d[1] * d[2]) + 20 * (d[3] - 0.5) ** 2 + 10 * d[4] + 5 * d[5]
    np.testing.assert_allclose(d[0], expected)
    d = tgen("peak", d=3).generate(50).data().to_numpy().T
    np.testing.assert_allclose(d[0], 25 * np.exp(-(d[1:] ** 2).sum(axis=0) / 2))
    d = tgen("xor").generate(50).data()
    assert ((d["x1"] * d["x2"] > 0) == (d["y"] == "B")).all()
    d = tgen("2dnormals", sd=0).generate(50).data()
    np.testing.assert_allclose(d["x1"], np.where(d["y"] == "A", 1, -1))
    d = tgen("spirals").generate(8).data().query("y == 'A'")
    np.testing.assert_allclose(
        d[["x1", "x2"]], [[1 / 3, 0], [0, 0.5], [-2 / 3, 0], [0, -5 / 6]], atol=1e-12
    )
