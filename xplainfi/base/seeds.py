"""The package's random stream, and the independent streams that pieces of work take from a seed."""

from hashlib import blake2b

import numpy as np

from xplainfi.base.checks import check_count
from xplainfi.base.types import RandomState

#: Seeds stay below this, so that every library accepts them.
SEED_LIMIT = 2**31 - 1

_global_stream = np.random.default_rng()


def set_seed(seed: int | None) -> None:
    """Seed everything in the package that was given no `random_state`.

    Numpy's global state is left alone.

    Parameters
    ----------
    seed : int or None
        None returns to an unpredictable stream.

    Examples
    --------
    >>> from xplainfi import set_seed, sim_dgp_correlated
    >>> set_seed(1)
    >>> first = sim_dgp_correlated(10).data()
    >>> set_seed(1)
    >>> first.equals(sim_dgp_correlated(10).data())
    True
    """
    global _global_stream
    _global_stream = np.random.default_rng(None if seed is None else check_count("seed", seed, 0))


def draw_seed(random_state: RandomState) -> int:
    """Turn a `random_state` argument into a seed; None draws one from the package's stream."""
    if random_state is None:
        random_state = _global_stream
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(SEED_LIMIT))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(SEED_LIMIT))
    return check_count("random_state", random_state, 0)


def _entropy(seed: int, key: tuple[object, ...]) -> int:
    # Python's own hash differs between processes, so the key is hashed by its text.
    text = "\x1f".join(map(str, (seed, *key)))
    return int.from_bytes(blake2b(text.encode(), digest_size=16).digest())


def stream(seed: int, *key: object) -> np.random.Generator:
    """Return the stream of the piece of work that `key` identifies."""
    return np.random.default_rng(_entropy(seed, key))


def derive_seed(seed: int, *key: object) -> int:
    """Return a seed for the piece of work that `key` identifies."""
    return _entropy(seed, key) % SEED_LIMIT
