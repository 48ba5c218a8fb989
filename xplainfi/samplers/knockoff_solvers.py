"""The s-vector of Gaussian knockoffs: how far each knockoff may differ from its feature."""

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, eigh

from xplainfi.base.types import Array

#: Above this many features, the semidefinite program is solved in blocks and then scaled.
_LARGEST_BLOCK = 500


def equicorrelated(correlation: Array) -> Array:
    """Return the largest s that is the same for every feature."""
    return np.full(len(correlation), min(1.0, 2 * np.linalg.eigvalsh(correlation)[0]))


def semidefinite(correlation: Array) -> Array:
    """Maximise the sum of s, with s from 0 to 1 and ``2 correlation - diag(s)`` positive."""
    p = len(correlation)
    if p <= _LARGEST_BLOCK:
        return _barrier_method(correlation)
    from scipy.cluster.hierarchy import leaves_list, linkage

    order = leaves_list(linkage(1 - np.abs(correlation[np.triu_indices(p, 1)]), "average"))
    s = np.empty(p)
    for block in np.array_split(order, -(-p // _LARGEST_BLOCK)):
        s[block] = _barrier_method(correlation[np.ix_(block, block)])
    return np.asarray(s / max(1, eigh(np.diag(s), 2 * correlation, eigvals_only=True)[-1]))


def _barrier_method(correlation: Array) -> Array:
    """Follow the central path with damped Newton steps, which never leave the feasible set."""
    s, identity = equicorrelated(correlation) / 2, np.eye(len(correlation))
    for weight in np.geomspace(1, 1e8, 17):
        for _ in range(200):
            try:
                inverse = cho_solve(cho_factor(2 * correlation - np.diag(s)), identity)
                gradient = weight - np.diag(inverse) + 1 / s - 1 / (1 - s)
                hessian = inverse**2 + np.diag(1 / s**2 + 1 / (1 - s) ** 2)
                step = cho_solve(cho_factor(hessian), gradient)
            except LinAlgError:  # The boundary is within rounding.
                return s * (1 - 1e-7)
            decrement = np.sqrt(gradient @ step)
            s = s + step / (1 + decrement)
            if decrement < 0.1:
                break
    return s
