"""Simulation settings in which the importance of each feature is known."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from xplainfi.base.checks import check_count
from xplainfi.base.params import real
from xplainfi.base.seeds import draw_seed, stream
from xplainfi.base.types import Array, RandomState
from xplainfi.core.task_types.regression import TaskRegr


def _normals(n: int, count: int, random_state: RandomState) -> Array:
    return stream(draw_seed(random_state), "simulation").normal(size=(count, check_count("n", n)))


def _task(name: str, y: Array, **features: Array) -> TaskRegr:
    return TaskRegr(f"{name}_{len(y)}", pd.DataFrame({"y": y, **features}), "y")


def sim_dgp_correlated(
    n: int = 500, r: float = 0.9, *, random_state: RandomState = None
) -> TaskRegr:
    """Simulate a cause, x1, and a feature that is merely correlated with it, x2.

    All features are standard normal, and ``y = 2 x1 + x3 + N(0, 0.2²)``.

    Parameters
    ----------
    n : int
        The number of rows.
    r : float
        The correlation of x1 and x2.
    random_state : int, optional
        Fixes the data.

    Examples
    --------
    >>> from xplainfi import sim_dgp_correlated
    >>> sim_dgp_correlated(100).feature_names
    ['x1', 'x2', 'x3', 'x4']
    """
    r = real(None, -1, 1).check("r", r)
    x1, rest, x3, x4, e = _normals(n, 5, random_state)
    x2 = r * x1 + np.sqrt(1 - r**2) * rest
    return _task("correlated", 2 * x1 + x3 + 0.2 * e, x1=x1, x2=x2, x3=x3, x4=x4)


def sim_dgp_mediated(n: int = 500, *, random_state: RandomState = None) -> TaskRegr:
    """Simulate an exposure that acts on the target only through a mediator.

    ``mediator = 0.8 exposure + 0.6 direct + N(0, 0.3²)``, the other features are standard normal,
    and ``y = 1.5 mediator + 0.5 direct + N(0, 0.2²)``.

    Parameters
    ----------
    n : int
        The number of rows.
    random_state : int, optional
        Fixes the data.

    Examples
    --------
    >>> from xplainfi import sim_dgp_mediated
    >>> sim_dgp_mediated(100).feature_names
    ['direct', 'exposure', 'mediator', 'noise']
    """
    exposure, direct, noise, e1, e2 = _normals(n, 5, random_state)
    mediator = 0.8 * exposure + 0.6 * direct + 0.3 * e1
    y = 1.5 * mediator + 0.5 * direct + 0.2 * e2
    return _task("mediated", y, direct=direct, exposure=exposure, mediator=mediator, noise=noise)


def sim_dgp_confounded(
    n: int = 500, hidden: bool = True, *, random_state: RandomState = None
) -> TaskRegr:
    """Simulate a confounder that drives a feature, a proxy and the target.

    `confounder` and `independent` are standard normal, `x1` and `proxy` are each
    ``confounder + N(0, 0.5²)``, and ``y = confounder + x1 + independent + N(0, 0.5²)``.

    Parameters
    ----------
    n : int
        The number of rows.
    hidden : bool
        Leave the confounder out of the features.
    random_state : int, optional
        Fixes the data.

    Examples
    --------
    >>> from xplainfi import sim_dgp_confounded
    >>> sim_dgp_confounded(100).feature_names
    ['independent', 'proxy', 'x1']
    """
    confounder, independent, e1, e2, e3 = _normals(n, 5, random_state)
    x1, proxy = confounder + 0.5 * e1, confounder + 0.5 * e2
    y = confounder + x1 + independent + 0.5 * e3
    observed = {} if hidden else {"confounder": confounder}
    name = "confounded_hidden" if hidden else "confounded_observed"
    return _task(name, y, **observed, independent=independent, proxy=proxy, x1=x1)


def sim_dgp_interactions(n: int = 500, *, random_state: RandomState = None) -> TaskRegr:
    """Simulate two features that matter only together.

    All features are standard normal, and ``y = 2 x1 x2 + x3 + N(0, 0.5²)``.

    Parameters
    ----------
    n : int
        The number of rows.
    random_state : int, optional
        Fixes the data.

    Examples
    --------
    >>> from xplainfi import sim_dgp_interactions
    >>> sim_dgp_interactions(100).feature_names
    ['noise1', 'noise2', 'x1', 'x2', 'x3']
    """
    x1, x2, x3, noise1, noise2, e = _normals(n, 6, random_state)
    y = 2 * x1 * x2 + x3 + 0.5 * e
    return _task("interactions", y, noise1=noise1, noise2=noise2, x1=x1, x2=x2, x3=x3)


def sim_dgp_independent(n: int = 500, *, random_state: RandomState = None) -> TaskRegr:
    """Simulate independent features with additive effects of different sizes.

    All features are standard normal, and
    ``y = 2 important1 + important2 + 0.5 important3 + N(0, 0.2²)``.

    Parameters
    ----------
    n : int
        The number of rows.
    random_state : int, optional
        Fixes the data.

    Examples
    --------
    >>> from xplainfi import sim_dgp_independent
    >>> sim_dgp_independent(100).feature_names
    ['important1', 'important2', 'important3', 'unimportant1', 'unimportant2']
    """
    *x, e = _normals(n, 6, random_state)
    names = ["important1", "important2", "important3", "unimportant1", "unimportant2"]
    y = 2 * x[0] + x[1] + 0.5 * x[2] + 0.2 * e
    return _task("independent", y, **dict(zip(names, x, strict=True)))


def sim_dgp_ewald(n: int = 500, *, random_state: RandomState = None) -> TaskRegr:
    """Simulate the setting of Ewald et al. (2024), with near copies and an interaction.

    x1, x3 and x5 are uniform on (0, 1), ``x2 = x1 + N(0, 0.001²)``, ``x4 = x3 + N(0, 0.1²)``, and
    ``y = x4 + x5 + x4 x5 + N(0, 0.1²)``.

    Parameters
    ----------
    n : int
        The number of rows.
    random_state : int, optional
        Fixes the data.

    Examples
    --------
    >>> from xplainfi import sim_dgp_ewald
    >>> sim_dgp_ewald(100).feature_names
    ['x1', 'x2', 'x3', 'x4', 'x5']
    """
    z = _normals(n, 6, random_state)
    x1, x3, x5 = ndtr(z[:3])
    x2, x4 = x1 + 0.001 * z[3], x3 + 0.1 * z[4]
    return _task("Ewald", x4 + x5 + x4 * x5 + 0.1 * z[5], x1=x1, x2=x2, x3=x3, x4=x4, x5=x5)
