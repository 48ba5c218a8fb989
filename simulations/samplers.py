"""How well each sampler reproduces a feature's distribution given the others.

`ratio` is the estimated CFI of the feature x in a linear model over its CFI under the true
conditional distribution; 1 is right. `level` is the false-positive rate of the one-sided `cpi` t
test when the target depends on x's conditional mean but not on x, so that the model leans on x.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, softmax

import xplainfi as xp
from simulations.runner import Study, grid, sized

SAMPLERS = {
    "Residual": xp.ConditionalResidualSampler,
    "Gaussian": xp.ConditionalGaussianSampler,
    "ARF": xp.ConditionalARFSampler,
    "Ctree": xp.ConditionalCtreeSampler,
    "KNN": xp.ConditionalKNNSampler,
    "Knockoff": xp.KnockoffGaussianSampler,
}


def _level(a: np.ndarray, b: np.ndarray, rng: Generator) -> np.ndarray:
    cumulative = softmax([1.5 * a, 1.5 * b, 1 - a**2], axis=0).cumsum(axis=0)
    return (rng.random(len(a)) > cumulative[:2]).sum(axis=0)


def _normal(mean: Callable[..., Any], sd: float) -> Callable[..., np.ndarray]:
    return lambda a, b, rng: rng.normal(mean(a, b), sd)


def _chain(r: float, p: int) -> tuple[int, float, Callable[..., np.ndarray]]:
    return p, r, _normal(lambda a, b: r * a, (1 - r**2) ** 0.5)


#: The number of features, the correlation of neighbours among the others, and x given a and b.
DESIGNS = {
    "Gaussian, 0.9^distance, p=4": _chain(0.9, 4),
    "Gaussian, 0.8^distance, p=10": _chain(0.8, 10),
    "Gaussian, 0.8^distance, p=30": _chain(0.8, 30),
    "a² + 0.5e, p=5": (5, 0, _normal(lambda a, b: a**2, 0.5)),
    "sin 2a + 0.5b + 0.4e, p=10": (10, 0, _normal(lambda a, b: np.sin(2 * a) + 0.5 * b, 0.4)),
    "ab + 0.5e, p=10": (10, 0, _normal(lambda a, b: a * b, 0.5)),
    "a + (0.1 + 0.6 abs(b))e, p=5": (5, 0, lambda a, b, rng: rng.normal(a, 0.1 + 0.6 * abs(b))),
    "2 [a > 0] sin 2b + 0.5e, p=5": (5, 0, _normal(lambda a, b: 2 * (a > 0) * np.sin(2 * b), 0.5)),
    "three levels, p=5": (5, 0, _level),
    "Poisson count, p=5": (5, 0, lambda a, b, rng: rng.poisson(np.exp(1 + 0.6 * a - 0.3 * b))),
    "zero-inflated, p=5": (
        5,
        0,
        lambda a, b, rng: (rng.random(len(a)) < expit(2 * a)) * rng.gamma(4, np.exp(b / 2) / 4),
    ),
    "two peaks, p=5": (
        5,
        0,
        lambda a, b, rng: rng.normal(a + 2 * (rng.random(len(a)) < expit(b)), 0.3),
    ),
}


def simulate(design: str, n: int, rng: Generator) -> tuple[pd.DataFrame, Callable[[], np.ndarray]]:
    """Return the features, and a function that draws x anew from its true distribution."""
    p, r, draw = DESIGNS[design]
    others = rng.normal(size=(p - 1, n))
    for j in range(1, p - 1):
        others[j] = r * others[j - 1] + (1 - r**2) ** 0.5 * others[j]
    redraw = partial(draw, others[0], others[1], rng)
    return pd.DataFrame(others.T).add_prefix("z").assign(x=redraw()), redraw


def fit(
    design: str, frame: pd.DataFrame, y: np.ndarray, n_train: int, seed: int
) -> dict[str, xp.CFI]:
    """Return the CFI of x under each sampler that takes the design."""
    levelled = "levels" in design
    task = xp.as_task_regr(frame.astype({"x": "category"}) if levelled else frame, y)
    model = xp.lrn("regr.lm").train(task, range(n_train))
    return {
        name: xp.CFI(task, model, features="x", sampler=sampler(task), random_state=seed).compute()
        for name, sampler in SAMPLERS.items()
        if not levelled or "factor" in sampler.feature_types
    }


def ratio(design: str, rows: int, seed: int) -> dict[str, float]:
    """Return the estimated over the true CFI, on 2,000 test rows."""
    rng = np.random.default_rng(seed)
    frame, redraw = simulate(design, rows + sized(2000, 100), rng)
    y = (frame["x"] + frame["z0"]).to_numpy() + rng.normal(0, 0.2, len(frame))
    methods = fit(design, frame, y, rows, seed)
    model = methods["Residual"].learner

    def error(x: np.ndarray) -> float:
        return model.predict_newdata(frame.assign(x=x, y=y)[rows:]).score()

    truth = np.mean([error(redraw()) for _ in range(50)]) - error(frame["x"])
    return {name: cfi.importance()["importance"][0] / truth for name, cfi in methods.items()}


def level(design: str, seed: int) -> dict[str, float]:
    """Return which samplers reject a true null, with 1,000 training and 500 test rows."""
    rng = np.random.default_rng(seed)
    frame, redraw = simulate(design, sized(1500, 200), rng)
    y = np.mean([redraw() for _ in range(100)], axis=0) + rng.normal(size=len(frame))
    return {
        name: 100.0 * (cfi.importance(ci_method="cpi", alternative="greater")["p_value"][0] < 0.05)
        for name, cfi in fit(design, frame, y, sized(1000, 100), seed).items()
    }


def main() -> None:
    """Run the study."""
    study = Study("samplers", __doc__, ["ratio", "level"])
    if "ratio" in study.parts:
        count = 10 if study.full else 2
        rows = study.run(
            ratio, grid(rows=sized([2000, 300], [100]), design=DESIGNS, seed=range(count))
        )
        table = (
            rows.groupby(["rows", "design"], sort=False)[list(SAMPLERS)]
            .mean()
            .map("{:.2f}".format, na_action="ignore")
        )
        settings = f"Estimated over true CFI by the number of training rows; mean of {count} seeds."
        study.report("samplers-ratio", table.reset_index(), settings)
    if "level" in study.parts:
        count = 100 if study.full else 10
        rows = study.run(level, grid(design=DESIGNS, seed=range(count)))
        table = rows.groupby("design", sort=False)[list(SAMPLERS)].mean()
        settings = (
            f"Percent of {count} data sets with a false positive at the 5% level; the Monte Carlo "
            f"error at 5% is {100 * (0.05 * 0.95 / count) ** 0.5:.1f}."
        )
        study.report("samplers-level", table.reset_index(), settings)


if __name__ == "__main__":
    main()
