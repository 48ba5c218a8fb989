"""The task generators of mlr3 and mlbench."""

from functools import partial
from math import gamma, pi

import numpy as np
import pandas as pd
from numpy.random import Generator

from xplainfi.base.params import integer, real
from xplainfi.base.types import Array
from xplainfi.core.registry import mlr_task_generators
from xplainfi.core.task_generator import TaskGenerator


def _frame(y: Array, x: Array) -> pd.DataFrame:
    return pd.DataFrame({"y": y} | {f"x{j + 1}": column for j, column in enumerate(x.T)})


def _classes(codes: Array, n_classes: int, x: Array) -> pd.DataFrame:
    names = [chr(ord("A") + k) if n_classes <= 26 else f"C{k + 1}" for k in range(n_classes)]
    return _frame(pd.Categorical.from_codes(codes.astype(int), names), x)


def _circle_points(angle: Array) -> Array:
    return np.column_stack([np.cos(angle), np.sin(angle)])


def _friedman1(n: int, rng: Generator, sd: float) -> pd.DataFrame:
    """Friedman's first regression problem."""
    x = rng.uniform(size=(n, 10))
    a, b, c, d, e = x.T[:5]
    y = 10 * np.sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(0, sd, n)
    names = [f"{kind}{j}" for kind in ("important", "unimportant") for j in range(1, 6)]
    return _frame(y, x).set_axis(["y", *names], axis=1)


def _peak(n: int, rng: Generator, d: int) -> pd.DataFrame:
    """A bell around the origin."""
    radius, z = rng.uniform(0, 3, n), rng.normal(size=(n, d))
    return _frame(25 * np.exp(-(radius**2) / 2), z * (radius / np.linalg.norm(z, axis=1))[:, None])


def _normals(n: int, rng: Generator, cl: int, r: float | None, sd: float) -> pd.DataFrame:
    """Normal clusters on a circle."""
    codes = rng.integers(cl, size=n)
    centres = (np.sqrt(cl) if r is None else r) * _circle_points(pi / 4 + 2 * pi * codes / cl)
    return _classes(codes, cl, rng.normal(centres, sd))


def _circle(n: int, rng: Generator, d: int) -> pd.DataFrame:
    """A ball in a cube."""
    x = rng.uniform(-1, 1, (n, d))
    radius = (2 ** (d - 1) * gamma(1 + d / 2) / pi ** (d / 2)) ** (1 / d)
    return _classes(np.linalg.norm(x, axis=1) > radius, 2, x)


def _xor(n: int, rng: Generator, d: int) -> pd.DataFrame:
    """Opposite orthants share a class."""
    x = rng.uniform(-1, 1, (n, d))
    return _classes((x[:, 1:] * x[:, :1] > 0) @ 2 ** np.arange(d - 1), 2 ** (d - 1), x)


def _spirals(n: int, rng: Generator, cycles: float, sd: float) -> pd.DataFrame:
    """Two interleaved spirals."""
    codes, turns = rng.permutation(n) % 2, np.empty(n)
    for k in (0, 1):
        turns[codes == k] = np.linspace(0, cycles, (codes == k).sum(), endpoint=False)
    radius = (1 - 2 * codes) * (2 * turns + 1) / 3 + rng.normal(0, sd, n)
    return _classes(codes, 2, radius[:, None] * _circle_points(2 * pi * turns))


def _moons(n: int, rng: Generator, sigma: float) -> pd.DataFrame:
    """Two interleaved half moons."""
    codes = rng.permutation(n) % 2
    arcs = [5, 10] * _circle_points(pi * (codes + rng.uniform(size=n)))
    return _classes(codes, 2, rng.normal(arcs + 5 * (codes[:, None] - 0.5), sigma))


def _add(key: str, *declaration: object) -> None:
    mlr_task_generators.add(key, partial(TaskGenerator, key, *declaration))  # type: ignore[arg-type]


_add("friedman1", "regr", _friedman1, {"sd": real(1.0)})
_add("peak", "regr", _peak, {"d": integer(20)})
_add("2dnormals", "classif", _normals, {"cl": integer(2, 2), "r": real(None), "sd": real(1.0)})
_add("circle", "classif", _circle, {"d": integer(2, 2, 300)})
_add("xor", "classif", _xor, {"d": integer(2, 2, 16)})
_add("spirals", "classif", _spirals, {"cycles": real(1.0), "sd": real(0.0)})
_add("moons", "classif", _moons, {"sigma": real(1.0)})
