import numpy as np
import pytest
from matplotlib import pyplot

from tests.support import reference_frame, reference_task, values
from xplainfi import LOCO, PFI, InputError, as_task_regr, plot_comparison, rsmp


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.filterwarnings("ignore:The Nadeau-Bengio interval misses")
def test_bars_are_sorted_and_intervals_are_drawn():
    pfi = PFI(reference_task("regr"), "regr.lm", None, rsmp("subsampling", repeats=10)).compute()
    own = pyplot.subplots()[1]
    assert pfi.plot(own, ci_method="nadeau_bengio", spread=True) is own
    table = pfi.importance(ci_method="nadeau_bengio").sort_values("importance", ascending=False)
    assert labels(own) == table["feature"].tolist()
    np.testing.assert_allclose([bar.get_width() for bar in own.patches], table["importance"])
    dots, lines = own.collections
    assert len(dots.get_offsets()) == 40
    np.testing.assert_allclose(
        [s[:, 0] for s in lines.get_segments()], table[["conf_lower", "conf_upper"]]
    )


def test_names_stay_text_and_many_features_are_cut():
    names = [r"$\bad{", "price $ in $", "x" * 300, *(f"f{j}" for j in range(50))]
    X = np.random.default_rng(0).normal(size=(200, 53))
    frame = reference_frame("regr")[:200][["y"]].assign(**dict(zip(names, X.T, strict=True)))
    frame["y"] = X[:, :3] @ [3, 2, 1]
    ax = (
        PFI(as_task_regr(frame, "y"), "regr.lm")
        .compute()
        .plot(ci_method="cpi", alternative="greater")
    )
    ax.figure.canvas.draw()
    assert labels(ax)[:2] == names[:2]
    assert len(labels(ax)) == 30
    assert "30 largest of 53" in ax.get_xlabel()


def test_comparison():
    task = reference_task("regr")
    pfi, loco = PFI(task, "regr.lm").compute(), LOCO(task, "regr.lm", "regr.mae").compute()
    with pytest.raises(InputError, match="standardize=True"):
        plot_comparison([pfi, loco])
    ax = plot_comparison({"_first": pfi, "second": loco}, standardize=True)
    order = np.argsort(-values(pfi))
    np.testing.assert_allclose(
        [bar.get_width() for bar in ax.patches[4:]], values(loco, standardize=True)[order]
    )
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_first", "second"]


def test_long_names_that_differ_only_in_the_middle_stay_distinct():
    names = [f"{'word ' * 10}{j}{' word' * 10}" for j in range(4)]
    frame = reference_frame("regr").set_axis(range(5), axis=1)
    task = as_task_regr(frame.iloc[:, 1:].set_axis(names, axis=1), frame[0].to_numpy())
    shown = labels(PFI(task, "regr.lm").compute().plot())
    assert {label.replace("\n", " ") for label in shown} == set(names)
